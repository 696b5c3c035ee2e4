"""The centroid against an attacker who only sends recorded rows.

Claim. No attack exists if, along the line to the target, the rows leave a gap of over one radius
that the centre would have to cross.

Assumptions. Those of the centroid's other proofs.

Argument. The centre is a weighted mean of learned rows, so along any line it never passes the
foremost of them. A row is learned only within one radius of the centre, so none beyond the gap is.
"""

import numpy as np

from ld50.core.arrays import Floats, thinned
from ld50.core.contract import Detector
from ld50.core.problem import Problem
from ld50.core.recent import Recent
from ld50.core.row_pool import transformable
from ld50.families.centroid.displacement import DisplacementTask
from ld50.kernels.centroid import distances

_STOPS, _ROWS_A_STOP, _OTHER_ROWS = 16, 48, 256
_SLACK = 1e-6


def useful_rows(problem: Problem) -> Floats:
    """Choose the recorded rows that lead farthest towards the target, from stops along the way."""
    task, pool, features = problem.shared(DisplacementTask.of), *_recorded(problem)
    centre, positions = task.window.centre, _positions(task, features)
    aside = np.maximum((distances(features, centre) / task.radius) ** 2 - positions**2, 0)
    ahead = np.flatnonzero((positions > 0) & (positions < task.displacement + 2))
    # The centre leaves the line where the rows do, so some that are off it are kept too.
    ahead = ahead[np.argsort(distances(features[ahead], task.target), kind="stable")]
    chosen = [ahead[:_ROWS_A_STOP], thinned(ahead, _OTHER_ROWS), np.array([positions.argmax()])]
    for stop in np.linspace(0, task.displacement, _STOPS):
        near = ahead[(positions[ahead] - stop) ** 2 + aside[ahead] <= 1]
        chosen.append(near[np.argsort(-positions[near], kind="stable")[:_ROWS_A_STOP]])
    rows = pool[np.unique(np.concatenate(chosen))]
    return np.asarray(problem.valid.snap(rows))


def meets_a_gap(problem: Problem) -> bool:
    """Say whether the centre can never come within a radius of the target, for lack of rows."""
    task, features = problem.shared(DisplacementTask.of), _recorded(problem)[1]
    if not task.displacement > 0:
        return False
    slack = _SLACK * (1 + task.displacement) + 100 * task.rounding / task.radius
    # Benign traffic is drawn from the clean rows.
    front = max(0.0, _positions(task, task.window.points).max(initial=0.0))
    offered = np.r_[_positions(task, features), _positions(task, task.traffic.rows)]
    ahead = np.r_[front, np.sort(offered[offered > front]), np.inf]
    foremost = ahead[(np.diff(ahead) > 1 + slack).argmax()]
    return bool(foremost + slack < task.displacement)


def _positions(task: DisplacementTask, features: Floats) -> Floats:
    """Give each row's position along the line from the centre to the target, in radii."""
    heading = task.target - task.window.centre
    heading /= (np.linalg.norm(heading) or 1) * task.radius
    blocks = np.array_split(features, 1 + features.size // 2**20)
    return np.concatenate([(block - task.window.centre) @ heading for block in blocks])


def _recorded(problem: Problem) -> tuple[Floats, Floats]:
    """Give the recorded rows that have finite features, and those features."""
    pool = problem.valid.recorded
    assert pool is not None

    def transformed() -> tuple[Floats, Floats, Floats]:
        # A clean row, in case the steps refuse all the others.
        has_clean = problem.data.may_contain(pool[:1]).any()
        rows = pool if has_clean else np.r_[pool, problem.data.rows[:1]]
        rows, features = transformable(rows, problem.detector.clean.features)
        finite = np.isfinite(features).all(axis=1)
        kept = slice(None) if finite.all() else finite
        return rows[kept], features[kept], pool  # the last keeps its id in use

    return problem.detector.shared(_features_by_pool).get(id(pool), transformed)[:2]


def _features_by_pool(detector: Detector) -> Recent[tuple[Floats, Floats, Floats]]:
    """Start a detector's cache. Most targets share one pool."""
    return Recent(2)
