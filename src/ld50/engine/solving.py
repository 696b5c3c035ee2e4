"""One target's finding: every question about it attacked, replayed and bounded."""

import warnings
from dataclasses import dataclass

from ld50.core.contract import Case, Family, Question
from ld50.core.records import Records, Training
from ld50.core.report import Bracket, Finding
from ld50.core.threat import Goal, Threat
from ld50.core.valid import ValidRecords
from ld50.engine.replay import Ledger
from ld50.engine.selection import Target


@dataclass(frozen=True, eq=False)
class Solver:
    family: Family
    training: Training
    asked: tuple[tuple[Goal, Threat], ...]
    """The requested goal and threat first."""
    cluster: int | None
    seed: int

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
        solved: dict[int, Bracket] = {}
        # An attack on a harder question also answers an easier one, so the hardest goes first.
        for place in sorted(range(len(self.asked)), key=self._ease):
            question = self.question(target, *self.asked[place])
            harder = [b for b in solved.values() if question.goal in (b.goal, "unflagged")]
            solved[place] = self._bracket(question, harder)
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

    def _bracket(self, question: Question, harder: list[Bracket]) -> Bracket:
        baseline = self.family.subject.baseline(question)
        if baseline != "flagged":
            missed = baseline == "already_missed"
            return Bracket(
                goal=question.goal,
                threat=question.threat,
                status=baseline,
                at_least=0,
                at_most=0 if missed else None,
                runs=Records.of(self.training.schema, []) if missed else None,
            )
        case, ledger = self.family.case(question), Ledger(self.family.subject, question)
        case.attack(ledger)
        for other in harder:
            if other.runs and len(other.runs) <= ledger.limit:
                ledger.offer(other.routes[0].name, other.runs, other.routes[0].note)
        return _conclude(case, ledger)


def _conclude(case: Case, ledger: Ledger) -> Bracket:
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
    remarks = case.remarks(ledger.best)
    return Bracket(
        goal=question.goal,
        threat=question.threat,
        status="not_found" if at_most is None else "evadable",
        at_least=1 if proof is None else max(1, proof.at_least),
        at_most=at_most,
        runs=ledger.best,
        routes=ledger.routes,
        proof=proof,
        searched=max(ledger.searched, at_most or 0),
        figures=remarks.figures,
        curves=remarks.curves,
        notes=remarks.notes,
    )
