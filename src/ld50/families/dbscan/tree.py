"""A kd-tree over weighted points, whose axes can be rescaled without rebuilding it.

Every query takes `scale`, one factor an axis, so a refitted scaler costs a vector, not a tree.
"""

from typing import Any, NamedTuple

import numpy as np

from ld50.core.arrays import Floats, Ints, Mask, inner_kernel, vector_kernel
from ld50.families.dbscan.loops import copy_into

EVERYTHING: Any = np.int64(2**62)  # a plain int would make Numba compile its callers again
LEAF_SIZE = 24
_SAMPLE = 48
_DEEPEST_UNEVEN = 90
_STACK = 160


class Tree(NamedTuple):
    """Node n holds `points[start[n]:stop[n]]`; its children are `child[n]` and the next, or 0."""

    points: Floats
    weights: Ints
    order: Ints
    """Where each point was in the input."""
    start: Ints
    stop: Ints
    child: Ints
    parent: Ints
    low: Floats
    high: Floats


def build_tree(points: Floats, weights: Ints, scale: Floats) -> Tree:
    order = np.arange(len(points))
    # Room for the worst case. The pages that stay untouched cost nothing.
    nodes = np.zeros((5, 2 * len(points) + 1), np.int64)
    count = _partition(np.ascontiguousarray(points), scale, order, nodes, np.empty((2, len(scale))))
    start, stop, child, parent = nodes[:4, :count].copy()
    points = np.ascontiguousarray(points[order])
    low, high = np.full((count, len(scale)), np.inf), np.full((count, len(scale)), -np.inf)
    tree = Tree(points, weights[order], order, start, stop, child, parent, low, high)
    _fit_boxes(tree)
    return tree


@vector_kernel
def _partition(points: Floats, scale: Floats, order: Ints, nodes: Ints, box: Floats) -> int:
    """Reorder `order` and fill in `nodes`, depth first. Returns how many there are."""
    start, stop, child, parent, depth = nodes[0], nodes[1], nodes[2], nodes[3], nodes[4]
    stop[0], parent[0], count, node = len(points), -1, 1, 0
    while node >= 0:
        first, last = start[node], stop[node]
        if last - first <= LEAF_SIZE:
            while node and node == child[parent[node]] + 1:
                node = parent[node]
            node = node + 1 if node else -1
            continue
        middle = first + _split(points, scale, order[first:last], box[0], box[1])
        if not first < middle < last or depth[node] >= _DEEPEST_UNEVEN:
            middle = (first + last) // 2
        start[count], stop[count], start[count + 1], stop[count + 1] = first, middle, middle, last
        parent[count] = parent[count + 1] = node
        depth[count] = depth[count + 1] = depth[node] + 1
        child[node], node, count = count, count, count + 2
    return count


@inner_kernel
def _split(points: Floats, scale: Floats, members: Ints, low: Floats, high: Floats) -> int:
    """Reorder `members` about the middle of a sample's widest axis. Returns the lower count."""
    copy_into(low, points[members[0]])
    copy_into(high, low)
    for place in range(0, len(members), max(1, len(members) // _SAMPLE)):
        _widen(low, high, points[members[place]])
    axis, widest = 0, 0.0
    for other in range(len(scale)):
        if (high[other] - low[other]) * scale[other] > widest:
            axis, widest = other, (high[other] - low[other]) * scale[other]
    middle, lower = (low[axis] + high[axis]) / 2, 0
    for place in range(len(members)):
        member = members[place]
        members[place], members[lower] = members[lower], member
        lower += points[member, axis] <= middle
    return lower


@inner_kernel
def _widen(low: Floats, high: Floats, point: Floats) -> None:
    for axis in range(len(point)):
        low[axis] = min(low[axis], point[axis])
        high[axis] = max(high[axis], point[axis])


@vector_kernel
def _fit_boxes(tree: Tree) -> None:
    low, high, child = tree.low, tree.high, tree.child
    for node in range(len(child) - 1, -1, -1):
        if child[node]:
            for side in range(child[node], child[node] + 2):
                _widen(low[node], high[node], low[side])
                _widen(low[node], high[node], high[side])
        else:
            for place in range(tree.start[node], tree.stop[node]):
                _widen(low[node], high[node], tree.points[place])


@inner_kernel
def squared_gap(points: Floats, place: int, query: Floats, scale: Floats) -> float:
    total = 0.0
    for axis in range(len(query)):
        gap = (points[place, axis] - query[axis]) * scale[axis]
        total += gap * gap
    return total


@inner_kernel
def _squared_box_gap(low: Floats, high: Floats, node: int, query: Floats, scale: Floats) -> float:
    total = 0.0
    for axis in range(len(query)):
        below, above = low[node, axis] - query[axis], query[axis] - high[node, axis]
        gap = ((below if below > 0 else 0.0) + (above if above > 0 else 0.0)) * scale[axis]
        total += gap * gap
    return total


@vector_kernel
def gather(
    tree: Tree, scale: Floats, query: Floats, radius: float, enough: int, found: Ints
) -> tuple[int, int]:
    """Write points within `radius` to `found` until they weigh `enough`. Returns count, weight."""
    points, low, high, child = tree.points, tree.low, tree.high, tree.child
    limit, count, weight = radius * radius, 0, 0
    stack, size = np.empty(_STACK, np.int64), int(radius >= 0)
    stack[0] = 0
    while size:
        size -= 1
        node = stack[size]
        if child[node]:
            near, far = child[node], child[node] + 1
            to_near = _squared_box_gap(low, high, near, query, scale)
            to_far = _squared_box_gap(low, high, far, query, scale)
            if to_far < to_near:
                near, far, to_near, to_far = far, near, to_far, to_near
            stack[size] = far
            size += to_far <= limit
            stack[size] = near
            size += to_near <= limit
            continue
        for place in range(tree.start[node], tree.stop[node]):
            if squared_gap(points, place, query, scale) <= limit:
                found[count] = place
                count += 1
                weight += tree.weights[place]
                if weight >= enough:
                    return count, weight
    return count, weight


@vector_kernel
def weights_within(tree: Tree, scale: Floats, queries: Floats, radii: Floats, enough: int) -> Ints:
    """The weight in each query's ball, counted only until it reaches `enough`."""
    found, weights = np.empty(len(tree.points), np.int64), np.empty(len(queries), np.int64)
    for place in range(len(queries)):
        weights[place] = gather(tree, scale, queries[place], radii[place], enough, found)[1]
    return weights


@vector_kernel
def rows_within(tree: Tree, scale: Floats, queries: Floats, radii: Floats, enough: int) -> Ints:
    """Points of each query's ball that weigh `enough`, or else all of it; with repeats."""
    found, rows = np.empty(len(tree.points), np.int64), [0 for _ in range(0)]
    for place in range(len(queries)):
        for hit in range(gather(tree, scale, queries[place], radii[place], enough, found)[0]):
            rows.append(found[hit])
    return np.array(rows)


@vector_kernel
def nearest(
    tree: Tree, scale: Floats, query: Floats, wanted: Mask, count: int, radius: float
) -> tuple[Ints, Floats]:
    """Up to `count` of the `wanted` points within `radius`, and their distances, in no order."""
    points, low, high, child = tree.points, tree.low, tree.high, tree.child
    # A max-heap of the best so far, padded with the radius.
    heap, rows = np.full(count, radius * radius), np.full(count, -1)
    stack, gaps, size = np.empty(_STACK, np.int64), np.empty(_STACK), 1
    stack[0], gaps[0] = 0, 0.0
    while size:
        size -= 1
        node = stack[size]
        if gaps[size] >= heap[0]:
            continue
        if child[node]:
            to_first = _squared_box_gap(low, high, child[node], query, scale)
            to_second = _squared_box_gap(low, high, child[node] + 1, query, scale)
            swap = to_second < to_first
            stack[size], gaps[size] = child[node] + 1 - swap, max(to_first, to_second)
            stack[size + 1], gaps[size + 1] = child[node] + swap, min(to_first, to_second)
            size += 2
            continue
        for place in range(tree.start[node], tree.stop[node]):
            if wanted[place]:
                gap = squared_gap(points, place, query, scale)
                if gap < heap[0]:
                    _replace_worst(heap, rows, gap, place)
    kept = 0
    for slot in range(count):
        if rows[slot] >= 0:
            rows[kept], heap[kept] = rows[slot], np.sqrt(heap[slot])
            kept += 1
    return rows[:kept], heap[:kept]


@inner_kernel
def _replace_worst(heap: Floats, rows: Ints, gap: float, row: int) -> None:
    slot = 0
    while 2 * slot + 1 < len(heap):
        below = 2 * slot + 1
        below += below + 1 < len(heap) and heap[below + 1] > heap[below]
        if heap[below] <= gap:
            break
        heap[slot], rows[slot], slot = heap[below], rows[below], below
    heap[slot], rows[slot] = gap, row


class Claims(NamedTuple):
    """What a flood has taken out of a tree, so that no point is visited twice."""

    taken: Mask
    per_node: Ints


@vector_kernel
def no_claims(tree: Tree) -> Claims:
    return Claims(np.zeros(len(tree.points), np.bool_), np.zeros(len(tree.start), np.int64))


@vector_kernel
def claim(
    tree: Tree,
    scale: Floats,
    query: Floats,
    inner: float,
    outer: float,
    claims: Claims,
    found: Ints,
) -> tuple[int, bool]:
    """Take the free points within `inner`, into `found`.

    Returns their count, and whether a free point lies between `inner` and `outer`.
    """
    points, low, high, child = tree.points, tree.low, tree.high, tree.child
    taken, per_node = claims
    sure, limit = inner * abs(inner), outer * outer
    count, doubt = 0, False
    stack, size = np.empty(_STACK, np.int64), 1
    stack[0] = 0
    while size:
        size -= 1
        node = stack[size]
        first, last = tree.start[node], tree.stop[node]
        if (
            per_node[node] == last - first
            or _squared_box_gap(low, high, node, query, scale) > limit
        ):
            continue
        if child[node]:
            stack[size], stack[size + 1] = child[node], child[node] + 1
            size += 2
            continue
        before = count
        for place in range(first, last):
            if not taken[place]:
                gap = squared_gap(points, place, query, scale)
                if gap <= sure:
                    taken[place], found[count] = True, place
                    count += 1
                else:
                    doubt |= gap <= limit
        while count > before and node >= 0:
            per_node[node] += count - before
            node = tree.parent[node]
    return count, doubt
