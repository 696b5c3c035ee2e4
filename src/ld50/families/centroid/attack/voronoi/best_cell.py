"""The best move over all Voronoi cells of a window that keeps changing: the paper's Eq. 1.

Any sum of a cell's faces, with weights of at least 0, is a half-space that holds the cell. Each
cell keeps the sum given by its last multipliers, and the best gain in that half-space and the ball
has a closed form. Cells are solved in the order of this bound until none is left that could win.
"""

from typing import NamedTuple

import numpy as np

from ld50.core.arrays import Floats, Ints
from ld50.families.centroid.attack.voronoi.active_set import ActiveSet
from ld50.families.centroid.attack.voronoi.cell_solver import FeasibleRegion, solve_cell
from ld50.families.centroid.attack.voronoi.linalg import add_scaled, dot
from ld50.kernels.compiling import kernel, vector_kernel

_MOST_KEPT_FACES = 512


class HalfSpaces(NamedTuple):
    """A half-space that holds each cell, and the faces and weights that it is the sum of.

    It is `normals[cell] @ (x - points[cell]) <= offsets[cell]`.
    """

    normals: Floats
    offsets: Floats
    counts: Ints
    ids: Ints
    weights: Floats


class VoronoiCells:
    """Finds the best poison point as a window changes. `centre` is read afresh at each call."""

    def __init__(
        self,
        points: Floats,
        centre: Floats,
        radius: float,
        margin: float,
        box: Floats | None = None,
    ) -> None:
        limits = np.zeros((0, 2)) if box is None else box
        self._region = FeasibleRegion(points.copy(), centre, radius - margin, margin, limits)
        self._faces = ActiveSet.room_for(len(points) + limits.size, points.shape[1])
        kept = len(points), min(len(self._faces.ids), _MOST_KEPT_FACES)
        offsets, counts = np.zeros(len(points)), np.zeros(len(points), np.int64)
        ids, weights = np.zeros(kept, np.int64), np.zeros(kept)
        self._halves = HalfSpaces(np.zeros(points.shape), offsets, counts, ids, weights)

    def best(self, pull: Floats, priorities: Floats) -> tuple[int, Floats, float]:
        """Give the cell with the largest gain times priority (or -1), its best point and gain."""
        return _best_cell(self._region, self._faces, self._halves, pull, priorities)

    def solve(self, cell: int, pull: Floats, floor: float) -> tuple[Floats, float]:
        """Give one cell's best point and its gain. The point is void unless that beats `floor`."""
        return _solve(self._region, self._faces, self._halves, cell, pull, floor)

    def move(self, slot: int, point: Floats) -> None:
        """Record that `point` has replaced the window point in `slot`."""
        _move(self._region, self._halves, slot, point)


@kernel
def _best_cell(
    region: FeasibleRegion, faces: ActiveSet, halves: HalfSpaces, pull: Floats, priorities: Floats
) -> tuple[int, Floats, float]:
    bounds = _gain_bounds(region, halves, pull) * priorities
    winner, best, best_gain, to_beat = -1, region.centre.copy(), -np.inf, -np.inf
    while True:
        cell = int(np.argmax(bounds))
        if not bounds[cell] > to_beat:
            return winner, best, best_gain
        bounds[cell] = -np.inf
        floor = to_beat / priorities[cell]
        point, gain = _solve(region, faces, halves, cell, pull, floor)
        if gain > floor:
            winner, best, best_gain = cell, point, gain
            to_beat = gain * priorities[cell] + region.margin / 1000  # ties are not worth solving


@kernel
def _solve(
    region: FeasibleRegion,
    faces: ActiveSet,
    halves: HalfSpaces,
    cell: int,
    pull: Floats,
    floor: float,
) -> tuple[Floats, float]:
    """Solve one cell, and rebuild its half-space from the multipliers."""
    point, hints = np.empty(len(pull)), halves.ids[cell, : halves.counts[cell]]
    gain, active = solve_cell(region, faces, cell, pull, floor, hints, point)
    points, normal = region.points, halves.normals[cell]
    halves.counts[cell] = min(active, halves.ids.shape[1])
    halves.offsets[cell], normal[:] = 0.0, 0.0
    own = points[cell] - region.centre
    for i in range(halves.counts[cell]):
        face, multiplier = faces.ids[i], faces.multipliers[i]
        add_scaled(normal, multiplier, faces.normals[i])
        halves.offsets[cell] += multiplier * (faces.offsets[i] - dot(faces.normals[i], own))
        halves.ids[cell, i] = face
        if face < len(points):
            gap = points[face] - points[cell]
            halves.weights[cell, i] = multiplier / np.sqrt(dot(gap, gap))
    return point + region.centre, gain


@kernel
def _move(region: FeasibleRegion, halves: HalfSpaces, slot: int, point: Floats) -> None:
    """Move a window point, and correct each half-space that uses one of its bisectors."""
    points, ids, counts = region.points, halves.ids, halves.counts
    for cell in range(len(points)):
        for i in range(counts[cell]):
            if ids[cell, i] == slot:
                weight = halves.weights[cell, i]
                _add_bisector(halves, cell, -weight, points[slot] - points[cell], region.margin)
                _add_bisector(halves, cell, weight, point - points[cell], region.margin)
    halves.offsets[slot] = 0.0
    for k in range(len(point)):
        points[slot, k], halves.normals[slot, k] = point[k], 0.0
    for i in range(counts[slot]):
        if ids[slot, i] < len(points):
            gap = points[ids[slot, i]] - point
            _add_bisector(halves, slot, halves.weights[slot, i], gap, region.margin)


@kernel
def _add_bisector(halves: HalfSpaces, cell: int, weight: float, gap: Floats, margin: float) -> None:
    length = np.sqrt(dot(gap, gap))
    add_scaled(halves.normals[cell], weight, gap)
    halves.offsets[cell] += weight * length * (length / 2 - margin)


@vector_kernel
def _gain_bounds(region: FeasibleRegion, halves: HalfSpaces, pull: Floats) -> Floats:
    """Bound each cell's gain by the best gain in its half-space and the ball."""
    points, centre, normals = region.points, region.centre, halves.normals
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
            height, limit = aim_along * scale, (halves.offsets[cell] + own_along) * scale
        bounds[cell] = pull_squared - _squared_gap(aim_squared, height, limit, region.radius)
    return bounds / (2 * np.sqrt(pull_squared))  # type: ignore[no-any-return]


@kernel
def _squared_gap(aim_squared: float, height: float, limit: float, radius: float) -> float:
    """Give the squared distance from an aim at `height` to the ball's part below `limit`."""
    if limit < -radius:
        return np.inf
    length = np.sqrt(aim_squared)
    if height * min(length, radius) <= limit * length:
        return float(max(0.0, length - radius) ** 2)
    aside = np.sqrt(max(0.0, aim_squared - height**2)) - np.sqrt(max(0.0, radius**2 - limit**2))
    return float((height - limit) ** 2 + max(0.0, aside) ** 2)
