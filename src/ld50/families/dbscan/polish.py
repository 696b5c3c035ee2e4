"""Bending a chain so that its emptiest balls hold more clean rows, with eps as the unit.

The chain's cost is a step function of its sites. This follows the gradient of a blurred version,
sharpens the blur as it goes, and keeps the best chain met on the way.
"""

from typing import NamedTuple

import numpy as np

from ld50.core.arrays import Floats, Ints, Mask, inner_kernel, vector_kernel
from ld50.core.loops import copy_into, count_below, squared_distance

_FIRST_BLUR, _LAST_BLUR = 0.25, 0.004
_RATE = 0.6
_STEPS_A_LIST = 8
_SWEEPS = 40


class Terrain(NamedTuple):
    """The target, the clean rows around it, nearest first, and the box that poison stays in."""

    points: Floats
    distance: Floats
    weight: Ints
    goal: Mask
    low: Floats
    high: Floats
    alpha: int
    reach: float


@vector_kernel
def polish(
    terrain: Terrain, sites: Floats, spans: Floats, to_goal: bool, steps: int
) -> tuple[Floats, float]:
    """The best chain found from `sites`, and its cost; infinite if none held together.

    Site 0 is the target. With `to_goal` the last site is a goal row, and may move to another.
    `spans[j]` is the hops from site j to the next.
    """
    sites, best, least = sites.copy(), sites.copy(), np.inf
    free = len(sites) - 1 - to_goal
    nearby, counts = np.empty((free, len(terrain.weight)), np.int64), np.zeros(free, np.int64)
    held, soft, pull = np.empty(free), np.empty(free), np.empty((free, sites.shape[1]))
    for step in range(steps):
        blur = _FIRST_BLUR * (_LAST_BLUR / _FIRST_BLUR) ** (step / (steps - 1))
        if step % _STEPS_A_LIST == 0:
            _list_nearby(terrain, sites[1 : 1 + free], 1.15 + 3 * blur, nearby, counts)
            if to_goal:
                copy_into(sites[-1], terrain.points[_nearest_goal(terrain, sites[-2])])
        holds_together = _tighten(terrain, sites, spans, free)
        for site in range(free):
            rows = nearby[site, : counts[site]]
            held[site], soft[site] = _feel(terrain, sites[site + 1], rows, blur, pull[site])
        cost = _longest_path(terrain.alpha, held, 1e-3)[0]
        if holds_together and cost < least:
            best, least = sites.copy(), cost
        stress = _longest_path(terrain.alpha, soft, 0.5 + 6 * blur)[1]
        strongest = 1e-12
        for site in range(free):
            strongest = max(strongest, stress[site] * np.sqrt(_squared_norm(pull[site])))
        for site in range(free):
            for axis in range(sites.shape[1]):
                sites[site + 1, axis] += pull[site, axis] * stress[site] * _RATE * blur / strongest
    return best, least


@inner_kernel
def _squared_norm(vector: Floats) -> float:
    total = 0.0
    for value in vector:
        total += value * value
    return total


@vector_kernel
def weights_near(terrain: Terrain, places: Floats, radius: float) -> Ints:
    points, weights = terrain.points, np.zeros(len(places), np.int64)
    for place in range(len(places)):
        distance = np.sqrt(_squared_norm(places[place]))
        first = count_below(terrain.distance, distance - radius - 1e-6)
        for row in range(first, count_below(terrain.distance, distance + radius + 1e-6)):
            if squared_distance(points, row, places[place]) <= radius * radius:
                weights[place] += terrain.weight[row]
    return weights


@inner_kernel
def _list_nearby(
    terrain: Terrain, sites: Floats, radius: float, nearby: Ints, counts: Ints
) -> None:
    for site in range(len(sites)):
        counts[site] = 0
        distance = np.sqrt(_squared_norm(sites[site]))
        first = count_below(terrain.distance, distance - radius)
        for row in range(first, count_below(terrain.distance, distance + radius)):
            nearby[site, counts[site]] = row
            counts[site] += squared_distance(terrain.points, row, sites[site]) < radius * radius


@inner_kernel
def _nearest_goal(terrain: Terrain, site: Floats) -> int:
    nearest, least = 0, np.inf
    for row in range(len(terrain.goal)):
        gap = squared_distance(terrain.points, row, site) if terrain.goal[row] else np.inf
        if gap < least:
            nearest, least = row, gap
    return nearest


@inner_kernel
def _feel(
    terrain: Terrain, site: Floats, rows: Ints, blur: float, pull: Floats
) -> tuple[int, float]:
    """The weight in the site's ball, sharp and blurred. `pull` gets the blurred one's gradient."""
    points, held, soft = terrain.points, 0, 0.0
    for axis in range(len(pull)):
        pull[axis] = 0
    for row in rows:
        depth = terrain.reach**2 - squared_distance(points, row, site)
        weight = terrain.weight[row]
        held += weight * (depth >= 0)
        # A sigmoid with heavy tails, so that rows well outside still pull a little.
        inside = depth / (2 * blur) - 0.5
        damping = 1 / np.sqrt(1 + inside * inside)
        soft += weight * (1 + inside * damping) / 2
        if damping > 0.1:
            for axis in range(len(site)):
                pull[axis] += weight * damping**3 * (points[row, axis] - site[axis])
    return held, soft


@vector_kernel
def _longest_path(alpha: int, held: Floats, softness: float) -> tuple[float, Floats]:
    """The chain's cost, as a soft maximum, and how much each site's ball bears on it."""
    count = len(held)
    # Sums before site j are at j + 1. The last site's debt is paid one place past the end.
    sums, by_need = np.zeros(count + 3), np.zeros(count + 3)
    for place in range(2, count + 3):
        stepped = sums[place - 1] + (place < count + 2)
        owed = sums[place - 3] + alpha - held[place - 3] if place >= 3 else -np.inf
        odds = np.exp(-abs(owed - stepped) / softness)
        sums[place] = max(owed, stepped) + softness * np.log1p(odds)
        by_need[place] = (1 if owed > stepped else odds) / (1 + odds)
    flow, stress = np.zeros(count + 3), np.zeros(count)
    flow[-1] = 1
    for place in range(count + 2, 2, -1):
        stress[place - 3] = flow[place] * by_need[place]
        flow[place - 3] += stress[place - 3]
        flow[place - 1] += flow[place] - stress[place - 3]
    return sums[-1], stress


@inner_kernel
def _tighten(terrain: Terrain, sites: Floats, spans: Floats, free: int) -> bool:
    """Move the free sites into the box and within reach of each other. False if that fails."""
    for _ in range(_SWEEPS):
        settled = True
        for site in range(1, free + 1):
            for axis in range(sites.shape[1]):
                sites[site, axis] = min(
                    max(sites[site, axis], terrain.low[axis]), terrain.high[axis]
                )
        for link in range(len(sites) - 1):
            length = np.sqrt(squared_distance(sites, link, sites[link + 1]))
            excess = length - spans[link] * terrain.reach
            if excess <= 0:
                continue
            settled = False
            moves_back, moves_on = link > 0, link < free
            shared = moves_back and moves_on
            share = ((1.4 if shared else 1.0) * excess + 2e-4) / (length * (1 + shared))
            for axis in range(sites.shape[1]):
                gap = (sites[link + 1, axis] - sites[link, axis]) * share
                sites[link, axis] += gap * moves_back
                sites[link + 1, axis] -= gap * moves_on
        if settled:
            return True
    return False
