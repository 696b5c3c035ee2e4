"""A lower bound on the dose to join a cluster, where integer columns keep every hop short of eps.

Claim. The bound of `shells` also holds with the hop distance in place of the Euclidean one.

Assumptions. Those of `bound`, and that valid records have whole numbers in integer columns.

Argument. If a column's step is 0.6 eps, no hop moves along it by more than 0.6. A record's hop
distance from the target is the larger of its distance in eps and, for each such column, its
difference in longest hops. A hop changes that by at most 1, which is all that `shells` needs.
"""

import numpy as np

from ld50.core.arrays import Floats, Ints
from ld50.families.dbscan.neighbourhood import LocalRows, TargetSpace
from ld50.families.dbscan.proof.capacity import capacity
from ld50.families.dbscan.proof.constraints import ball_constraints
from ld50.families.dbscan.proof.shells import ENDS, GOES_ON, NEVER, least_poison, shells_to
from ld50.kernels.dbscan.tree import points_within

_EFFORT = 50_000


def integer_bound(space: TargetSpace) -> int:
    """Bound the dose by shells of hop distance. Return 0 where plain distance says as much."""
    schema, steps, tree = space.problem.valid.schema, space.scale, space.geometry.tree
    whole = np.flatnonzero(schema.whole[~schema.categorical])
    if not (space.geometry.linear and len(whole)):
        return 0
    coarse, stretch = whole[(steps[whole] > 0) & (steps[whole] <= 1)], np.zeros(len(steps))
    stretch[coarse] = 1 / (np.floor(1 / steps[coarse]) * steps[coarse])

    def hop_distance(offsets: Floats, axes: Ints | slice = slice(None)) -> Floats:
        along_one = np.abs(offsets * stretch[axes]).max(axis=1)
        # Nudged inward, so that rounding never adds a hop.
        return np.asarray(np.maximum(np.linalg.norm(offsets, axis=1), along_one) * (1 - 1e-12))

    near = space.neighbourhood
    gap = hop_distance(near.rows.points[near.rows.goal], near.axes).min()
    if gap < near.gap + 1:
        return 0
    # A goal row that the neighbourhood leaves out may be fewer hops away.
    found = points_within(tree, steps, space.target, gap)
    goal_offsets = (tree.points[found[space.goal.mask[found]]] - space.target) * steps
    gap = hop_distance(goal_offsets).min(initial=gap)
    wide = space.around(space.target, gap + 1)
    distance = hop_distance(wide.rows.points, wide.axes)
    shells = shells_to(gap - 1, np.sort(np.r_[distance, gap]), 1)
    poison, clean = np.full((2, len(shells.number), 2), NEVER)
    for shell, inner in enumerate(shells.number.tolist()):
        from_middle = np.abs(distance - inner - 0.5)
        within = np.flatnonzero((from_middle <= 1.5 + 1e-6) & ~wide.rows.goal)
        held = _fullest_ball(wide.rows.take(within), inner + 1, space.min_samples)
        poison[shell, GOES_ON] = space.min_samples - held
        if (from_middle[within] <= 0.5 + 1e-6).any():
            clean[shell, GOES_ON] = space.min_samples - held
        if inner + 2 >= gap:  # the goal is within a hop
            poison[shell, ENDS] = clean[shell, ENDS] = 0
    return least_poison(shells, poison, clean, 1, space.min_samples)[0]


def _fullest_ball(rows: LocalRows, radius: float, most: int) -> int:
    """Bound the weight, up to `most`, of any ball whose centre is within `radius` of the origin."""
    if len(rows.weight) < 2:
        return min(int(rows.weight.sum()), most)
    nowhere = rows.points[:0]
    constraints = ball_constraints(rows, 0.0, radius * (1 + 1e-9), nowhere, np.empty(0), False)
    return capacity(constraints, most, most, _EFFORT, np.empty(nowhere.shape[1]))
