"""Checking what a finding claims against the real detector."""

import math
from collections.abc import Iterator

from ld50.core.contract import Family, Question
from ld50.core.findings import Bracket, Finding
from ld50.core.report import Report
from ld50.engine.replay import attempt, replay
from ld50.engine.selection import Target
from ld50.engine.solving import Solver


def faults(finding: Finding, target: Target, solver: Solver) -> Iterator[str]:
    """One line for each claim that does not hold."""
    if (finding.position, finding.target.rows.tolist()) != (target.position, [target.row.tolist()]):
        yield f"{finding.name}: the target in its place should be {target.name}, as in the data."
        return
    if tuple((bracket.goal, bracket.threat) for bracket in finding.brackets) != solver.asked:
        yield f"{finding.name}: it answers other goals or threats than the report asks."
        return
    for field, value in finding.brackets[0]:
        if getattr(finding, field) != value:
            yield f"{finding.name}: {field} differs from that of its first bracket."
    for bracket in finding.brackets:
        question = solver.question(target, bracket.goal, bracket.threat)
        for fault in _bracket_faults(bracket, question, solver.family):
            yield f"{_place(finding, bracket)}: {fault}."


def beaten(stated: Report, found: Report) -> Iterator[str]:
    """One line for each stated bracket for which the other audit found a smaller attack."""
    for finding, rival in zip(stated.findings, found.findings, strict=False):
        for bracket, other in zip(finding.brackets, rival.brackets, strict=True):
            if other.at_most and other.at_most < (bracket.at_most or math.inf):
                yield f"{_place(finding, bracket)}: a smaller attack works, of {other.at_most:,}."


def _place(finding: Finding, bracket: Bracket) -> str:
    return f"{finding.name} ({bracket.goal}, {bracket.threat.describe()})"


def _bracket_faults(bracket: Bracket, question: Question, family: Family) -> Iterator[str]:
    status: str = family.subject.baseline(question)
    flagged = status == "flagged"
    if flagged:
        status = "not_found" if bracket.at_most is None else "evadable"
    if bracket.status != status:
        yield f"the status is {bracket.status}, but should be {status}"
    elif flagged:
        yield from _attack_faults(bracket, question, family)
        yield from _proof_faults(bracket, question, family)
    elif bracket.at_least or bracket.at_most:
        yield "it has a dose, but the target needs no poison"


def _attack_faults(bracket: Bracket, question: Question, family: Family) -> Iterator[str]:
    poison = bracket.runs
    size = None if poison is None else len(poison)
    if size != bracket.at_most:
        yield f"at_most is {bracket.at_most}, but the poison has {size or 0} records"
    elif poison is not None:
        if len(poison) > question.threat.planned_budget or not question.valid.allows(poison):
            yield "the threat does not allow its poison"
        elif not attempt(lambda: replay(family.subject, question, poison))[0]:
            yield "its poison does not hide the target"


def _proof_faults(bracket: Bracket, question: Question, family: Family) -> Iterator[str]:
    if bracket.proof is None and bracket.at_least == 1:
        return
    proof = family.case(question).prove(bracket.at_most)
    proved = 1 if proof is None else max(1, proof.at_least)
    claimed = max(bracket.at_least, bracket.proof.at_least if bracket.proof else 0)
    if claimed > proved:
        yield f"at_least is {claimed}, but only {proved} can be proved"
    elif bracket.proof and bracket.proof.impossible and not (proof and proof.impossible):
        yield "it is called impossible, but that cannot be proved"
