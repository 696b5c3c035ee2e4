"""Asking whether single points are noise, among the clean points and some added ones."""

from typing import NamedTuple

import numpy as np

from ld50.core.arrays import Floats, Ints, Mask
from ld50.core.distinct import distinct_rows
from ld50.kernels.compiling import inner_kernel, vector_kernel
from ld50.kernels.dbscan.tree import Tree, build_tree, gather
from ld50.kernels.threads import in_parts

_MANY_QUERIES = 16
_COST_OF_A_QUERY = 200
"""In numbers, as `in_parts` counts work."""


class PointSet(NamedTuple):
    """The clean points, then the added ones, numbered in one sequence."""

    clean: Tree
    added: Tree
    scale: Floats
    min_samples: int


def plain_point_set(rows: Floats, min_samples: int) -> PointSet:
    """Index these rows, unscaled and with none added."""
    first, groups = distinct_rows(rows)
    scale = np.ones(rows.shape[1])
    tree = build_tree(rows[first], np.bincount(groups), scale)
    return PointSet(tree, build_tree(tree.points[:0], tree.weights[:0], scale), scale, min_samples)


@vector_kernel
def point_of(points: PointSet, member: int) -> Floats:
    """Return a member's coordinates."""
    clean, added = points.clean.points, points.added.points
    point: Floats = clean[member] if member < len(clean) else added[member - len(clean)]
    return point


@vector_kernel
def room_for_members(points: PointSet) -> Ints:
    """Allocate a list that can hold every member."""
    return np.empty(len(points.clean.points) + len(points.added.points), np.int64)


@inner_kernel
def ball(
    points: PointSet, query: Floats, radius: float, enough: int, found: Ints
) -> tuple[int, int]:
    """Run `gather` over both trees. The added points go first: they are few and heavy."""
    count, weight = gather(points.added, points.scale, query, radius, enough, found)
    for hit in range(count):
        found[hit] += len(points.clean.points)
    if weight < enough:
        more = gather(points.clean, points.scale, query, radius, enough - weight, found[count:])
        count, weight = count + more[0], weight + more[1]
    return count, weight


def noise(points: PointSet, queries: Floats, radii: Floats) -> Mask:
    """Say which queries are not core and have no core point within their radius."""
    is_noise = np.empty(len(queries), bool)
    size = len(points.clean.points) + len(points.added.points)
    thin_within = np.zeros(size if len(queries) > _MANY_QUERIES else 0)

    def ask(part: slice) -> None:
        _mark_noise(points, queries[part], radii[part], thin_within, is_noise[part])

    in_parts(ask, len(queries), _COST_OF_A_QUERY * len(queries))
    return is_noise


@vector_kernel
def _mark_noise(
    points: PointSet, queries: Floats, radii: Floats, thin_within: Floats, is_noise: Mask
) -> None:
    """Fill in `is_noise`. A nonempty `thin_within` keeps radii at which points are not core."""
    found, scratch = room_for_members(points), room_for_members(points)
    for place, radius in enumerate(radii):
        count, weight = ball(points, queries[place], radius, points.min_samples, found)
        for member in found[:count]:
            if weight >= points.min_samples:
                break
            if len(thin_within) and 0 < radius <= thin_within[member]:
                continue
            weight = ball(points, point_of(points, member), radius, points.min_samples, scratch)[1]
            if len(thin_within) and weight < points.min_samples:
                thin_within[member] = radius
        is_noise[place] = weight < points.min_samples
