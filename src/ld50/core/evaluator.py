"""The one place where an attack is judged."""

import math
import time
from collections.abc import Callable
from typing import TypeVar

from ld50.core.contract import Question, Subject
from ld50.core.errors import first_line
from ld50.core.findings import Route
from ld50.core.records import Records
from ld50.core.stopping import stop_if_due
from ld50.core.words import counted
from ld50.detectors.refits import poison_key

Answer = TypeVar("Answer")

_PRUNABLE = 128
"""Pruning takes at most about so many records from an attack."""


def replay(subject: Subject, question: Question, poison: Records) -> bool:
    """Whether the poison is valid under the threat and reaches the goal on the real detector."""
    return question.valid.allows(poison) and subject.hides(question, poison)


def attempt(ask: Callable[[], Answer]) -> tuple[Answer | None, str]:
    """The detector's answer, or None and the error that it raised. Every search can stop here."""
    stop_if_due()
    try:
        return ask(), ""
    except Exception as error:  # the user's detector may raise anything
        return None, first_line(error)


class Ledger:
    """Replays what a family offers for one question, and keeps each route's best.

    A refit counts against `refits` even if the subject had it cached or foresaw its failure, so
    that no finding depends on which other targets were audited.
    """

    def __init__(
        self,
        subject: Subject,
        question: Question,
        refits: int | None = None,
        seconds: float | None = None,
    ) -> None:
        self._subject, self.question = subject, question
        self._most_records = question.threat.planned_budget
        self._most_refits = math.inf if refits is None else refits
        self._deadline = time.monotonic() + (math.inf if seconds is None else seconds)
        self._routes: dict[str, Route] = {}
        self._verdicts: dict[bytes, bool] = {}
        self._foreseen: dict[bytes, float] = {}
        self._tried: set[bytes] = set()
        self._crash = ""
        self.best: Records | None = None
        self.searched = 0
        self.cut_short = False

    @property
    def limit(self) -> int:
        return self._most_records if self.best is None else len(self.best) - 1

    @property
    def refits(self) -> int:
        return len(self._tried)

    @property
    def spent(self) -> bool:
        over = self.refits >= self._most_refits or time.monotonic() > self._deadline
        self.cut_short |= over and self.limit > 0
        return over

    @property
    def routes(self) -> tuple[Route, ...]:
        """Cheapest first. Among equals, the first offered leads, as its poison is the best's."""
        return tuple(sorted(self._routes.values(), key=lambda route: route.count or math.inf))

    def fresh(self, question: Question) -> "Ledger":
        """An empty ledger for another question, which spends this one's refits and time."""
        other = Ledger(self._subject, question)
        other._tried = self._tried
        other._most_refits, other._deadline = self._most_refits, self._deadline
        if self._subject.mode == "stream" and self.best is not None:
            # A pass along a stream tries every count, so one far beyond the best gains nothing.
            other._most_records = min(other._most_records, 2 * len(self.best) + _PRUNABLE)
        return other

    def adopt(self, other: "Ledger") -> None:
        """Offer the best attack on another question, if it is valid here and smaller."""
        best = other.best
        if best is not None and len(best) <= self.limit and self.question.valid.allows(best):
            self.offer(other.routes[0].name, best, other.routes[0].note)

    def merge(self, other: "Ledger") -> None:
        """Take over what a `fresh` ledger met: its best attack, its crashes and the limits."""
        self.adopt(other)
        self.cut_short |= other.cut_short
        for route in other.routes:
            if route.crashed:
                self._crash = route.crash
                self.offer(route.name, None)

    def hides(self, poison: Records | None) -> bool:
        return self._foreseen_failure(poison) is None and self._replayed(poison)

    def margin(self, poison: Records | None) -> float:
        if poison is None or not self.question.valid.allows(poison):
            return math.inf
        if (foreseen := self._foreseen_failure(poison)) is not None:
            return foreseen
        self._replayed(poison)
        margin = attempt(lambda: self._subject.margin(self.question, poison))[0]
        return math.inf if margin is None or math.isnan(margin) else margin

    def offer(self, route: str, poison: Records | None, note: str = "", searched: int = 0) -> bool:
        works, earlier = self._replayed(poison), self._routes.get(route)
        if not self._crash:  # a replay that raised says nothing of its count
            self.searched = max(self.searched, searched)
        if poison is not None and works:
            if earlier is None or earlier.count is None or len(poison) < earlier.count:
                self._routes.pop(route, None)
                self._routes[route] = Route(name=route, count=len(poison), note=note)
            if len(poison) <= self.limit:
                self.best = poison
        elif earlier is None or (earlier.count is None and searched):
            failure = "" if poison is None else f"its {len(poison):,} records failed the replay"
            self._routes[route] = Route(name=route, count=None, note=failure or note)
        crash, self._crash = (earlier and earlier.crash) or self._crash, ""
        if crash:
            update = {"crashed": True, "crash": crash}
            self._routes[route] = self._routes[route].model_copy(update=update)
        return works

    def _foreseen_failure(self, poison: Records | None) -> float | None:
        if not poison or (key := poison_key(poison)) in self._verdicts:
            return None
        if key not in self._foreseen:
            margin = attempt(lambda: self._subject.foreseen_failure(self.question, poison))[0]
            if margin is not None:
                self._foreseen[key] = margin
                self._tried.add(key)
        return self._foreseen.get(key)

    def _replayed(self, poison: Records | None) -> bool:
        if poison is None or not 0 < len(poison) <= self.question.threat.planned_budget:
            return False
        key = poison_key(poison)
        if key not in self._verdicts:
            hidden = self._guarded(poison, lambda: replay(self._subject, self.question, poison))
            self._verdicts[key] = bool(hidden)
            self._tried.add(key)
        return self._verdicts[key]

    def _guarded(self, poison: Records, ask: Callable[[], Answer]) -> Answer | None:
        answer, error = attempt(ask)
        if error and not self._crash:
            self._crash = f"{counted(len(poison), 'record')} made the detector raise {error}"
        return answer
