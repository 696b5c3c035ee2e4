"""The one place where an attack is judged."""

import hashlib

from ld50.core.arrays import Floats
from ld50.core.contract import Question, Subject
from ld50.core.records import Records
from ld50.core.report import Route


def replay(subject: Subject, question: Question, poison: Records) -> bool:
    """Whether the poison is valid under the threat and reaches the goal on the real detector."""
    return question.valid.allows(poison) and subject.hides(question, poison)


class Ledger:
    """Replays what a family offers for one question, and keeps each route's best."""

    def __init__(self, subject: Subject, question: Question) -> None:
        self._subject, self.question = subject, question
        self._routes: dict[str, Route] = {}
        self._verdicts: dict[tuple[bytes, bytes], bool] = {}
        self.best: Records | None = None
        self.searched = 0

    @property
    def limit(self) -> int:
        return self.question.threat.planned_budget if self.best is None else len(self.best) - 1

    @property
    def routes(self) -> tuple[Route, ...]:
        """Cheapest first. Among equals, the first offered leads, as its poison is the best's."""
        return tuple(sorted(self._routes.values(), key=lambda route: route.count or float("inf")))

    def hides(self, poison: Records | None) -> bool:
        if poison is None or not 0 < len(poison) <= self.question.threat.planned_budget:
            return False
        key = _digest(poison.rows), poison.counts.tobytes()
        if key not in self._verdicts:
            self._verdicts[key] = replay(self._subject, self.question, poison)
        return self._verdicts[key]

    def offer(self, route: str, poison: Records | None, note: str = "", searched: int = 0) -> bool:
        self.searched = max(self.searched, searched)
        earlier = self._routes.get(route)
        if poison is None or not self.hides(poison):
            if earlier is None:
                failure = "" if poison is None else f"its {len(poison):,} records failed the replay"
                self._routes[route] = Route(name=route, count=None, note=failure or note)
            return False
        if earlier is None or earlier.count is None or len(poison) < earlier.count:
            self._routes.pop(route, None)
            self._routes[route] = Route(name=route, count=len(poison), note=note)
        if len(poison) <= self.limit:
            self.best = poison
        return True


def _digest(rows: Floats) -> bytes:
    return hashlib.blake2b(rows.tobytes(), digest_size=16).digest()
