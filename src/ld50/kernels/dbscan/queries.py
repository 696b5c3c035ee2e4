"""DBSCAN's question about single points, among the clean points and some added ones."""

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


class Crowd(NamedTuple):
    """The clean points, then the added ones, numbered in one sequence."""

    clean: Tree
    added: Tree
    scale: Floats
    alpha: int


def plain_crowd(rows: Floats, alpha: int) -> Crowd:
    """Unscaled, and with none added."""
    first, groups = distinct_rows(rows)
    scale = np.ones(rows.shape[1])
    tree = build_tree(rows[first], np.bincount(groups), scale)
    return Crowd(tree, build_tree(tree.points[:0], tree.weights[:0], scale), scale, alpha)


@vector_kernel
def point_of(crowd: Crowd, member: int) -> Floats:
    split = len(crowd.clean.points)
    point: Floats = (
        crowd.clean.points[member] if member < split else crowd.added.points[member - split]
    )
    return point


@vector_kernel
def room_for_members(crowd: Crowd) -> Ints:
    return np.empty(len(crowd.clean.points) + len(crowd.added.points), np.int64)


@inner_kernel
def ball(crowd: Crowd, query: Floats, radius: float, enough: int, found: Ints) -> tuple[int, int]:
    """As `gather`, over both trees. The added points go first: they are few and heavy."""
    count, weight = gather(crowd.added, crowd.scale, query, radius, enough, found)
    for hit in range(count):
        found[hit] += len(crowd.clean.points)
    if weight < enough:
        more = gather(crowd.clean, crowd.scale, query, radius, enough - weight, found[count:])
        count, weight = count + more[0], weight + more[1]
    return count, weight


def noise(crowd: Crowd, queries: Floats, radii: Floats) -> Mask:
    """Which queries are not core and have no core point within their radius."""
    is_noise = np.empty(len(queries), bool)
    size = len(crowd.clean.points) + len(crowd.added.points) if len(queries) > _MANY_QUERIES else 0
    thin_within = np.zeros(size)

    def ask(part: slice) -> None:
        _mark_noise(crowd, queries[part], radii[part], thin_within, is_noise[part])

    in_parts(ask, len(queries), _COST_OF_A_QUERY * len(queries))
    return is_noise


@vector_kernel
def _mark_noise(
    crowd: Crowd, queries: Floats, radii: Floats, thin_within: Floats, is_noise: Mask
) -> None:
    """`thin_within` keeps, if it has room, a radius at which a point is known not to be core."""
    found, scratch = room_for_members(crowd), room_for_members(crowd)
    for place, radius in enumerate(radii):
        count, weight = ball(crowd, queries[place], radius, crowd.alpha, found)
        for member in found[:count]:
            if weight >= crowd.alpha:
                break
            if len(thin_within) and 0 < radius <= thin_within[member]:
                continue
            weight = ball(crowd, point_of(crowd, member), radius, crowd.alpha, scratch)[1]
            if len(thin_within) and weight < crowd.alpha:
                thin_within[member] = radius
        is_noise[place] = weight < crowd.alpha
