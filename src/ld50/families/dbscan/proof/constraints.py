"""The conditions on a ball's centre, posed for the search in `capacity`. The unit is eps.

Every centre in the shell and outside the zones meets the forced conditions. Rows beyond the limit
on a puzzle's size count as held by all, and two rows are kept apart only if no centre reaches both.
"""

from typing import NamedTuple

import numpy as np

from ld50.core.arrays import Floats, Ints, Mask
from ld50.kernels.compiling import vector_kernel
from ld50.kernels.loops import copy_into, count_below, squared_distance

SLACK = 1e-9
NEGLIGIBLE = 1e-6
_MOST_ROWS = 250


class Rows(NamedTuple):
    """Clean rows around the origin, nearest first."""

    points: Floats
    distance: Floats
    weight: Ints
    goal: Mask


class Puzzle(NamedTuple):
    """Conditions on the centre: first the `forced` ones, then one for each row that it may hold."""

    centres: Floats
    squared_gaps: Floats
    squared_radius: Floats
    outside: Mask
    forced: int
    weight: Ints
    goal: Mask
    may_share: Mask
    given: int
    """The weight counted as held by every centre."""
    needs_goal: bool
    tolerance: float
    """More than the rounding of any squared distance here."""


@vector_kernel
def pose(
    rows: Rows, near: float, far: float, zones: Floats, zone_radii: Floats, needs_goal: bool
) -> Puzzle:
    """With `needs_goal` the ball holds a goal row. Without, it holds none."""
    forced = 2
    for radius in zone_radii:
        forced += radius > 0
    members, given = np.empty(_MOST_ROWS, np.int64), 0
    count, with_goal = 0, needs_goal
    for row in range(count_below(rows.distance, near - 1 - SLACK), len(rows.distance)):
        if rows.distance[row] > far + 1 + SLACK:
            break
        if rows.goal[row] and not with_goal:
            continue
        if count == _MOST_ROWS or rows.distance[row] + far <= 1:
            given += rows.weight[row]
            needs_goal &= not rows.goal[row]
        else:
            members[count] = row
            count += 1
    size, dimensions = forced + count, rows.points.shape[1]
    centres, squared_radius = np.zeros((size, dimensions)), np.ones(size)
    weight, goal, outside = (
        np.zeros(size, np.int64),
        np.zeros(size, np.bool_),
        np.zeros(size, np.bool_),
    )
    squared_radius[0], squared_radius[1], outside[1] = far * far, near * near, True
    place = 2
    for zone in range(len(zones)):
        if zone_radii[zone] > 0:
            squared_radius[place], outside[place] = zone_radii[zone] ** 2, True
            copy_into(centres[place], zones[zone])
            place += 1
    for row in members[:count]:
        weight[place], goal[place] = rows.weight[row], rows.goal[row]
        copy_into(centres[place], rows.points[row])
        place += 1
    gaps = _squared_gaps(centres)
    may_share = _cones_meet(gaps, forced, near, far)
    tolerance = NEGLIGIBLE + 1e-11 * (far + 100) ** 2
    return Puzzle(
        centres,
        gaps,
        squared_radius,
        outside,
        forced,
        weight,
        goal,
        may_share,
        given,
        needs_goal,
        tolerance,
    )


@vector_kernel
def _squared_gaps(points: Floats) -> Floats:
    gaps = np.zeros((len(points), len(points)))
    for one in range(len(points)):
        for other in range(one):
            gaps[one, other] = gaps[other, one] = squared_distance(points, other, points[one])
    return gaps


@vector_kernel
def _cones_meet(gaps: Floats, forced: int, near: float, far: float) -> Mask:
    """A row at distance r confines a centre at t to a cone, with cos = (t² + r² − 1) / 2tr."""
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
