"""The best move over all Voronoi cells of a window that keeps changing: the paper's Eq. 1.

Any sum of a cell's faces, with weights of at least 0, is a half-space that holds the cell. Each
cell keeps the sum given by its last multipliers, and the best gain in that half-space and the ball
has a closed form. Cells are solved in the order of this bound until none is left that could win.
"""

from typing import NamedTuple

import numpy as np

from ld50.core.arrays import Floats, Ints
from ld50.families.centroid.attack.voronoi.active_set import Faces
from ld50.families.centroid.attack.voronoi.cell_solver import Region, solve_cell
from ld50.families.centroid.attack.voronoi.linalg import add_scaled, dot
from ld50.kernels.compiling import kernel, vector_kernel

_MOST_KEPT_FACES = 512


class Hulls(NamedTuple):
    """For each cell, `normals[cell] @ (x - points[cell]) <= offsets[cell]`, and its faces."""

    normals: Floats
    offsets: Floats
    counts: Ints
    names: Ints
    weights: Floats


class Cells:
    """Follows a window. `centre` is read afresh at each call, and `move` reports an eviction."""

    def __init__(
        self,
        points: Floats,
        centre: Floats,
        radius: float,
        margin: float,
        box: Floats | None = None,
    ) -> None:
        limits = np.zeros((0, 2)) if box is None else box
        self._region = Region(points.copy(), centre, radius - margin, margin, limits)
        self._faces = Faces.room_for(len(points) + limits.size, points.shape[1])
        kept = len(points), min(len(self._faces.names), _MOST_KEPT_FACES)
        offsets, counts = np.zeros(len(points)), np.zeros(len(points), np.int64)
        names, weights = np.zeros(kept, np.int64), np.zeros(kept)
        self._hulls = Hulls(np.zeros(points.shape), offsets, counts, names, weights)

    def best(self, pull: Floats, priorities: Floats) -> tuple[int, Floats, float]:
        """The cell with the largest gain times priority, or -1; its best point; and its gain."""
        return _best_cell(self._region, self._faces, self._hulls, pull, priorities)

    def solve(self, cell: int, pull: Floats, floor: float) -> tuple[Floats, float]:
        """One cell's best point and its gain. The point is void unless the gain exceeds `floor`."""
        return _solve(self._region, self._faces, self._hulls, cell, pull, floor)

    def move(self, slot: int, point: Floats) -> None:
        _move(self._region, self._hulls, slot, point)


@kernel
def _best_cell(
    region: Region, faces: Faces, hulls: Hulls, pull: Floats, priorities: Floats
) -> tuple[int, Floats, float]:
    bounds = _gain_bounds(region, hulls, pull) * priorities
    winner, best, best_gain, to_beat = -1, region.centre.copy(), -np.inf, -np.inf
    while True:
        cell = int(np.argmax(bounds))
        if not bounds[cell] > to_beat:
            return winner, best, best_gain
        bounds[cell] = -np.inf
        floor = to_beat / priorities[cell]
        point, gain = _solve(region, faces, hulls, cell, pull, floor)
        if gain > floor:
            winner, best, best_gain = cell, point, gain
            to_beat = gain * priorities[cell] + region.margin / 1000  # ties are not worth solving


@kernel
def _solve(
    region: Region, faces: Faces, hulls: Hulls, cell: int, pull: Floats, floor: float
) -> tuple[Floats, float]:
    point, hints = np.empty(len(pull)), hulls.names[cell, : hulls.counts[cell]]
    gain, active = solve_cell(region, faces, cell, pull, floor, hints, point)
    points, normal = region.points, hulls.normals[cell]
    hulls.counts[cell] = min(active, hulls.names.shape[1])
    hulls.offsets[cell], normal[:] = 0.0, 0.0
    own = points[cell] - region.centre
    for i in range(hulls.counts[cell]):
        name, multiplier = faces.names[i], faces.multipliers[i]
        add_scaled(normal, multiplier, faces.normals[i])
        hulls.offsets[cell] += multiplier * (faces.offsets[i] - dot(faces.normals[i], own))
        hulls.names[cell, i] = name
        if name < len(points):
            gap = points[name] - points[cell]
            hulls.weights[cell, i] = multiplier / np.sqrt(dot(gap, gap))
    return point + region.centre, gain


@kernel
def _move(region: Region, hulls: Hulls, slot: int, point: Floats) -> None:
    points, names, counts = region.points, hulls.names, hulls.counts
    for cell in range(len(points)):
        for i in range(counts[cell]):
            if names[cell, i] == slot:
                weight = hulls.weights[cell, i]
                _add_bisector(hulls, cell, -weight, points[slot] - points[cell], region.margin)
                _add_bisector(hulls, cell, weight, point - points[cell], region.margin)
    hulls.offsets[slot] = 0.0
    for k in range(len(point)):
        points[slot, k], hulls.normals[slot, k] = point[k], 0.0
    for i in range(counts[slot]):
        if names[slot, i] < len(points):
            gap = points[names[slot, i]] - point
            _add_bisector(hulls, slot, hulls.weights[slot, i], gap, region.margin)


@kernel
def _add_bisector(hulls: Hulls, cell: int, weight: float, gap: Floats, margin: float) -> None:
    length = np.sqrt(dot(gap, gap))
    add_scaled(hulls.normals[cell], weight, gap)
    hulls.offsets[cell] += weight * length * (length / 2 - margin)


@vector_kernel
def _gain_bounds(region: Region, hulls: Hulls, pull: Floats) -> Floats:
    points, centre, normals = region.points, region.centre, hulls.normals
    bounds, pull_squared = np.empty(len(points)), dot(pull, pull)
    for cell in range(len(points)):
        aim_squared, aim_along, own_along, squared = 0.0, 0.0, 0.0, 0.0
        for k in range(len(pull)):
            own, normal = points[cell, k] - centre[k], normals[cell, k]
            aim_squared += (own + pull[k]) ** 2
            aim_along += (own + pull[k]) * normal
            own_along += own * normal
            squared += normal * normal
        height, limit = 0.0, np.inf
        if squared > 0:
            scale = 1 / np.sqrt(squared)
            height, limit = aim_along * scale, (hulls.offsets[cell] + own_along) * scale
        bounds[cell] = pull_squared - _squared_gap(aim_squared, height, limit, region.radius)
    return bounds / (2 * np.sqrt(pull_squared))  # type: ignore[no-any-return]


@kernel
def _squared_gap(aim_squared: float, height: float, limit: float, radius: float) -> float:
    """From an aim at `height` to the part of the ball that is no higher than `limit`."""
    if limit < -radius:
        return np.inf
    length = np.sqrt(aim_squared)
    if height * min(length, radius) <= limit * length:
        return float(max(0.0, length - radius) ** 2)
    aside = np.sqrt(max(0.0, aim_squared - height**2)) - np.sqrt(max(0.0, radius**2 - limit**2))
    return float((height - limit) ** 2 + max(0.0, aside) ** 2)
