"""How long one target should take, before any has been attacked."""

import math
import time

from ld50.core.effort import Effort
from ld50.core.evaluator import Evaluator
from ld50.core.records import Records
from ld50.engine.prepare import AuditPlan
from ld50.kernels.compiling import compilations

FITS_AN_ATTACKER = 25
_LOADING_SECONDS = 3.0
"""A first replay of up to this long may be mostly the loading of libraries and kernels."""


def seconds_a_target(plan: AuditPlan) -> float:
    """Time a replay, and multiply it by the fits that a target should need.

    The clean fit would mislead: it loads libraries, and some detectors replay far faster.
    """
    compiled, options = compilations.count, plan.solver.options
    seconds = _replay_seconds(plan, copies=1)
    if seconds < _LOADING_SECONDS or compilations.count != compiled:
        seconds = min(seconds, _replay_seconds(plan, copies=2))
    fits = min(FITS_AN_ATTACKER * len(plan.solver.asked), options.max_refits or math.inf)
    return min(fits * seconds, options.max_seconds or math.inf)


def _replay_seconds(plan: AuditPlan, copies: int) -> float:
    """Time a replay of some copies of the first target. No report counts its fit."""
    problem = plan.solver.problem(plan.targets[0])
    started = time.perf_counter()
    Evaluator(problem, Effort()).reaches(Records.of(plan.data.schema, problem.target, copies))
    return time.perf_counter() - started
