"""Reaching a chosen cluster by way of other clusters, which cost nothing to cross."""

from dataclasses import replace
from functools import reduce
from itertools import pairwise
from operator import add

import numpy as np
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist

from ld50.core.arrays import Floats, Ints, thinned
from ld50.core.contract import Detector
from ld50.core.records import Records, Target
from ld50.families.dbscan.detector import DbscanModel
from ld50.families.dbscan.proof.join import empty_space_dose
from ld50.families.dbscan.view import View
from ld50.kernels.dbscan.geometry import Geometry
from ld50.kernels.dbscan.tree import nearest

_SAMPLED_ROWS = 2000
_LEAST_A_CLUSTER = 8


class Detours:
    def __init__(self, detector: Detector) -> None:
        self._model: DbscanModel = detector.clean
        self._clusters = self._model.clusters
        self._known: tuple[Geometry, Floats, Ints] | None = None

    def plan(self, view: View, reach: float) -> Records | None:
        """None if no other cluster is on the way."""
        problem, geometry = view.problem, view.geometry
        gaps, exits = self._closest_rows(geometry)
        costs = np.zeros((self._clusters + 1,) * 2)
        to_target = [self._nearest(geometry, view.surveyor.target, c)[1] for c in range(len(gaps))]
        dose = np.vectorize(lambda gap: empty_space_dose(gap, geometry.alpha) + 0.5, otypes=[float])
        costs[:, :-1] = dose(np.vstack([gaps, to_target]) / geometry.eps)
        previous = dijkstra(costs, indices=self._clusters, return_predecessors=True)[1]
        stops = [problem.cluster or 0]
        while previous[stops[0]] != self._clusters:
            stops.insert(0, int(previous[stops[0]]))
        if len(stops) == 1:
            return None
        starts = [problem]
        for here, there in pairwise(stops):
            place = exits[here, there]
            for cluster in (there, here, there, here):
                place = self._nearest(geometry, geometry.tree.points[place], cluster)[0]
            row = view.geometries.raw_rows(geometry, np.array([place]))[0]
            starts.append(
                replace(problem, goal=replace(problem.goal, target=Target(row, in_training=True)))
            )
        legs = []
        for start, stop in zip(starts, stops, strict=True):
            leg = View(view.geometries, geometry, self._model.destination(geometry, stop), start)
            if leg.gap > problem.threat.planned_budget:
                return None
            plans = leg.planner(reach).bridges(None, 1, problem.threat.planned_budget)
            legs.append(min((p for p in plans if p is not None), key=len, default=None))
        return None if any(leg is None for leg in legs) else reduce(add, legs)

    def _nearest(self, geometry: Geometry, point: Floats, cluster: int) -> tuple[int, float]:
        tree = geometry.tree
        wanted = self._model.goal_rows(cluster)[tree.order]
        places, gaps = nearest(tree, geometry.scale, point, wanted, 1, np.inf)
        return int(places[0]), float(gaps[0])

    def _closest_rows(self, geometry: Geometry) -> tuple[Floats, Ints]:
        """For each two clusters: about how far apart they are, and the first's row at the gap."""
        if self._known is None or self._known[0] is not geometry:
            fit, order = self._model.fit, geometry.tree.order
            labels = np.where(fit.core, fit.labels, -1)[order]
            each = max(_SAMPLED_ROWS // self._clusters, _LEAST_A_CLUSTER)
            members = (np.flatnonzero(labels == cluster) for cluster in range(self._clusters))
            samples = [thinned(places, each) for places in members]
            points = geometry.tree.points[np.concatenate(samples)] * geometry.scale
            starts = np.cumsum([0, *map(len, samples)])
            gaps, exits = [], []
            for sample, (first, last) in zip(samples, pairwise(starts), strict=True):
                apart = np.minimum.reduceat(cdist(points[first:last], points), starts[:-1], axis=1)
                gaps.append(apart.min(axis=0))
                exits.append(sample[apart.argmin(axis=0)])
            self._known = geometry, np.array(gaps), np.array(exits)
        return self._known[1:]
