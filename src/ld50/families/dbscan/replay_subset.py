"""Choosing the few rows on which DBSCAN gives a target the same verdict as on all of them.

A point is core in a subset only if it is core in the whole, and more rows never disconnect core
points. So a subset with a chain of core points, and enough neighbours to keep each of them core,
shows a connection. A neighbourhood that is too thin is kept whole, so it is too thin in both.
"""

import numpy as np

from ld50.core.arrays import Ints, Mask
from ld50.kernels.compiling import inner_kernel, vector_kernel
from ld50.kernels.dbscan.queries import Crowd, ball, point_of, room_for_members
from ld50.kernels.dbscan.tree import EVERYTHING, claim, no_claims


@vector_kernel
def support(crowd: Crowd, members: Ints, inner: float, outer: float) -> tuple[Ints, Mask]:
    """The points that settle whether each member is core, and which members surely are."""
    found, rows = room_for_members(crowd), list(members)
    core = np.zeros(len(members), np.bool_)
    for place, member in enumerate(members):
        count, weight = ball(crowd, point_of(crowd, member), inner, crowd.alpha, found)
        core[place] = weight >= crowd.alpha
        if not core[place]:
            count = ball(crowd, point_of(crowd, member), outer, EVERYTHING, found)[0]
        for hit in range(count):
            rows.append(found[hit])
    return np.array(rows), core


@vector_kernel
def chain_to_goal(crowd: Crowd, start: int, radius: float, outer: float, goal: Mask) -> Ints:
    """Core points from a goal row back to `start`, each within `radius` of the next; or none.

    A goal row is core in the clean fit, if only by a tie, so its ball is taken at `outer`.
    """
    clean, added, split = crowd.clean, crowd.added, len(crowd.clean.points)
    clean_claims, added_claims = no_claims(clean), no_claims(added)
    found, scratch = room_for_members(crowd), room_for_members(crowd)
    reached, came_from, head = [start], [-1], 0
    while head < len(reached):
        query = point_of(crowd, reached[head])
        if _ends_chain(crowd, reached[head], outer, goal, scratch):
            return _backtrack(reached, came_from, head)
        if ball(crowd, query, radius, crowd.alpha, scratch)[1] >= crowd.alpha:
            count = claim(clean, crowd.scale, query, radius, radius, clean_claims, found)[0]
            for hit in range(count):
                reached.append(found[hit])
                came_from.append(head)
                if _ends_chain(crowd, found[hit], outer, goal, scratch):
                    return _backtrack(reached, came_from, len(reached) - 1)
            for hit in range(
                claim(added, crowd.scale, query, radius, radius, added_claims, found)[0]
            ):
                reached.append(split + found[hit])
                came_from.append(head)
        head += 1
    return np.empty(0, np.int64)


@inner_kernel
def _ends_chain(crowd: Crowd, member: int, radius: float, goal: Mask, scratch: Ints) -> bool:
    if member >= len(crowd.clean.points) or not goal[crowd.clean.order[member]]:
        return False
    return ball(crowd, crowd.clean.points[member], radius, crowd.alpha, scratch)[1] >= crowd.alpha


@vector_kernel
def _backtrack(reached: list[int], came_from: list[int], place: int) -> Ints:
    chain = []
    while place >= 0:
        chain.append(reached[place])
        place = came_from[place]
    return np.array(chain)
