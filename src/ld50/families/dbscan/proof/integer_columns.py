"""A lower bound for `join` where whole-number columns keep every hop short of eps.

If a column's step is 0.6 eps, no hop moves along it by more than 0.6. So measure how far a record
is from the target in strides: the larger of its distance in eps and, for each such column, its
difference in longest hops. A hop changes that by at most 1, which is all that the argument by
shells needs of a distance.
"""

import numpy as np

from ld50.core.arrays import Floats, Ints, Mask
from ld50.families.dbscan.neighbourhood import Survey, Surveyor
from ld50.families.dbscan.proof.capacity import capacity
from ld50.families.dbscan.proof.constraints import Rows, pose
from ld50.families.dbscan.proof.shells import NEVER, least_poison, shells_up_to

_EFFORT = 50_000


def stride_bound(surveyor: Surveyor, survey: Survey, whole: Mask) -> int:
    """`whole` marks the axes with whole numbers. 0 where the distance says as much."""
    steps, alpha = survey.scale, surveyor.geometry.alpha
    coarse = whole & (steps > 0) & (steps <= 1)
    stretch = np.zeros(len(steps))
    stretch[coarse] = 1 / (np.floor(1 / steps[coarse]) * steps[coarse])

    def strides(offsets: Floats, axes: Ints | slice) -> Floats:
        along_one = np.abs(offsets * stretch[axes]).max(axis=1)
        # Nudged inward, so that rounding never adds a stride.
        return np.asarray(np.maximum(np.linalg.norm(offsets, axis=1), along_one) * (1 - 1e-12))

    furthest = strides(survey.rows.points[survey.rows.goal], survey.axes).min()
    if furthest < survey.gap + 1:
        return 0
    gap = min(furthest, strides(surveyor.goal_offsets(furthest), slice(None)).min(initial=np.inf))
    wide = surveyor.around(survey.origin, gap + 1)
    rows, far_out = wide.rows, strides(wide.rows.points, wide.axes)
    shells = shells_up_to(gap - 1, np.sort(np.r_[far_out, gap]), 1)
    # The chain goes on, from poison or a clean row, until the goal is within a stride.
    lacks = np.full((len(shells.number), 4), NEVER)
    for shell, near in enumerate(shells.number.tolist()):
        within = np.flatnonzero((np.abs(far_out - near - 0.5) <= 1.5 + 1e-6) & ~rows.goal)
        lack = alpha - _fullest(Rows._make(part[within] for part in rows), near + 1, alpha)
        has_row = (np.abs(far_out[within] - near - 0.5) <= 0.5 + 1e-6).any()
        lacks[shell, :2] = lack, lack if has_row else NEVER
        if near + 2 >= gap:
            lacks[shell, 2:] = 0
    return least_poison(shells, lacks, 1, alpha)[0]


def _fullest(rows: Rows, radius: float, alpha: int) -> int:
    if len(rows.weight) < 2:
        return min(int(rows.weight.sum()), alpha)
    nowhere = rows.points[:0]
    puzzle = pose(rows, 0.0, radius * (1 + 1e-9), nowhere, np.empty(0), False)
    return capacity(puzzle, alpha, alpha, _EFFORT, np.empty(nowhere.shape[1]))
