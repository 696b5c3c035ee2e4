"""The constraints on a ball's centre, set up for the search in `capacity`. The unit is eps.

Claim. They rule out no centre that lies in the shell and outside the excluded balls.

Argument. Each such centre meets the forced constraints. Rows beyond the limit on their number count
as held by every centre, and two rows are kept apart only if no centre reaches both.
"""

from typing import NamedTuple

import numpy as np

from ld50.core.arrays import Floats, Ints, Mask
from ld50.families.dbscan.neighbourhood import LocalRows
from ld50.kernels.compiling import vector_kernel
from ld50.kernels.loops import copy_into, count_below, squared_distance

SLACK = 1e-9
NEGLIGIBLE = 1e-6
_MOST_ROWS = 250


class Constraints(NamedTuple):
    """Balls that a centre lies in, or `outside`: the `forced` ones, then one for each row."""

    centres: Floats
    squared_gaps: Floats
    squared_radius: Floats
    outside: Mask
    forced: int
    weight: Ints
    goal: Mask
    may_share: Mask
    """For each two rows, whether one ball may hold both."""
    given: int
    """The weight counted as held by every centre."""
    needs_goal: bool
    tolerance: float
    """More than the rounding of any squared distance here."""


@vector_kernel
def ball_constraints(
    rows: LocalRows, near: float, far: float, excluded: Floats, radii: Floats, with_goal: bool
) -> Constraints:
    """Constrain a ball that is centred from `near` to `far`, and holds a goal row or none."""
    open_rows, given, needs_goal = _rows_in_reach(rows, near, far, with_goal)
    balls = [ball for ball in range(len(radii)) if radii[ball] > 0]
    forced = 2 + len(balls)
    size = forced + len(open_rows)
    centres, squared_radius = np.zeros((size, rows.points.shape[1])), np.ones(size)
    weight, goal = np.zeros(size, np.int64), np.zeros(size, np.bool_)
    outside = np.zeros(size, np.bool_)
    squared_radius[0], squared_radius[1], outside[1] = far * far, near * near, True
    for place, ball in enumerate(balls, 2):
        squared_radius[place], outside[place] = radii[ball] ** 2, True
        copy_into(centres[place], excluded[ball])
    for place, row in enumerate(open_rows, forced):
        weight[place], goal[place] = rows.weight[row], rows.goal[row]
        copy_into(centres[place], rows.points[row])
    gaps = _squared_distances(centres)
    may_share = _cones_meet(gaps, forced, near, far)
    tolerance = NEGLIGIBLE + 1e-11 * (far + 100) ** 2
    geometry = centres, gaps, squared_radius, outside, forced
    return Constraints(*geometry, weight, goal, may_share, given, needs_goal, tolerance)


@vector_kernel
def _rows_in_reach(
    rows: LocalRows, near: float, far: float, with_goal: bool
) -> tuple[Ints, int, bool]:
    """Find the rows to decide on, the weight of those given, and whether a goal is still needed."""
    open_rows, count, given, needs_goal = np.empty(_MOST_ROWS, np.int64), 0, 0, with_goal
    for row in range(count_below(rows.distance, near - 1 - SLACK), len(rows.distance)):
        if rows.distance[row] > far + 1 + SLACK:
            break
        if rows.goal[row] and not with_goal:
            continue
        if count == _MOST_ROWS or rows.distance[row] + far <= 1:
            given += rows.weight[row]
            needs_goal &= not rows.goal[row]
        else:
            open_rows[count], count = row, count + 1
    return open_rows[:count], given, needs_goal


@vector_kernel
def _squared_distances(points: Floats) -> Floats:
    gaps = np.zeros((len(points), len(points)))
    for one in range(len(points)):
        for other in range(one):
            gaps[one, other] = gaps[other, one] = squared_distance(points, other, points[one])
    return gaps


@vector_kernel
def _cones_meet(gaps: Floats, forced: int, near: float, far: float) -> Mask:
    """Say which two rows a centre in the shell may both reach.

    A row at distance r confines a centre at t to a cone, with cos = (t² + r² − 1) / 2tr.
    """
    size = len(gaps)
    distance, cosine, sine = np.empty(size), np.empty(size), np.empty(size)
    for row in range(size):
        distance[row] = r = max(np.sqrt(gaps[0, row]), SLACK)
        widest_at = max(min(max(np.sqrt(max(r * r - 1, 0.0)), near), far), SLACK)
        exact = 1 - (1 + 4 * SLACK - (widest_at - r) ** 2) / (2 * widest_at * r)
        cosine[row] = min(max(exact - 1e-14, -1.0), 1.0)
        sine[row] = np.sqrt((1 - cosine[row]) * (1 + cosine[row]))
    meet = np.ones((size, size), np.bool_)
    for one in range(forced, size):
        to_one, meets = gaps[one], meet[one]
        own_distance, own_cosine, own_sine = distance[one], cosine[one], sine[one]
        for other in range(np.uint64(forced), np.uint64(size)):
            across = to_one[other] - (own_distance - distance[other]) ** 2
            between = 1 - (across - SLACK) / (2 * own_distance * distance[other])
            widest = own_cosine * cosine[other] - own_sine * sine[other]
            aligned = (own_cosine + cosine[other] <= 0) | (between + 1e-14 >= widest)
            meets[other] = aligned & (to_one[other] <= 4 + SLACK)
    return meet
