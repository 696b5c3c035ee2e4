"""Test statistics for clumps, decoys and drift, on any subset of the trusted and new rows pooled.

The tables here do not know which rows are the batch's. So if the batch is a random part of the
pool, its scores are distributed exactly as those of a subset drawn at random.
"""

from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.spatial import KDTree
from sklearn.neighbors import NearestNeighbors

from ld50.core.arrays import MOST_TREE_FEATURES, Floats, Ints, Mask
from ld50.estimators.shared_neighbours import without_self
from ld50.kernels.centroid import draw
from ld50.kernels.compiling import kernel
from ld50.kernels.threads import thread_count

CLUMPS, DECOYS, DRIFT = range(3)
NEIGHBOURS = 24
SEGMENTS = 8
"""Drift is looked for in every run of these parts of the batch."""
_ODD_COUNTS = (3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)
_LONELINESS = 8
"""A row is odd if its neighbour of this rank is far."""


class ScoreTables(NamedTuple):
    """What is worked out once about the pooled rows, so that a subset is quick to score."""

    neighbours: Ints
    run_scores: Floats
    """For a row whose nearest 0, 1, 2... neighbours are in the subset with it, and the next not."""
    odd_class: Ints
    """The first of `_ODD_COUNTS` such that the row is among so many oddest."""
    odd_scores: Floats
    """For each of those classes, and each number of its rows in the subset."""
    pulls: Floats
    """Each row's offset from the middle, clipped so that no few rows make a drift."""


def tables_of(points: Floats, size: int, least_clump: int, rng: np.random.Generator) -> ScoreTables:
    """Work out the tables for subsets of `size` rows."""
    # Among equal rows the search prefers early ones, and the order must not tell the batch.
    order = rng.permutation(len(points))
    gaps, places = _nearest(points[order])
    back = np.argsort(order)
    gaps, places = gaps[back], places[back]
    oddness = gaps[:, min(_LONELINESS, gaps.shape[1]) - 1]
    counts = np.array([count for count in _ODD_COUNTS if 4 * count <= len(points)])
    tails = stats.hypergeom.logsf(np.arange(counts[-1] + 1) - 1, len(points), counts[:, None], size)
    offsets = points - np.median(points, axis=0)
    lengths = np.linalg.norm(offsets, axis=1, keepdims=True)
    radius = np.quantile(lengths, 0.98) or 1.0
    pulls = offsets * radius / np.maximum(lengths, radius)
    return ScoreTables(
        neighbours=order[places],
        run_scores=_run_scores(gaps, size / len(points), least_clump),
        odd_class=np.searchsorted(counts, stats.rankdata(-oddness[order], "ordinal")[back]),
        odd_scores=-np.maximum(tails, -1e3),
        pulls=pulls - pulls.mean(axis=0),
    )


def _nearest(points: Floats) -> tuple[Floats, Ints]:
    """Give the distances to each row's nearest neighbours, and their positions."""
    count = min(NEIGHBOURS, len(points) - 1)
    if points.shape[1] > MOST_TREE_FEATURES:
        gaps, places = NearestNeighbors(n_neighbors=count).fit(points).kneighbors()
        return gaps, places
    tree = KDTree(points, leafsize=48, balanced_tree=False)
    # In the tree's own order, each search finds the last one's leaves in the cache.
    found = tree.query(points[tree.indices], count + 1, workers=thread_count())
    return without_self(*(part[np.argsort(tree.indices)] for part in found))


def _run_scores(gaps: Floats, share: float, least_clump: int) -> Floats:
    """Score each row with its nearest neighbours as a clump: high if many, isolated and tight."""
    rows, width = gaps.shape
    unit = np.median(gaps[gaps > 0]) / 2 if gaps.any() else 1.0
    inner, outer = np.c_[np.zeros(rows), gaps], np.c_[gaps, gaps[:, -1]]
    thinness = np.log(rows / stats.rankdata(-outer, "max", axis=0))
    # The nearest outsider of a run that fills the list is unknown, so it counts as tight.
    tightness = np.log((outer + unit) / (inner + unit))
    tightness[:, -1] = 1.0
    members = np.arange(1, width + 2)
    scores = members * -np.log(share) + thinness + np.minimum(members - 1, 4) * tightness
    return np.where(members >= min(least_clump, width + 1), scores, 0.0)


@kernel
def run_length(tables: ScoreTables, row: int, inside: Mask) -> int:
    """Count the row's neighbours, nearest first, up to the first that is not `inside`."""
    run = 0
    while run < tables.neighbours.shape[1] and inside[tables.neighbours[row, run]]:
        run += 1
    return run


@kernel
def scores_of(tables: ScoreTables, subset: Ints, inside: Mask) -> Floats:
    """Give the subset's three scores. `inside` is scratch space: all False, and left so."""
    scores, odd = np.zeros(3), np.zeros(len(tables.odd_scores) + 1, np.int64)
    inside[subset] = True
    for row in subset:
        run = run_length(tables, row, inside)
        scores[CLUMPS] = max(scores[CLUMPS], tables.run_scores[row, run])
        odd[tables.odd_class[row]] += 1
    inside[subset] = False
    for odd_class, count in enumerate(np.cumsum(odd[:-1])):
        scores[DECOYS] = max(scores[DECOYS], tables.odd_scores[odd_class, count])
    scores[DRIFT] = steepest_drift(tables.pulls, subset)[0]
    return scores


@kernel
def steepest_drift(pulls: Floats, subset: Ints) -> tuple[float, int, int]:
    """Find the run of rows whose mean is furthest out for its length: its score, start and end."""
    sums = np.zeros((SEGMENTS + 1, pulls.shape[1]))
    ends = np.arange(SEGMENTS + 1) * len(subset) // SEGMENTS
    for segment in range(SEGMENTS):
        sums[segment + 1] = sums[segment]
        for row in subset[ends[segment] : ends[segment + 1]]:
            for k in range(pulls.shape[1]):
                sums[segment + 1, k] += pulls[row, k]
    best = 0.0, 0, 0
    for last in range(1, SEGMENTS + 1):
        for first in range(last):
            squared, length = 0.0, ends[last] - ends[first]
            for k in range(pulls.shape[1]):
                squared += (sums[last, k] - sums[first, k]) ** 2
            if length and squared / length > best[0] ** 2:
                best = np.sqrt(squared / length), ends[first], ends[last]
    return best


@kernel
def shuffled_scores(tables: ScoreTables, size: int, rounds: int, key: int) -> Floats:
    """Score `rounds` random subsets of `size` rows."""
    order, inside = np.arange(len(tables.pulls)), np.zeros(len(tables.pulls), np.bool_)
    scores = np.empty((rounds, 3))
    for turn in range(rounds):
        for place in range(size):
            other = place + draw(key, turn * size + place, len(order) - place)
            order[place], order[other] = order[other], order[place]
        scores[turn] = scores_of(tables, order[:size], inside)
    return scores
