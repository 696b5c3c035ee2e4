"""What the studies share."""

from dataclasses import replace

from ld50.core.problem import Deployment
from ld50.core.records import Training
from ld50.core.threat import GoalName
from ld50.engine.prepare import AuditPlan
from ld50.engine.registry import deploy
from ld50.engine.solver import Solver


def solver_for(plan: AuditPlan, deployment: Deployment, goal: GoalName) -> Solver:
    """Make a solver that answers only this goal, under the audit's threat and limits."""
    return replace(plan.solver, deployment=deployment, asked=((goal, plan.report.threat),))


def solver_on(plan: AuditPlan, data: Training) -> Solver:
    """Make a solver for the audited detector, trained on other rows."""
    return solver_for(plan, deploy(plan.estimator, data, plan.report.seed), plan.report.goal)
