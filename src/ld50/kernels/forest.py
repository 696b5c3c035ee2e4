"""An isolation forest that is drawn as scikit-learn's is, at a hundredth of its cost.

A tree is a complete binary heap: node i has the children 2i + 1 and 2i + 2. A leaf above the last
level sends every row to the left, so that all rows take the same number of steps.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ld50.core.arrays import Floats, Ints, Singles
from ld50.kernels.centroid import draw
from ld50.kernels.compiling import kernel

_FINE = 2**30
_CONSTANT = 1e-7
"""scikit-learn does not split a feature whose values lie closer than this."""


class Forest(NamedTuple):
    """For each tree and node: the split, and the path length of the rows that end there."""

    feature: NDArray[np.uint32]
    cut: Singles
    length: Singles
    depth: int


@kernel
def grow(
    clean: Floats,
    poison: Floats,
    ends: Ints,
    shift: Floats,
    scale: Floats,
    trees: int,
    samples: int,
    seed: int,
) -> Forest:
    """Grow trees on samples of the shuffled clean rows and the runs of poison that end at `ends`.

    Each draw depends on its place alone, so that with one seed similar poison gives similar trees.
    """
    depth = int(np.ceil(np.log2(max(samples, 2))))
    shape = trees, 2 ** (depth + 1) - 1
    cuts = np.full(shape, np.inf, np.float32)
    forest = Forest(np.zeros(shape, np.uint32), cuts, np.zeros(shape, np.float32), depth)
    sample, inverse = np.empty((samples, clean.shape[1]), np.float32), 1 / scale
    for tree in range(trees):
        key = draw(seed, tree, 2**62)
        added, start = ends[-1] if len(ends) else 0, draw(key, 0, len(clean))
        waiting = added
        for slot in range(samples):
            chance = waiting / (len(clean) + added - slot)
            if draw(key, 1 + 2 * slot, _FINE) < chance * _FINE:
                record = draw(key, 2 + 2 * slot, _FINE) * added // _FINE
                row, waiting = poison[np.searchsorted(ends, record, side="right")], waiting - 1
            else:
                row = clean[(start + slot) % len(clean)]
            for column in range(len(row)):
                sample[slot, column] = (row[column] - shift[column]) * inverse[column]
        _split_all(forest, tree, sample, key + 1)
    return forest


@kernel
def _split_all(forest: Forest, tree: int, sample: Singles, key: int) -> None:
    """Split each node at a random value of a random feature that varies in it."""
    order, spare, width = np.arange(len(sample)), np.empty(len(sample), np.int64), sample.shape[1]
    nodes = forest.cut.shape[1]
    first, last, level = np.zeros(nodes, np.int64), np.zeros(nodes, np.int64), np.zeros(nodes)
    last[0], features = len(sample), np.arange(width)
    for node in range(nodes):
        start, end = first[node], last[node]
        if end == start:
            continue
        is_inner, middle = 2 * node + 1 < nodes, end
        for turn in range(width if is_inner and end - start > 1 else 0):
            other = turn + draw(key, node * (width + 1) + turn, width - turn)
            features[turn], features[other] = features[other], features[turn]
            feature = features[turn]
            low = high = sample[order[start], feature]
            for place in range(start + 1, end):
                value = sample[order[place], feature]
                low, high = min(low, value), max(high, value)
            if high > low + _CONSTANT:
                share = draw(key, node * (width + 1) + width, _FINE) / _FINE
                cut = np.float32(low + share * (np.float64(high) - low))
                cut = cut if cut < high else low
                forest.feature[tree, node], forest.cut[tree, node] = feature, cut
                middle, right = start, 0
                for place in range(start, end):
                    row = order[middle] = spare[right] = order[place]
                    goes_left = sample[row, feature] <= cut
                    middle, right = middle + goes_left, right + 1 - goes_left
                for place in range(right):
                    order[middle + place] = spare[place]
                break
        if is_inner:
            left = 2 * node + 1
            first[left], last[left], first[left + 1], last[left + 1] = start, middle, middle, end
            level[left] = level[left + 1] = level[node] + (middle < end)
        else:
            forest.length[tree, node] = level[node] + mean_path(end - start)


@kernel
def mean_path(rows: int) -> float:
    """Give the mean depth at which so many rows would be isolated."""
    if rows <= 2:
        return rows - 1.0
    return float(2 * (np.log(rows - 1) + np.euler_gamma) - 2 * (rows - 1) / rows)


@kernel
def path_lengths(forest: Forest, rows: Singles) -> Floats:
    """Give each row's path length, as a mean over the trees."""
    total, nodes, one = np.zeros(len(rows)), np.empty(len(rows), np.uint32), np.uint32(1)
    for tree in range(len(forest.cut)):
        feature, cut = forest.feature[tree], forest.cut[tree]
        nodes[:] = 0
        for _ in range(forest.depth):  # level by level, so that no step waits for the last
            for row in range(len(rows)):
                node = nodes[row]
                nodes[row] = node + node + one + np.uint32(rows[row, feature[node]] > cut[node])
        for row in range(len(rows)):
            total[row] += forest.length[tree, nodes[row]]
    for row in range(len(rows)):
        total[row] /= len(forest.cut)
    return total
