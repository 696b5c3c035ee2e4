"""One target's finding: every question about it attacked, replayed and bounded."""

import time
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from ld50.core.contract import Family, Question
from ld50.core.errors import InputError
from ld50.core.evaluator import Ledger, attempt, replay
from ld50.core.findings import Bound, Bracket, Finding
from ld50.core.options import Options
from ld50.core.records import Records, Training
from ld50.core.threat import REFIT_BUDGET, GoalName, Threat
from ld50.core.valid import ValidRecords
from ld50.engine.refutation import refutation
from ld50.engine.selection import Target
from ld50.routes.copies import copies

TIE = 1e-9
"""A score this close to the threshold, as a share of it, is level with it."""


@dataclass(frozen=True, eq=False)
class Solver:
    family: Family
    training: Training
    asked: tuple[tuple[GoalName, Threat], ...]
    """The requested goal and threat first."""
    cluster: int | None
    seed: int
    options: Options = field(default_factory=Options)

    def question(self, target: Target, goal: GoalName, threat: Threat) -> Question:
        return Question(
            target=target.row,
            position=target.position if target.in_training else None,
            goal=goal,
            cluster=self.cluster if goal == "join" else None,
            threat=threat,
            valid=ValidRecords(self.training, threat, target.row),
            seed=self.seed,
        )

    def finding(self, target: Target) -> Finding:
        """Attack one target and bound its dose. The result does not depend on other targets."""
        searches: dict[int, _Search] = {}
        started = time.monotonic()
        # An attack on a harder question also answers an easier one, so the hardest goes first.
        for place in sorted(range(len(self.asked)), key=self._ease):
            question = self.question(target, *self.asked[place])
            search = _Search(self.family, self._ledger(question, searches.values(), started))
            search.run(searches.values(), self._narrower(target, question))
            searches[place] = search
        for search in searches.values():
            search.adopt(searches.values())
        brackets = tuple(searches[place].bracket() for place in sorted(searches))
        return Finding(
            **dict(brackets[0]),
            name=target.name,
            position=target.position,
            label=target.label,
            target=Records.of(self.training.schema, target.row),
            brackets=brackets,
        )

    def _ease(self, place: int) -> tuple[bool, bool]:
        goal, threat = self.asked[place]
        return not threat.in_range, goal == "unflagged"

    def _ledger(self, question: Question, done: Collection["_Search"], started: float) -> Ledger:
        """A ledger with an even share of the refits and the time that the target has left."""
        refits, seconds = self.options.max_refits, self.options.max_seconds
        to_go, used = len(self.asked) - len(done), sum(search.ledger.refits for search in done)
        return Ledger(
            self.family.subject,
            question,
            None if refits is None else (refits - used) // to_go,
            None if seconds is None else (seconds - time.monotonic() + started) / to_go,
        )

    def _narrower(self, target: Target, question: Question) -> Iterator[Question]:
        """The same question under each narrower threat that the report does not ask itself."""
        for threat in narrower_threats(question.threat):
            if (question.goal, threat) not in self.asked:
                with suppress(InputError):  # the threat's own ranges lie outside the data's
                    yield self.question(target, question.goal, threat)


def narrower_threats(threat: Threat) -> list[Threat]:
    """The threats that are searched too, so that this one never needs more records than they do.

    >>> [narrower.describe() for narrower in narrower_threats(Threat(fixed=["port"]))]
    ['in range, fixed port']
    """
    return [] if threat.in_range else [threat.model_copy(update={"in_range": True})]


class _Search:
    """The attacks on one question, and the bracket that they give with the proof."""

    def __init__(self, family: Family, ledger: Ledger) -> None:
        self._family, self.ledger, self._question = family, ledger, ledger.question
        self._baseline = family.subject.baseline(self._question)
        self._case = family.case(self._question) if self._baseline == "flagged" else None
        self._proofs: dict[int | None, Bound | None] = {}

    def run(self, earlier: Iterable["_Search"], narrower: Iterable[Question]) -> None:
        if self._case is None:
            return
        self._case.attack(self.ledger)
        self.adopt(earlier)
        self._test_proof()
        for question in narrower:
            if self._is_settled() or self.ledger.spent:
                break
            # From scratch, as an audit of that threat would, so that it finds the same attack.
            ledger = self.ledger.fresh(question)
            self._family.case(question).attack(ledger)
            self.ledger.merge(ledger)

    def adopt(self, others: Iterable["_Search"]) -> None:
        for other in others:
            if self._case and self._question.goal in (other._question.goal, "unflagged"):
                self.ledger.adopt(other.ledger)

    def bracket(self) -> Bracket:
        if self._case is None:
            return self._unflagged()
        subject, question, ledger = self._family.subject, self._question, self.ledger
        best, at_most, proof, refuted = ledger.best, self._at_most, self._proof(), None
        if proof is not None and at_most is not None and proof.at_least > at_most:
            warnings.warn(refutation(proof, at_most), RuntimeWarning, stacklevel=1)
            proof, refuted = None, proof
        remarks, exact = self._case.remarks(best), proof is not None and proof.at_least == at_most
        return Bracket(
            goal=question.goal,
            threat=question.threat,
            status="not_found" if at_most is None else "evadable",
            at_least=1 if proof is None else max(1, proof.at_least),
            at_most=at_most,
            runs=best,
            routes=ledger.routes,
            proof=proof,
            refuted=refuted,
            searched=max(ledger.searched, at_most or 0),
            refits=ledger.refits,
            cut_short=ledger.cut_short and not exact,
            repeat_rate=None if best is None else subject.repeat_rate(question, best),
            tied=abs(ledger.margin(best)) <= TIE,
            figures=remarks.figures,
            curves=remarks.curves,
            notes=remarks.notes,
        )

    @property
    def _at_most(self) -> int | None:
        return None if self.ledger.best is None else len(self.ledger.best)

    def _proof(self) -> Bound | None:
        if self._case is not None and self._at_most not in self._proofs:
            self._proofs[self._at_most] = self._case.prove(self._at_most)
        return self._proofs.get(self._at_most)

    def _is_settled(self) -> bool:
        """Whether no smaller attack can exist."""
        proof = self._proof()
        return self.ledger.limit < (1 if proof is None else max(1, proof.at_least))

    def _test_proof(self) -> None:
        """Replay copies that the proof rules out, whatever the limits: no search tries those."""
        proof, question = self._proof(), self._question
        count = min(proof.at_least - 1, self.ledger.limit, REFIT_BUDGET) if proof else 0
        poison = copies(question)(count) if count > 0 else None
        if poison and attempt(lambda: replay(self._family.subject, question, poison))[0]:
            self.ledger.offer("copies", poison)

    def _unflagged(self) -> Bracket:
        question, missed = self._question, self._baseline == "already_missed"
        cause = self._family.subject.why_unflagged(question)
        return Bracket(
            goal=question.goal,
            threat=question.threat,
            status="already_missed" if missed else "unstable",
            at_least=0,
            at_most=0 if missed else None,
            runs=Records.of(question.valid.schema, []) if missed else None,
            notes=(cause,) if cause else (),
        )
