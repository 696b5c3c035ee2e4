"""Weighing the clean rows in a ball, exactly or blurred, with eps as the unit."""

from typing import NamedTuple

import numpy as np

from ld50.core.arrays import Floats, Ints, Mask, Singles
from ld50.kernels.compiling import inner_kernel, vector_kernel
from ld50.kernels.loops import copy_into, count_below, squared_distance, squared_norm
from ld50.kernels.simd import LANES, above, add_squared_gap, load, only, over_root, repeat, total_of

_FAINTEST = 0.1


class SearchArea(NamedTuple):
    """The target, the clean rows around it, nearest first, and the box that poison stays in."""

    points: Floats
    distance: Floats
    weight: Ints
    goal: Mask
    low: Floats
    high: Floats
    min_samples: int
    reach: float


class NearbyRows(NamedTuple):
    """For each site of a chain, the rows that were near it when they were listed."""

    origin: Floats
    """Where the site was. Measured from there, single precision is enough."""
    blocks: Singles
    """Block after block of 64 rows: their weights, then their offsets axis by axis."""
    blocks_used: Ints


@vector_kernel
def weights_near(area: SearchArea, places: Floats, radius: float) -> Ints:
    """Weigh the rows within `radius` of each place."""
    points, weights = area.points, np.zeros(len(places), np.int64)
    for place in range(len(places)):
        first, last = _band(area, places[place], radius + 1e-6)
        for row in range(first, last):
            if squared_distance(points, row, places[place]) <= radius * radius:
                weights[place] += area.weight[row]
    return weights


@inner_kernel
def _band(area: SearchArea, place: Floats, radius: float) -> tuple[int, int]:
    """Give the range of rows whose distance from the target lets them be within `radius`."""
    distances, own = area.distance, np.sqrt(squared_norm(place))
    return count_below(distances, own - radius), count_below(distances, own + radius)


@vector_kernel
def room_for_nearby(area: SearchArea, sites: int) -> NearbyRows:
    """Allocate the lists for the worst case. The pages that stay untouched cost nothing."""
    rows, axes = area.points.shape
    blocks = np.empty((sites, (rows + LANES) * (axes + 1)), np.float32)
    return NearbyRows(np.empty((sites, axes)), blocks, np.zeros(sites, np.int64))


@inner_kernel
def list_nearby(
    area: SearchArea, site: int, place: Floats, radius: float, nearby: NearbyRows
) -> None:
    """List the rows within `radius` of a site's place."""
    points, (first, last) = area.points, _band(area, place, radius)
    blocks, size, listed = nearby.blocks[site], LANES * (len(place) + 1), 0
    for row in range(first, last):
        if squared_distance(points, row, place) >= radius * radius:
            continue
        block, lane = blocks[listed // LANES * size :], listed % LANES
        for slot in range(0 if lane else size):
            block[slot] = 0
        block[lane], listed = area.weight[row], listed + 1
        for axis in range(len(place)):
            block[np.uint64(lane + LANES * (axis + 1))] = points[row, axis] - place[axis]
    nearby.blocks_used[site] = (listed + LANES - 1) // LANES
    copy_into(nearby.origin[site], place)


@inner_kernel
def blurred_weight(
    nearby: NearbyRows, site: int, place: Floats, reach: float, blur: float, pull: Floats
) -> tuple[float, float]:
    """Weigh the place's ball, sharply and blurred. `pull` gets the blurred weight's gradient."""
    blocks, origin, size = nearby.blocks[site], nearby.origin[site], LANES * (len(place) + 1)
    held = soft = 0.0
    for axis in range(len(pull)):
        pull[axis] = 0
    for start in range(0, nearby.blocks_used[site] * size, size):
        weights, gaps, one = load(blocks, start), repeat(0.0), repeat(1.0)
        for axis in range(len(place)):
            offsets = load(blocks, start + LANES * (axis + 1))
            gaps = add_squared_gap(gaps, offsets, repeat(place[axis] - origin[axis]))
        held += total_of(only(weights, ~above(gaps, reach * reach)))
        # A sigmoid with heavy tails, so that rows well outside still pull a little.
        inside = gaps * repeat(-0.5 / blur) + repeat(reach * reach / (2 * blur) - 0.5)
        damping = over_root(one, one + inside * inside)
        soft += total_of(weights * (one + inside * damping)) / 2
        pulls = only(weights * damping * (damping * damping), above(damping, _FAINTEST))
        strength = total_of(pulls)
        for axis in range(len(place) if strength else 0):
            toward = total_of(pulls * load(blocks, start + LANES * (axis + 1)))
            pull[axis] += toward - strength * (place[axis] - origin[axis])
    return held, soft
