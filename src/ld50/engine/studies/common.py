"""What the studies share."""

from dataclasses import replace

from ld50.core.contract import Family, Question
from ld50.core.records import Records, Training
from ld50.core.threat import GoalName
from ld50.engine.prepare import Begun
from ld50.engine.registry import family_for
from ld50.engine.selection import Target
from ld50.engine.solver import Solver


def solver_for(begun: Begun, family: Family, training: Training, goal: GoalName) -> Solver:
    """One that answers only this goal, under the audit's threat and limits."""
    asked = ((goal, begun.report.threat),)
    return replace(begun.solver, family=family, training=training, asked=asked)


def solver_on(begun: Begun, training: Training) -> Solver:
    """For the audited detector, trained on other rows."""
    family = family_for(begun.detector, training, begun.report.seed)
    return solver_for(begun, family, training, begun.report.goal)


def asked_of(solver: Solver, target: Target) -> Question:
    return solver.question(target, *solver.asked[0])


def admitted(question: Question, poison: Records) -> Records:
    """The records that pass the defender's check on values."""
    passes = (question.valid.snap(poison.rows) == poison.rows).all(axis=1)
    return Records(poison.schema, poison.rows[passes], poison.counts[passes])
