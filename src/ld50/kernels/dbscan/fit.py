"""DBSCAN's labels for the clean data, exactly as scikit-learn gives them, in linear memory.

Distances that only rounding separates from eps are put to scikit-learn's own neighbour search.
Its verdict on a pair can depend on the other rows, and on which end asks. So it is the search of
the full fit, over all rows, and it is asked from the end from which DBSCAN asks.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.cluster import DBSCAN
from sklearn.neighbors import NearestNeighbors

from ld50.core.arrays import Floats, Ints, Mask
from ld50.kernels.dbscan import linking, sweeps
from ld50.kernels.dbscan.geometry import Geometry
from ld50.kernels.dbscan.sweeps import NONE
from ld50.kernels.dbscan.tiles import cut_tiles, new_scratch
from ld50.kernels.threads import in_parts

_BRUTE_BATCH, _TREE_BATCH = 256, 1024  # rows; the first as in scikit-learn's brute force


@dataclass(frozen=True, eq=False)
class CleanFit:
    """DBSCAN's verdict on each distinct row, in order of first appearance."""

    core: Mask
    labels: Ints


def fit_clean(geometry: Geometry, rows: Floats, distinct: tuple[Ints, Ints]) -> CleanFit:
    """Label the rows of a geometry. `distinct` is what `distinct_rows` gives for them."""
    fitter = _Fitter(geometry, rows, distinct)
    core, accompanied = fitter.find_cores()
    labels = fitter.label_borders(core, accompanied, fitter.label_cores(core))
    fit, order = CleanFit(np.empty_like(core), np.empty_like(labels)), geometry.tree.order
    fit.core[order], fit.labels[order] = core, labels
    return fit


class _Fitter:
    """The steps of a fit. Their arrays are in the tree's order."""

    def __init__(self, geometry: Geometry, rows: Floats, distinct: tuple[Ints, Ints]) -> None:
        self._geometry, self._tree, self._rows = geometry, geometry.tree, rows
        self._first, self._groups = distinct
        self._tiles, self._nodes = cut_tiles(geometry)
        self._count = len(self._tree.points)

    def find_cores(self) -> tuple[Mask, Mask]:
        """Mark the core points, and those that may have a neighbour besides their own copies."""
        weights, min_samples = self._tree.weights, self._geometry.min_samples
        sure, possible = np.zeros((2, self._count), np.int64)
        counts = sweeps.NeighbourWeights(
            min_samples, weights, self._lanes(weights > 1), sure, possible
        )
        self._sweep(sweeps.weigh_neighbours, counts)
        doubt = (sure < min_samples) & (possible >= min_samples)
        sure[doubt] = 0
        for here, _ in self._real_neighbours(doubt):
            np.add.at(sure, here, 1)
        return sure >= min_samples, possible > weights

    def label_cores(self, core: Mask) -> Ints:
        """Number the clusters by their first core row. Other points get NONE."""
        leader, doubt = np.arange(self._count), np.zeros(self._count, bool)
        cores = linking.CorePoints(self._lanes(core), self._least(np.where(core, leader, NONE)))
        clusters = linking.UnionFind(leader, np.zeros_like(leader), cores.first == NONE, doubt)
        linking.link_tight_nodes(self._tiles, cores, clusters)
        self._settle(doubt, linking.link_cores, cores, clusters)
        labels, first_rows = np.full(self._count, NONE), self._tree.order.copy()
        linking.flatten(leader, first_rows)
        roots = np.flatnonzero(core & (leader == np.arange(self._count)))
        labels[roots[np.argsort(first_rows[roots])]] = np.arange(len(roots))
        labels = labels[leader]
        if doubt.any():
            labels[core] = self._merged(labels, len(roots), doubt)[labels[core]]
        return labels

    def _merged(self, labels: Ints, count: int, doubt: Mask) -> Ints:
        """Renumber the clusters, once DBSCAN has followed the links that rounding decides."""
        batches = [np.arange(count) * (count + 1)]
        for here, there in self._real_neighbours(doubt):
            to_core = labels[there] != NONE
            batches.append(np.unique(labels[here[to_core]] * count + labels[there[to_core]]))
        ends = np.divmod(np.unique(np.concatenate(batches)), count)
        links = sparse.csr_array((np.ones(len(ends[0])), ends), shape=(count, count))
        return np.asarray(DBSCAN(eps=1, min_samples=1, metric="precomputed").fit_predict(links))

    def label_borders(self, core: Mask, accompanied: Mask, core_labels: Ints) -> Ints:
        """Label every point. One that is not core goes to the first cluster that reaches it."""
        labels, doubt = core_labels.copy(), np.zeros(self._count, bool)
        lanes = self._lanes(accompanied & ~core)
        borders = sweeps.Borders(lanes, self._least(labels), labels, doubt)
        self._settle(doubt, sweeps.label_borders, self._lanes(core), borders)
        for here, there in self._real_neighbours(doubt):
            np.minimum.at(labels, there[~core[there]], labels[here[~core[there]]])
        labels[labels == NONE] = -1
        return labels

    def _settle(self, doubt: Mask, sweep: Callable[..., None], *state: object) -> None:
        """Sweep, and leave only the doubts that matter once all that is sure is known."""
        self._sweep(sweep, *state)
        if doubt.any():
            doubt[:] = False
            self._sweep(sweep, *state)

    def _sweep(self, sweep: Callable[..., None], *state: object) -> None:
        tiles, nodes, work = self._tiles, self._nodes, self._tiles.points.size
        in_parts(lambda at: sweep(tiles, nodes[at], new_scratch(tiles), *state), len(nodes), work)

    def _lanes(self, marked: Mask) -> Ints:
        lanes = np.zeros(len(self._tiles.start), np.int64)
        sweeps.lanes_where(self._tiles, self._nodes, marked, lanes)
        return lanes

    def _least(self, values: Ints) -> Ints:
        least = np.full(len(self._tiles.start), NONE)
        sweeps.least_by_node(self._tiles, values, least)
        return least

    def _real_neighbours(self, marked: Mask) -> Iterator[tuple[Ints, Ints]]:
        """Yield batches of each marked point paired with the rows that scikit-learn finds near."""
        if not marked.any():
            return
        features, search, place_of = self._real_search
        rows = np.sort(self._first[self._tree.order[marked]])
        brute = self._geometry.algorithm == "brute"
        # The more often rows repeat, the more rows each query finds.
        tree_batch = max(16, _TREE_BATCH * self._count // len(place_of))
        size = min(_BRUTE_BATCH if brute else tree_batch, len(place_of))
        for start in range(0, len(rows), size):
            batch = rows[start : start + size]
            # BLAS rounds a small product differently, so a short batch is filled up.
            queries = features[np.resize(batch, size) if brute else batch]
            found = search.radius_neighbors(queries, return_distance=False)[: len(batch)]
            yield np.repeat(place_of[batch], list(map(len, found))), place_of[np.concatenate(found)]

    @cached_property
    def _real_search(self) -> tuple[Any, NearestNeighbors, Ints]:
        """The full fit's features and search; and each row's place in the tree."""
        dbscan, features = self._geometry.dbscan, self._geometry.features(self._rows)
        shared = {key: getattr(dbscan, key) for key in ("algorithm", "leaf_size", "metric", "p")}
        search = NearestNeighbors(radius=dbscan.eps, **shared)
        return features, search.fit(features), np.argsort(self._tree.order)[self._groups]
