"""Choosing the few rows on which DBSCAN gives a target the same verdict as on all of them.

A point is core in a subset only if it is core in the whole, and more rows never disconnect core
points. So a subset with a chain of core points, and enough neighbours to keep each of them core,
shows a connection. A neighbourhood that is too thin is kept whole, so it is too thin in both.
"""

import numpy as np

from ld50.core.arrays import Ints, Mask
from ld50.kernels.compiling import inner_kernel, vector_kernel
from ld50.kernels.dbscan.queries import PointSet, ball, point_of, room_for_members
from ld50.kernels.dbscan.tree import EVERYTHING, none_visited, visit
from ld50.kernels.loops import trace_back


@vector_kernel
def support(points: PointSet, members: Ints, inner: float, outer: float) -> tuple[Ints, Mask]:
    """Find the points that settle whether each member is core, and which members surely are."""
    found, rows = room_for_members(points), list(members)
    core = np.zeros(len(members), np.bool_)
    for place, member in enumerate(members):
        count, weight = ball(points, point_of(points, member), inner, points.min_samples, found)
        core[place] = weight >= points.min_samples
        if not core[place]:
            count = ball(points, point_of(points, member), outer, EVERYTHING, found)[0]
        for hit in range(count):
            rows.append(found[hit])
    return np.array(rows), core


@vector_kernel
def chain_to_goal(points: PointSet, start: int, radius: float, outer: float, goal: Mask) -> Ints:
    """Find core points from a goal row back to `start`, each within `radius` of the next; or none.

    A goal row is core in the clean fit, if only by a tie, so its ball is taken at `outer`.
    """
    clean_visited, added_visited = none_visited(points.clean), none_visited(points.added)
    found, scratch = room_for_members(points), room_for_members(points)
    reached, came_from, head = [start], [-1], 0
    if _ends_chain(points, start, outer, goal, scratch):
        return np.array(reached)
    while head < len(reached):
        query = point_of(points, reached[head])
        if ball(points, query, radius, points.min_samples, scratch)[1] >= points.min_samples:
            clean = visit(points.clean, points.scale, query, radius, clean_visited, found)
            added = visit(points.added, points.scale, query, radius, added_visited, found[clean:])
            for hit in range(clean + added):
                member = found[hit] if hit < clean else found[hit] + len(points.clean.points)
                reached.append(member)
                came_from.append(head)
                if _ends_chain(points, member, outer, goal, scratch):
                    return np.array(reached)[trace_back(came_from, len(reached) - 1)]
        head += 1
    return np.empty(0, np.int64)


@inner_kernel
def _ends_chain(points: PointSet, member: int, radius: float, goal: Mask, scratch: Ints) -> bool:
    if member >= len(points.clean.points) or not goal[points.clean.order[member]]:
        return False
    weight = ball(points, points.clean.points[member], radius, points.min_samples, scratch)[1]
    return weight >= points.min_samples
