"""`RollbackCentroid`: it gets the attacks and proofs of the plain centroid.

Claim. With no benign traffic, the dose is at least the plain centroid's.

Argument. A roll-back returns to an earlier state. So every state is one that the plain centroid
reaches with some of the same records.
"""

from dataclasses import replace
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from ld50.core.contract import Attack, Proof
from ld50.core.evaluator import Evaluator
from ld50.core.problem import Deployment, Problem
from ld50.core.results.findings import Bound
from ld50.estimators.online_centroid import OnlineCentroid
from ld50.estimators.rollback_centroid import RollbackCentroid
from ld50.estimators.steps import split
from ld50.families.centroid.attack.adaptive_push import push_routes
from ld50.families.centroid.detector import CentroidDetector, CentroidPlugin


class RollbackDetector(CentroidDetector):
    """Runs a `RollbackCentroid`, and keeps an adapter of the same centroid with no roll-back."""

    family = "roll-back centroid"
    estimator_class = RollbackCentroid
    notes = (
        "The alarm needs benign traffic to be rejected. An attacker who has the stream to "
        "themselves for one burst pays what the plain centroid costs.",
    )

    def examine_centroid(self, centroid: Any) -> None:
        steps, last = split(clone(self.estimator))
        settings = {name: getattr(last, name) for name in OnlineCentroid().get_params()}
        plain = OnlineCentroid(**settings)
        self.plain = self.plugins.adapt(make_pipeline(steps, plain), self.data, self.seed)


def _plain_problem(problem: Problem) -> Problem:
    assert isinstance(problem.detector, RollbackDetector)
    return replace(problem, deployment=Deployment.of(problem.detector.plain))


class RollbackAttack(CentroidPlugin, Attack):
    """Tries the plain centroid's attacks, and then one that adapts to roll-backs."""

    detector_class = RollbackDetector
    is_final = True

    def run(self, evaluator: Evaluator) -> None:
        evaluator.planning_for(evaluator.problem.shared(_plain_problem)).attack()
        if evaluator.best is None and evaluator.problem.threat.share < 1:
            # A plan is lost at the first roll-back. One who watches starts again, and may be lucky.
            push_routes(evaluator, 1, gated=True)


class RollbackProof(CentroidPlugin, Proof):
    """Gives the plain centroid's bound, where no benign record arrives."""

    detector_class = RollbackDetector

    def bound(self, problem: Problem, enough: int | None) -> Bound | None:
        return problem.shared(_plain_problem).bound(enough) if problem.threat.share == 1 else None
