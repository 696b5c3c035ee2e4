"""A problem along a history in which each isolation forest is simulated, for a walk to rehearse."""

from typing import Any

from sklearn.base import clone

from ld50.core.contract import Detector
from ld50.core.effort import uncounted
from ld50.core.evaluator import attempt
from ld50.detectors.schedules.timed_problem import TimedDeployment, TimedProblem
from ld50.routes.surrogates.forest import DrawnForest, ForestSimulation


def simulated(problem: TimedProblem) -> TimedProblem | None:
    """Pose the problem for the simulation, after the real clean history. None with no forest."""
    if (detector := problem.detector.shared(_adapted)) is None:
        return None
    deployment = TimedDeployment(detector, problem.schedule.taken_over_by(detector), problem.unit)
    return deployment.problem(problem.goal.target, problem.threat)


def _adapted(real: Detector) -> Detector | None:
    def adapted() -> Detector | None:
        drawn = _with_drawn_forests(real.estimator)
        return None if drawn is None else real.plugins.adapt(drawn, real.data, real.seed)

    with uncounted():
        return attempt(adapted)[0] if real.is_random else None


def _with_drawn_forests(estimator: Any) -> Any:
    """Replace the forests in a pipeline or a defence. None if it has none."""
    if ForestSimulation.handles(estimator):
        return DrawnForest.like(estimator)
    parts = estimator.get_params().items()
    drawn = {name: DrawnForest.like(part) for name, part in parts if ForestSimulation.handles(part)}
    return clone(estimator).set_params(**drawn) if drawn else None
