"""The cheapest chain of core points through given sites, with eps as the unit.

Poison stacked at a site counts for that site and its two neighbours in the chain. If S(j) is the
poison up to site j, then S(j+1) >= S(j-2) + deficit(j), so the least total is a longest path, and a
search deficit only remember three running sums.
"""

import heapq
from typing import NamedTuple

import numpy as np

from ld50.core.arrays import Floats, Ints, Mask
from ld50.kernels.compiling import inner_kernel, vector_kernel
from ld50.kernels.loops import count_below, squared_distance, trace_back

_LABELS_A_SITE = 4
_WINDOW = 5
_Sums = tuple[int, int, int]
"""The poison before a site, up to it, and owed once the next is reached."""


class Sites(NamedTuple):
    """Places for core points, by distance from the target, which is site 0."""

    points: Floats
    distance: Floats
    deficit: Ints
    """min_samples less the clean weight in the site's ball."""
    clean: Mask
    """A clean row is there already. Any other site takes at least one record."""
    stackable: Mask
    goal: Mask

    def take(self, chosen: Ints) -> "Sites":
        """Return the chosen sites."""
        return Sites._make(column[chosen] for column in self)


@vector_kernel
def cheapest_chain(sites: Sites, reach: float, min_samples: int, leaps: bool, limit: int) -> Ints:
    """Find the sites from the target to a goal, or none if that takes over `limit` records.

    With `leaps`, sites may be any distance apart, and the stacks between meet no clean row.
    """
    count = len(sites.deficit)
    # A label is one way to reach a site, with its `_Sums`. Dijkstra's search takes the least owed.
    sums = np.full((count, _LABELS_A_SITE, 3), limit + 1)
    came_from = np.full(count * _LABELS_A_SITE, -1)
    closed = np.zeros((count, _LABELS_A_SITE), np.bool_)
    sums[0, 0, 0], sums[0, 0, 1], sums[0, 0, 2] = 0, 0, max(sites.deficit[0], 0)
    heap = [(sums[0, 0, 2], 0.0, 0)]
    while heap:
        promised, _, label = heapq.heappop(heap)
        site, slot = divmod(label, _LABELS_A_SITE)
        here = sums[site, slot, 0], sums[site, slot, 1], sums[site, slot, 2]
        _, total, owed = here
        if closed[site, slot] or promised != owed:
            continue
        closed[site, slot] = True
        if sites.goal[site]:
            return trace_back(came_from, label)[::-1] // _LABELS_A_SITE
        own = sites.distance[site]
        # The fewest hops grow with the distance from the target, and bound each sum from below.
        fewest, least = 1, here
        for other in range(max(count_below(sites.distance, own - 1.01), 1), count):
            while sites.distance[other] - own > 1.01 * fewest:
                fewest += 1
                least = _cross_empty_space(here, fewest - 1, min_samples)
            if least[2] > limit or (fewest > 1 and not leaps):
                break
            step = _arrive(sites, other, least)
            if step[2] > limit or _is_dominated(sums, other, step):
                continue
            hops = _hops(sites, site, other, reach)
            if other == site or (hops > 1 and not leaps):
                continue
            if hops == 1 and owed > total and not (sites.stackable[other] or sites.stackable[site]):
                continue
            step = _arrive(sites, other, _cross_empty_space(here, hops - 1, min_samples))
            kept = _keep(sums, closed, other, step) if step[2] <= limit else -1
            if kept >= 0:
                new_label = other * _LABELS_A_SITE + kept
                came_from[new_label] = label
                heapq.heappush(heap, (step[2], -sites.distance[other], new_label))
                limit = step[2] if sites.goal[other] else limit
    return np.empty(0, np.int64)


@inner_kernel
def _hops(sites: Sites, site: int, other: int, reach: float) -> int:
    gap = np.sqrt(squared_distance(sites.points, other, sites.points[site]))
    return max(1, int(np.ceil(gap / reach)))


@inner_kernel
def _cross_empty_space(last: _Sums, stacks: int, min_samples: int) -> _Sums:
    """Add so many stacks that meet no clean row. After the first few, each three cost the same."""
    (before, total, owed), periods = last, max(stacks - 3, 0) // 3
    for _ in range(stacks - 3 * periods):
        arrived = max(total + 1, owed)
        before, total, owed = total, arrived, max(arrived, before + min_samples)
    added = periods * max(min_samples, 3)
    return before + added, total + added, owed + added


@inner_kernel
def _arrive(sites: Sites, site: int, last: _Sums) -> _Sums:
    """Add a site to a chain."""
    before, total, owed = last
    arrived = max(total + (not sites.clean[site]), owed)
    # Where nothing can be stacked, the site before pays its own debt.
    left_behind = total if sites.stackable[site] else arrived
    return left_behind, arrived, max(arrived, before + sites.deficit[site])


@inner_kernel
def _is_dominated(sums: Ints, site: int, step: _Sums) -> bool:
    """Say whether the site has a label that is at least as good in all three sums."""
    for slot in range(_LABELS_A_SITE):
        before, total, owed = sums[site, slot, 0], sums[site, slot, 1], sums[site, slot, 2]
        if before <= step[0] and total <= step[1] and owed <= step[2]:
            return True
    return False


@inner_kernel
def _keep(sums: Ints, closed: Mask, site: int, step: _Sums) -> int:
    """Store the label in place of the site's worst open one. Return its slot, or -1."""
    if _is_dominated(sums, site, step):
        return -1
    chosen, worst = -1, step[0] + step[1] + step[2]
    for slot in range(_LABELS_A_SITE):
        size = sums[site, slot, 0] + sums[site, slot, 1] + sums[site, slot, 2]
        if not closed[site, slot] and size > worst:
            chosen, worst = slot, size
    if chosen >= 0:
        sums[site, chosen, 0], sums[site, chosen, 1], sums[site, chosen, 2] = step
    return chosen


@vector_kernel
def stack_sizes(sites: Sites, reach: float) -> Ints:
    """Size the stack at each site of a chain; all -1 if some ball cannot be filled.

    What a ball still lacks goes as far ahead as the ball extends, where it helps the most.
    """
    count = len(sites.deficit)
    sizes = np.empty(count, np.int64)
    for site in range(count):
        sizes[site] = not sites.clean[site]
    for site in range(count):
        missing, furthest = sites.deficit[site], -1
        for other in range(max(site - _WINDOW, 0), min(site + _WINDOW + 1, count)):
            if _hops(sites, site, other, reach) == 1:
                missing -= sizes[other]
                if sites.stackable[other] and (furthest < 0 or not sites.goal[other]):
                    furthest = other
        if missing > 0 and furthest < 0:
            return np.full(count, -1)
        sizes[furthest] += max(missing, 0)
    return sizes
