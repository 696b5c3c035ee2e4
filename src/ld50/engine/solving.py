"""One target's finding: every question about it attacked, replayed and bounded."""

import time
import warnings
from dataclasses import dataclass, field

from ld50.core.contract import Case, Family, Question, Subject
from ld50.core.findings import Bracket, Finding
from ld50.core.options import Options
from ld50.core.records import Records, Training
from ld50.core.threat import Goal, Threat
from ld50.core.valid import ValidRecords
from ld50.engine.replay import Ledger
from ld50.engine.selection import Target

TIE = 1e-9
"""A score this close to the threshold, as a share of it, is level with it."""


@dataclass(frozen=True, eq=False)
class Solver:
    family: Family
    training: Training
    asked: tuple[tuple[Goal, Threat], ...]
    """The requested goal and threat first."""
    cluster: int | None
    seed: int
    options: Options = field(default_factory=Options)

    def question(self, target: Target, goal: Goal, threat: Threat) -> Question:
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
        """It depends on no other target, and on no earlier call."""
        solved: dict[int, Bracket] = {}
        started = time.monotonic()
        # An attack on a harder question also answers an easier one, so the hardest goes first.
        for place in sorted(range(len(self.asked)), key=self._ease):
            question = self.question(target, *self.asked[place])
            harder = [b for b in solved.values() if question.goal in (b.goal, "unflagged")]
            solved[place] = self._bracket(self._ledger(question, solved, started), harder)
        return Finding(
            **dict(solved[0]),
            name=target.name,
            position=target.position,
            label=target.label,
            target=Records.of(self.training.schema, target.row),
            brackets=tuple(solved[place] for place in sorted(solved)),
        )

    def _ease(self, place: int) -> tuple[bool, bool]:
        goal, threat = self.asked[place]
        return not threat.in_range, goal == "unflagged"

    def _ledger(self, question: Question, solved: dict[int, Bracket], started: float) -> Ledger:
        """With an even share of the refits and the time that the target has left."""
        refits, seconds = self.options.max_refits, self.options.max_seconds
        to_go, used = len(self.asked) - len(solved), sum(b.refits for b in solved.values())
        return Ledger(
            self.family.subject,
            question,
            None if refits is None else (refits - used) // to_go,
            None if seconds is None else (seconds - time.monotonic() + started) / to_go,
        )

    def _bracket(self, ledger: Ledger, harder: list[Bracket]) -> Bracket:
        subject, question = self.family.subject, ledger.question
        baseline = subject.baseline(question)
        if baseline != "flagged":
            missed, cause = baseline == "already_missed", subject.why_unflagged(question)
            return Bracket(
                goal=question.goal,
                threat=question.threat,
                status=baseline,
                at_least=0,
                at_most=0 if missed else None,
                runs=Records.of(self.training.schema, []) if missed else None,
                notes=(cause,) if cause else (),
            )
        case = self.family.case(question)
        case.attack(ledger)
        for other in harder:
            if other.runs and len(other.runs) <= ledger.limit:
                ledger.offer(other.routes[0].name, other.runs, other.routes[0].note)
        return _conclude(subject, case, ledger)


def _conclude(subject: Subject, case: Case, ledger: Ledger) -> Bracket:
    question, at_most = ledger.question, None if ledger.best is None else len(ledger.best)
    proof = case.prove(at_most)
    if proof is not None and at_most is not None and proof.at_least > at_most:
        warnings.warn(
            f'The proof "{proof.name}" gave {proof.at_least}, but {at_most} records work. '
            "It was dropped. Please report this as a bug.",
            RuntimeWarning,
            stacklevel=1,
        )
        proof = None
    best, remarks = ledger.best, case.remarks(ledger.best)
    exact = proof is not None and proof.at_least == at_most
    return Bracket(
        goal=question.goal,
        threat=question.threat,
        status="not_found" if at_most is None else "evadable",
        at_least=1 if proof is None else max(1, proof.at_least),
        at_most=at_most,
        runs=best,
        routes=ledger.routes,
        proof=proof,
        searched=max(ledger.searched, at_most or 0),
        refits=ledger.refits,
        cut_short=ledger.cut_short and not exact,
        repeat_rate=None if best is None else subject.repeat_rate(question, best),
        tied=abs(ledger.margin(best)) <= TIE,
        figures=remarks.figures,
        curves=remarks.curves,
        notes=remarks.notes,
    )
