"""DBSCAN's labels for the clean data, exactly as scikit-learn gives them, in linear memory.

Distances that only rounding separates from eps are put to scikit-learn's own neighbour search.
Its brute force can round a pair differently in each direction and at each place in the matrix.
Small data with such a doubt therefore gets the real fit. In large data, a doubtful link counts if
either end that is asked finds it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.base import clone
from sklearn.neighbors import NearestNeighbors

from ld50.core.arrays import Ints, Mask
from ld50.core.threads import in_parts
from ld50.families.dbscan import linking, sweeps
from ld50.families.dbscan.geometry import Geometries
from ld50.families.dbscan.sweeps import NONE
from ld50.families.dbscan.tiles import cut_tiles, new_scratch
from ld50.families.dbscan.tree import EVERYTHING, rows_within

_FEW_DOUBTS = 0.01  # up to this share of the points, only their surroundings are searched
_DOUBTS_AT_ONCE = 256
_SMALL_DATA = 5000  # scikit-learn's neighbour lists take at most 200 MB


@dataclass(frozen=True, eq=False)
class CleanFit:
    """For each distinct row, in order of first appearance."""

    core: Mask
    labels: Ints


def fit_clean(geometries: Geometries) -> CleanFit:
    fitter = _Fitter(geometries)
    core, accompanied = fitter.find_cores()
    labels = fitter.label_borders(core, accompanied, fitter.label_cores(core))
    brute = geometries.clean.algorithm == "brute"
    if fitter.had_doubts and brute and len(geometries.training) <= _SMALL_DATA:
        return _real_fit(geometries)
    fit, order = CleanFit(np.empty_like(core), np.empty_like(labels)), geometries.clean.tree.order
    fit.core[order], fit.labels[order] = core, labels
    return fit


def _real_fit(geometries: Geometries) -> CleanFit:
    geometry, first = geometries.clean, geometries.first
    fitted = clone(geometry.dbscan).fit(geometry.features(geometries.training.rows))
    return CleanFit(np.isin(first, fitted.core_sample_indices_), fitted.labels_[first])


class _Fitter:
    """The steps of a fit. Their arrays are in the tree's order."""

    def __init__(self, geometries: Geometries) -> None:
        self._geometries, self._tree = geometries, geometries.clean.tree
        self._tiles, self._nodes = cut_tiles(geometries.clean)
        self._count, self.had_doubts = len(self._tree.points), False

    def find_cores(self) -> tuple[Mask, Mask]:
        """The core points, and those that may have a neighbour other than their own copies."""
        weights, alpha = self._tree.weights, self._geometries.clean.alpha
        sure, possible = np.zeros((2, self._count), np.int64)
        tally = sweeps.Tally(alpha, weights, self._lanes(weights > 1), sure, possible)
        self._sweep(sweeps.weigh_neighbours, tally)
        doubt = (sure < alpha) & (possible >= alpha)
        sure[doubt] = 0
        for here, there in self._real_neighbours(doubt):
            np.add.at(sure, here, weights[there])
        return sure >= alpha, possible > weights

    def label_cores(self, core: Mask) -> Ints:
        """Clusters numbered by their first core row; NONE for the other points."""
        leader, doubt = np.arange(self._count), np.zeros(self._count, bool)
        cores = linking.Cores(self._lanes(core), self._least(np.where(core, leader, NONE)))
        forest = linking.Forest(leader, np.zeros_like(leader), cores.first == NONE, doubt)
        self._sweep(linking.link_cores, cores, forest)
        if doubt.any():
            # With all sure links made, only doubts between clusters come up, whatever the threads.
            doubt[:] = False
            self._sweep(linking.link_cores, cores, forest)
        for here, there in self._real_neighbours(doubt):
            linking.join_pairs(leader, here[core[there]], there[core[there]])
        labels, first_rows = np.full(self._count, NONE), self._tree.order.copy()
        linking.flatten(leader, first_rows)
        roots = np.flatnonzero(core & (leader == np.arange(self._count)))
        labels[roots[np.argsort(first_rows[roots])]] = np.arange(len(roots))
        return labels[leader]

    def label_borders(self, core: Mask, accompanied: Mask, core_labels: Ints) -> Ints:
        """Every point's label. One that is not core goes to the first cluster that reaches it."""
        labels, possible = core_labels.copy(), core_labels.copy()
        borders = sweeps.Borders(
            self._lanes(accompanied & ~core), self._least(core_labels), labels, possible
        )
        self._sweep(sweeps.label_borders, self._lanes(core), borders)
        for here, there in self._real_neighbours(possible < labels):
            np.minimum.at(labels, here, core_labels[there])
        labels[labels == NONE] = -1
        return labels

    def _sweep(self, sweep: Callable[..., None], *state: object) -> None:
        tiles, nodes = self._tiles, self._nodes
        in_parts(
            lambda part: sweep(tiles, nodes[part], new_scratch(tiles), *state),
            len(nodes),
            tiles.points.size,
        )

    def _lanes(self, marked: Mask) -> Ints:
        lanes = np.zeros(len(self._tiles.start), np.int64)
        sweeps.lanes_where(self._tiles, self._nodes, marked, lanes)
        return lanes

    def _least(self, values: Ints) -> Ints:
        least = np.full(len(self._tiles.start), NONE)
        sweeps.least_by_node(self._tiles, values, least)
        return least

    def _real_neighbours(self, marked: Mask) -> Iterator[tuple[Ints, Ints]]:
        """In batches, each marked point paired with those that scikit-learn finds within eps."""
        geometry, places = self._geometries.clean, np.flatnonzero(marked)
        if not len(places):
            return
        near, self.had_doubts = np.arange(self._count), True
        if len(places) <= _FEW_DOUBTS * self._count:
            points = self._tree.points[places]
            outer = geometry.radii(points)[1]
            near = np.unique(rows_within(self._tree, geometry.scale, points, outer, EVERYTHING))
        features = geometry.features(self._geometries.raw_rows(geometry, near))
        search = NearestNeighbors(radius=geometry.dbscan.eps, algorithm=geometry.algorithm)
        search.fit(features)
        for batch in np.array_split(places, 1 + len(places) // _DOUBTS_AT_ONCE):
            queries = features[np.searchsorted(near, batch)]
            here, there = search.radius_neighbors_graph(queries).nonzero()
            yield batch[here], near[there]
