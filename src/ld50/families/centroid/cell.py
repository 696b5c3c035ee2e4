"""The point of one Voronoi cell, inside the detector's ball, that is nearest to an aim.

A dual active-set method. With the ball's centre as the origin, the best point on some active
faces is `foot + shrink * slide`: `foot` is their point nearest to the origin, `slide` is the part
of the aim that runs along them, and `shrink` is as large as the ball allows, up to 1. Faces enter
when that point breaks them and leave when their multiplier falls to zero. The distance to the aim
only grows on the way, so a cell that cannot win is given up early.

Face `j` is the bisector with window point `j`. Numbers from the window's size on are the limits of
the valid box, two a column.
"""

from typing import NamedTuple

import numpy as np

from ld50.core.arrays import Floats, Ints, kernel, vector_kernel

_DEPENDENT = 1e-13
"""A unit normal whose squared distance from the span of others is below this lies in it."""
_STRIPES = 12
"""A pass over all faces shortlists the most broken one of each stripe, to save passes."""


class Region(NamedTuple):
    """Where poison may go."""

    points: Floats
    centre: Floats
    radius: float
    margin: float
    """Bisectors move inward by this much, or rounding would choose the evicted point."""
    box: Floats
    """A row (greatest, least) for each column, or no rows."""


class Faces(NamedTuple):
    """The active faces `normals @ x <= offsets`, and room to work in."""

    names: Ints
    normals: Floats
    offsets: Floats
    multipliers: Floats
    factor: Floats
    """The lower Cholesky factor of the normals' Gram matrix."""
    shortlist: Ints

    @classmethod
    def room_for(cls, region: Region) -> "Faces":
        count, width = len(region.points) + region.box.size, region.points.shape[1]
        most = min(count, width) + 1
        vectors, square = np.zeros((2, most)), np.zeros((most, most))
        names, shortlist = np.zeros(most, np.int64), np.zeros(count + 2 * _STRIPES, np.int64)
        return cls(names, np.zeros((most, width)), vectors[0], vectors[1], square, shortlist)


@kernel
def solve_cell(
    region: Region, faces: Faces, cell: int, pull: Floats, floor: float, hints: Ints, best: Floats
) -> tuple[float, int]:
    """Write to `best` the cell's point nearest to its own window point plus `pull`.

    Gives its gain and the number of active faces. The gain is minus infinity if the cell misses
    the ball. A gain of `floor` or less is only an upper bound. `hints` are faces to try first.
    """
    own = region.points[cell] - region.centre
    aim, listed, active = own + pull, len(hints), 0
    for i in range(listed):
        faces.shortlist[i] = hints[i]
    _settle(faces, active, aim, region.radius, best)
    for _ in range(50 + 20 * len(faces.names)):
        gain = gain_of(best, own, pull)
        if gain <= floor:
            return gain, active
        move = best - own
        broken = _most_broken(region, cell, move, faces.shortlist[:listed])
        if broken < 0:
            fresh = _shortlist_more(region, cell, move, faces.shortlist, listed)
            if fresh == listed:
                return gain, active
            broken, listed = _most_broken(region, cell, move, faces.shortlist[listed:fresh]), fresh
        active, feasible = _enter(region, faces, active, cell, broken)
        if feasible:
            active, feasible = _settle(faces, active, aim, region.radius, best)
        if not feasible:
            break
    return -np.inf, active


@vector_kernel
def gain_of(point: Floats, evicted: Floats, pull: Floats) -> float:
    """The fall in squared distance to the aim, scaled to read as a length along `pull`."""
    fall = 0.0
    for k in range(len(pull)):
        move = point[k] - evicted[k]
        fall += move * (pull[k] - move / 2)
    return float(fall / np.sqrt(dot(pull, pull)))


@vector_kernel
def dot(first: Floats, second: Floats) -> float:
    total = 0.0
    for k in range(len(first)):
        total += first[k] * second[k]
    return total


@vector_kernel
def add_scaled(total: Floats, factor: float, term: Floats) -> None:
    for k in range(len(total)):
        total[k] += factor * term[k]


@vector_kernel
def _beyond_bisector(points: Floats, cell: int, other: int, move: Floats, margin: float) -> float:
    """How far the moved point lies beyond the face, if it does. Duplicates share no face."""
    along, squared = 0.0, 0.0
    for k in range(len(move)):
        gap = points[other, k] - points[cell, k]
        along += gap * move[k]
        squared += gap * gap
    excess = along - squared / 2
    if squared == 0 or (excess < 0 and excess * excess > margin * margin * squared):
        return 0.0
    return float(excess / np.sqrt(squared) + margin)


@kernel
def _beyond_limit(points: Floats, box: Floats, cell: int, limit: int, move: Floats) -> float:
    column, side = divmod(limit, 2)
    return float((1 - 2 * side) * (points[cell, column] - box[column, side] + move[column]))


@kernel
def _most_broken(region: Region, cell: int, move: Floats, names: Ints) -> int:
    points, box, margin = region.points, region.box, region.margin
    found, worst = -1, margin / 100
    for name in names:
        if name < len(points):
            beyond = _beyond_bisector(points, cell, name, move, margin)
        else:
            beyond = _beyond_limit(points, box, cell, name - len(points), move)
        if beyond > worst:
            found, worst = name, beyond
    return found


@kernel
def _shortlist_more(region: Region, cell: int, move: Floats, shortlist: Ints, listed: int) -> int:
    points, box, margin = region.points, region.box, region.margin
    for stripe in range(_STRIPES):
        found, worst = -1, margin / 100
        for other in range(
            stripe * len(points) // _STRIPES, (stripe + 1) * len(points) // _STRIPES
        ):
            beyond = _beyond_bisector(points, cell, other, move, margin)
            if beyond > worst:
                found, worst = other, beyond
        if found >= 0:
            shortlist[listed] = found
            listed += 1
    for limit in range(box.size):
        if _beyond_limit(points, box, cell, limit, move) > margin / 100:
            shortlist[listed] = len(points) + limit
            listed += 1
    return listed


@kernel
def _write_face(region: Region, cell: int, name: int, normal: Floats) -> float:
    """Fill in the face's unit normal, and give its offset."""
    points, centre = region.points, region.centre
    normal[:] = 0.0
    if name >= len(points):
        column, side = divmod(name - len(points), 2)
        normal[column] = 1 - 2 * side
        return float(normal[column] * (region.box[column, side] - centre[column]))
    gap = points[name] - points[cell]
    length = np.sqrt(dot(gap, gap))
    add_scaled(normal, 1 / length, gap)
    return float(dot(normal, points[cell] - centre) + length / 2 - region.margin)


@kernel
def _enter(region: Region, faces: Faces, active: int, cell: int, name: int) -> tuple[int, bool]:
    """Activate a broken face. If it depends on the others, it takes the place of one."""
    normal = np.empty(faces.normals.shape[1])
    offset, multiplier = _write_face(region, cell, name, normal), 0.0
    while True:
        row = _forward(faces.factor, _products(faces.normals, active, normal))
        rest = 1 - dot(row, row)
        if rest > _DEPENDENT and active < len(normal):
            break
        step, leaving = _longest_step(faces.multipliers, -_backward(faces.factor, row), np.inf)
        if leaving < 0:
            return active, False
        multiplier += step
        active = _leave(faces, active, leaving)
    faces.names[active], faces.offsets[active], faces.multipliers[active] = name, offset, multiplier
    _copy(normal, faces.normals[active])
    _copy(row, faces.factor[active])
    faces.factor[active, active] = np.sqrt(rest)
    return active + 1, True


@kernel
def _settle(
    faces: Faces, active: int, aim: Floats, radius: float, best: Floats
) -> tuple[int, bool]:
    """Drop faces until the best point on the rest has no negative multiplier."""
    while True:
        foot = _forward(faces.factor, faces.offsets[:active])
        across = _forward(faces.factor, _products(faces.normals, active, aim))
        room = radius * radius - dot(foot, foot)
        if room <= 0:  # these faces meet outside the ball, and the dual rises without end
            ray = -_backward(faces.factor, foot)
            leaving = _longest_step(faces.multipliers, ray, np.inf)[1]
            if leaving < 0:
                _copy(ray, faces.multipliers)
                return active, False
        else:
            slide = aim.copy()
            _add_rows(slide, -_backward(faces.factor, across), faces.normals)
            shrink = min(1.0, np.sqrt(room / dot(slide, slide)))
            wanted = _backward(faces.factor, across - foot / shrink)
            change = wanted - faces.multipliers[:active]
            leaving = _longest_step(faces.multipliers, change, 1.0)[1]
            if leaving < 0:
                _copy(shrink * slide, best)
                # Through the residual, which also removes the rounding left in `slide`.
                residual = faces.offsets[:active] - _products(faces.normals, active, best)
                lift = _backward(faces.factor, _forward(faces.factor, residual))
                _add_rows(best, lift, faces.normals)
                return active, True
        active = _leave(faces, active, leaving)


@kernel
def _longest_step(multipliers: Floats, change: Floats, most: float) -> tuple[float, int]:
    """Move the multipliers until one reaches zero. Gives the step, and that one or -1."""
    step, leaving = most, -1
    for i in range(len(change)):
        if change[i] < 0 and multipliers[i] < -step * change[i]:
            step, leaving = -multipliers[i] / change[i], i
    if step < np.inf:
        for i in range(len(change)):
            multipliers[i] = max(0.0, multipliers[i] + step * change[i])
    return step, leaving


@kernel
def _leave(faces: Faces, active: int, leaving: int) -> int:
    factor = faces.factor
    for i in range(leaving, active - 1):
        faces.names[i], faces.offsets[i] = faces.names[i + 1], faces.offsets[i + 1]
        faces.multipliers[i] = faces.multipliers[i + 1]
        _copy(faces.normals[i + 1], faces.normals[i])
        _copy(factor[i + 1, : i + 2], factor[i])
    for i in range(leaving, active - 1):  # Givens rotations make the factor triangular again
        length = np.hypot(factor[i, i], factor[i, i + 1])
        cosine, sine = factor[i, i] / length, factor[i, i + 1] / length
        for row in range(i, active - 1):
            left, right = factor[row, i], factor[row, i + 1]
            factor[row, i] = cosine * left + sine * right
            factor[row, i + 1] = cosine * right - sine * left
    return active - 1


@kernel
def _copy(source: Floats, start_of: Floats) -> None:
    for k in range(len(source)):
        start_of[k] = source[k]


@vector_kernel
def _products(rows: Floats, count: int, vector: Floats) -> Floats:
    products = np.zeros(count)
    for i in range(count):
        for k in range(len(vector)):
            products[i] += rows[i, k] * vector[k]
    return products


@vector_kernel
def _add_rows(total: Floats, factors: Floats, rows: Floats) -> None:
    for i in range(len(factors)):
        for k in range(len(total)):
            total[k] += factors[i] * rows[i, k]


@vector_kernel
def _forward(factor: Floats, values: Floats) -> Floats:
    solved = np.empty(len(values))
    for i in range(len(values)):
        rest = values[i]
        for k in range(i):
            rest -= factor[i, k] * solved[k]
        solved[i] = rest / factor[i, i]
    return solved


@vector_kernel
def _backward(factor: Floats, values: Floats) -> Floats:
    solved = values.copy()
    for i in range(len(values) - 1, -1, -1):
        value = solved[i] = solved[i] / factor[i, i]
        for k in range(i):
            solved[k] -= factor[i, k] * value
    return solved
