"""The attack on `RobustRangeChecked`: first, poison within the ranges as they are now.

The general search follows, and finds the floods that move the ranges.
"""

from contextlib import suppress

from ld50.core.contract import Attack, Detector
from ld50.core.effort import uncounted
from ld50.core.errors import InputError
from ld50.core.evaluator import Evaluator
from ld50.core.problem import Deployment, Problem
from ld50.detectors.adapters.batch import BatchDetector
from ld50.estimators.range_checked import RangeChecked, RobustRangeChecked
from ld50.families.range_check.fixed import RangeCheckedDetector
from ld50.routes.near_target import offer_copies
from ld50.routes.portfolio import RefitRoutes

_INSIDE = 0.02
"""Poison keeps this share of a range away from its ends, since each record moves them a little."""


class WithinRobustRanges(Attack):
    """Plans for a fixed range check, and is judged by the real one."""

    serves_groups = True

    def applies(self, problem: Problem) -> bool:
        if not isinstance(problem.detector, BatchDetector):
            return False
        fitted = problem.detector.clean_fit
        return type(fitted.estimator) is RobustRangeChecked and fitted.steps is None

    def run(self, evaluator: Evaluator) -> None:
        problem = evaluator.problem
        with suppress(InputError):  # the detector may fail on the rows within narrower ranges
            fixed = problem.detector.shared(_with_fixed_ranges)
            check = fixed.detector
            assert isinstance(check, RangeCheckedDetector)
            if check.inner.family == "generic":
                threat = check.narrowed(problem.threat)
                within = evaluator.planning_for(problem.narrowed(ranges=threat.ranges))
                offer_copies(evaluator)
                if evaluator.best is not None:
                    RefitRoutes(brief=True).run(within)
            elif not problem.goal.reached(fixed.clean):
                inner = Problem(fixed, problem.goal, problem.threat, problem.valid)
                evaluator.planning_for(inner).attack()


def _with_fixed_ranges(detector: Detector) -> Deployment:
    assert isinstance(detector, BatchDetector)
    check = detector.clean_fit.estimator
    ranges = {
        name: (low + _INSIDE * (high - low), high - _INSIDE * (high - low), gaps)
        for name, (low, high, gaps) in check.ranges_.items()
    }
    with uncounted():  # not against the target that happens to come first
        fixed = RangeChecked(check.detector, ranges)
        return Deployment.of(detector.plugins.adapt(fixed, detector.data, detector.seed))
