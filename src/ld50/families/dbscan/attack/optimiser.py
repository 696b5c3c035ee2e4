"""Bending a chain so that its emptiest balls hold more clean rows, with eps as the unit.

The chain's cost is a step function of its sites. This follows the gradient of a blurred version,
sharpens the blur as it goes, and keeps the best chain met on the way.
"""

import numpy as np

from ld50.core.arrays import Floats
from ld50.families.dbscan.attack.ball_weights import (
    SearchArea,
    blurred_weight,
    list_nearby,
    room_for_nearby,
)
from ld50.kernels.compiling import inner_kernel, vector_kernel
from ld50.kernels.loops import copy_into, squared_distance, squared_norm

_FIRST_BLUR, _LAST_BLUR = 0.25, 0.004
_RATE = 0.6
_STEPS_A_LIST = 8
_SWEEPS = 40
_DECIDED = 40  # times the softness: beyond it, a soft maximum is the plain one


@vector_kernel
def optimise_path(
    area: SearchArea, sites: Floats, spans: Floats, to_goal: bool, steps: int
) -> tuple[Floats, float]:
    """Move the sites, and return the best chain and its cost; infinite if none held together.

    Site 0 is the target. With `to_goal` the last site is a goal row, and may move to another.
    `spans[j]` is the hops from site j to the next.
    """
    sites, best, least = sites.copy(), sites.copy(), np.inf
    free = len(sites) - 1 - to_goal
    nearby = room_for_nearby(area, free)
    held, blurred, pull = np.empty(free), np.empty(free), np.empty((free, sites.shape[1]))
    influence, scratch = np.empty(free), np.zeros((3, free + 3))
    for step in range(steps):
        blur = _FIRST_BLUR * (_LAST_BLUR / _FIRST_BLUR) ** (step / (steps - 1))
        if step % _STEPS_A_LIST == 0:
            for site in range(free):
                list_nearby(area, site, sites[site + 1], 1.15 + 3 * blur, nearby)
            if to_goal:
                copy_into(sites[-1], area.points[_nearest_goal(area, sites[-2])])
        holds_together = _tighten(area, sites, spans, free)
        for site in range(free):
            place = sites[site + 1]
            held[site], blurred[site] = blurred_weight(
                nearby, site, place, area.reach, blur, pull[site]
            )
        cost = _soft_cost(area.min_samples, held, 1e-3, scratch, influence)
        if holds_together and cost < least:
            best, least = sites.copy(), cost
        _soft_cost(area.min_samples, blurred, 0.5 + 6 * blur, scratch, influence)
        strongest = 1e-12
        for site in range(free):
            strongest = max(strongest, influence[site] * np.sqrt(squared_norm(pull[site])))
        for site in range(free):
            rate = influence[site] * _RATE * blur / strongest
            for axis in range(sites.shape[1]):
                sites[site + 1, axis] += pull[site, axis] * rate
    return best, least


@inner_kernel
def _nearest_goal(area: SearchArea, site: Floats) -> int:
    nearest, least = 0, np.inf
    for row in range(len(area.goal)):
        gap = squared_distance(area.points, row, site) if area.goal[row] else np.inf
        if gap < least:
            nearest, least = row, gap
    return nearest


@inner_kernel
def _soft_cost(
    min_samples: int, held: Floats, softness: float, scratch: Floats, influence: Floats
) -> float:
    """Cost the chain as `chains` does, by soft maxima. `influence` gets each ball's part in it."""
    count = len(held)
    # Sums before site j are at j + 1. The last site's debt is paid one place past the end.
    sums, by_deficit, flow = scratch[0], scratch[1], scratch[2]
    for place in range(2, count + 3):
        stepped = sums[place - 1] + (place < count + 2)
        owed = sums[place - 3] + min_samples - held[place - 3] if place >= 3 else -np.inf
        sums[place], odds = max(owed, stepped), 0.0
        if abs(owed - stepped) < _DECIDED * softness:
            odds = np.exp(-abs(owed - stepped) / softness)
            sums[place] += softness * np.log1p(odds)
        by_deficit[place], flow[place] = (1 if owed > stepped else odds) / (1 + odds), 0
    flow[-1] = 1
    for place in range(count + 2, 2, -1):
        influence[place - 3] = flow[place] * by_deficit[place]
        flow[place - 3] += influence[place - 3]
        flow[place - 1] += flow[place] - influence[place - 3]
    return float(sums[-1])


@inner_kernel
def _tighten(area: SearchArea, sites: Floats, spans: Floats, free: int) -> bool:
    """Move the free sites into the box and within reach of each other. Say if that worked."""
    for _ in range(_SWEEPS):
        settled = True
        for site in range(1, free + 1):
            place = sites[site]
            for axis in range(len(place)):
                place[axis] = min(max(place[axis], area.low[axis]), area.high[axis])
        for link in range(len(sites) - 1):
            back, on = sites[link], sites[link + 1]
            length = np.sqrt(squared_distance(sites, link, on))
            excess = length - spans[link] * area.reach
            if excess <= 0:
                continue
            settled = False
            moves_back, moves_on = link > 0, link < free
            shared = moves_back and moves_on
            share = ((1.4 if shared else 1.0) * excess + 2e-4) / (length * (1 + shared))
            for axis in range(len(on)):
                gap = (on[axis] - back[axis]) * share
                back[axis] += gap * moves_back
                on[axis] -= gap * moves_on
        if settled:
            return True
    return False
