"""The cheapest chain of core points through given sites, with eps as the unit.

Poison stacked at a site counts for that site and its two neighbours in the chain. If S(j) is the
poison up to site j, then S(j+1) >= S(j-2) + need(j), so the least total is a longest path, and a
search need only remember three running sums.
"""

import heapq
from typing import NamedTuple

import numpy as np

from ld50.core.arrays import Floats, Ints, Mask
from ld50.kernels.compiling import inner_kernel, vector_kernel
from ld50.kernels.loops import count_below, squared_distance

_LABELS_A_SITE = 4
_WINDOW = 5


class Sites(NamedTuple):
    """Places for core points, by distance from the target, which is site 0."""

    points: Floats
    distance: Floats
    need: Ints
    """min_samples less the clean weight in the site's ball."""
    clean: Mask
    """A clean row is there already. Any other site takes at least one record."""
    stackable: Mask
    goal: Mask


def subset(sites: Sites, places: Ints) -> Sites:
    return Sites._make(part[places] for part in sites)


@vector_kernel
def cheapest_chain(sites: Sites, reach: float, alpha: int, leaps: bool, limit: int) -> Ints:
    """The sites from the target to a goal, or none if that takes more than `limit` records.

    With `leaps`, sites may be any distance apart, and the stacks between meet no clean row.
    """
    count = len(sites.need)
    # A label is a way to reach a site: the poison before the site, up to it, and owed by the next.
    sums = np.full((count, _LABELS_A_SITE, 3), limit + 1)
    came_from = np.full((count, _LABELS_A_SITE), -1)
    closed = np.zeros((count, _LABELS_A_SITE), np.bool_)
    sums[0, 0, 0], sums[0, 0, 1], sums[0, 0, 2] = 0, 0, max(sites.need[0], 0)
    heap = [(sums[0, 0, 2], 0.0, 0)]
    while heap:
        promised, _, label = heapq.heappop(heap)
        site, slot = divmod(label, _LABELS_A_SITE)
        before, total, owed = sums[site, slot]
        if closed[site, slot] or promised != owed:
            continue
        closed[site, slot] = True
        if sites.goal[site]:
            return _backtrack(came_from, label)
        own = sites.distance[site]
        # The fewest hops grow with the distance from the target, and bound each sum from below.
        fewest, least = 1, (before, total, owed)
        for other in range(max(count_below(sites.distance, own - 1.01), 1), count):
            while sites.distance[other] - own > 1.01 * fewest:
                fewest += 1
                least = _cross_empty_space(before, total, owed, fewest - 1, alpha)
            if least[2] > limit or (fewest > 1 and not leaps):
                break
            step = _arrive(sites, other, least)
            if step[2] > limit or _is_dominated(sums, other, step[0], step[1], step[2]):
                continue
            hops = _hops(sites, site, other, reach)
            if other == site or (hops > 1 and not leaps):
                continue
            if hops == 1 and owed > total and not (sites.stackable[other] or sites.stackable[site]):
                continue
            step = _arrive(sites, other, _cross_empty_space(before, total, owed, hops - 1, alpha))
            kept = _keep(sums, closed, other, step) if step[2] <= limit else -1
            if kept >= 0:
                came_from[other, kept] = label
                heapq.heappush(
                    heap, (step[2], -sites.distance[other], other * _LABELS_A_SITE + kept)
                )
                limit = step[2] if sites.goal[other] else limit
    return np.empty(0, np.int64)


@inner_kernel
def _hops(sites: Sites, site: int, other: int, reach: float) -> int:
    gap = np.sqrt(squared_distance(sites.points, other, sites.points[site]))
    return max(1, int(np.ceil(gap / reach)))


@inner_kernel
def _cross_empty_space(
    before: int, total: int, owed: int, stacks: int, alpha: int
) -> tuple[int, int, int]:
    """After the first few, every three stacks cost the same."""
    periods = max(stacks - 3, 0) // 3
    for _ in range(stacks - 3 * periods):
        arrived = max(total + 1, owed)
        before, total, owed = total, arrived, max(arrived, before + alpha)
    added = periods * max(alpha, 3)
    return before + added, total + added, owed + added


@inner_kernel
def _arrive(sites: Sites, site: int, last: tuple[int, int, int]) -> tuple[int, int, int]:
    before, total, owed = last
    arrived = max(total + (not sites.clean[site]), owed)
    # Where nothing can be stacked, the site before pays its own debt.
    left_behind = total if sites.stackable[site] else arrived
    return left_behind, arrived, max(arrived, before + sites.need[site])


@inner_kernel
def _is_dominated(sums: Ints, site: int, before: int, total: int, owed: int) -> bool:
    for slot in range(_LABELS_A_SITE):
        if (
            sums[site, slot, 0] <= before
            and sums[site, slot, 1] <= total
            and sums[site, slot, 2] <= owed
        ):
            return True
    return False


@inner_kernel
def _keep(sums: Ints, closed: Mask, site: int, step: tuple[int, int, int]) -> int:
    """Store the label in place of the site's worst open one. Returns its slot, or -1."""
    if _is_dominated(sums, site, step[0], step[1], step[2]):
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
def _backtrack(came_from: Ints, label: int) -> Ints:
    chain = []
    while label >= 0:
        chain.append(label // _LABELS_A_SITE)
        label = came_from[label // _LABELS_A_SITE, label % _LABELS_A_SITE]
    return np.array(chain[::-1])


@vector_kernel
def stack_sizes(sites: Sites, reach: float) -> Ints:
    """Poison at each site of a chain, given in order; all -1 if some ball cannot be filled.

    What a ball still lacks goes as far ahead as the ball extends, where it helps the most.
    """
    count = len(sites.need)
    sizes = np.empty(count, np.int64)
    for site in range(count):
        sizes[site] = not sites.clean[site]
    for site in range(count):
        lack, furthest = sites.need[site], -1
        for other in range(max(site - _WINDOW, 0), min(site + _WINDOW + 1, count)):
            if _hops(sites, site, other, reach) == 1:
                lack -= sizes[other]
                if sites.stackable[other] and (furthest < 0 or not sites.goal[other]):
                    furthest = other
        if lack > 0 and furthest < 0:
            return np.full(count, -1)
        sizes[furthest] += max(lack, 0)
    return sizes
