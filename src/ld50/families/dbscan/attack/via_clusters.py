"""Reaching a chosen cluster by way of other clusters, which cost nothing to cross."""

from dataclasses import replace
from functools import reduce
from itertools import pairwise
from operator import add

import numpy as np
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist

from ld50.core.arrays import Floats, Ints, thinned
from ld50.core.goals import Join
from ld50.core.records import Records, Target
from ld50.families.dbscan.attack.planner import Planner
from ld50.families.dbscan.neighbourhood import TargetSpace
from ld50.families.dbscan.proof.shells import empty_space_dose
from ld50.kernels.dbscan.tree import nearest

_SAMPLED_ROWS, _LEAST_A_CLUSTER = 2000, 8


def plan_via_clusters(space: TargetSpace, reach: float) -> Records | None:
    """Plan a bridge from each cluster to the next. Return None if no other is on the way."""
    problem, geometry, model = space.problem, space.geometry, space.model
    gaps, exits = model.derived.get(("gaps", geometry), lambda: _cluster_gaps(space))
    stops = _cheapest_stops(space, gaps)
    if len(stops) == 1:
        return None
    starts = [problem.goal.target]
    for here, there in pairwise(stops):
        place = exits[here, there]
        for cluster in (there, here, there, here):  # close in on the narrowest gap
            place = _nearest_core(space, geometry.tree.points[place], cluster)[0]
        row = model.geometries.raw_rows(geometry, np.array([place]))[0]
        starts.append(Target(row, in_training=True))
    legs, budget = [], problem.threat.planned_budget
    for start, stop in zip(starts, stops, strict=True):
        leg = TargetSpace(replace(problem, goal=Join(start, stop)), geometry)
        plans = Planner(leg, reach).bridges(None, 1, budget) if leg.gap <= budget else ()
        if not (bridges := [plan for plan in plans if plan is not None]):
            return None
        legs.append(min(bridges, key=len))
    return reduce(add, legs)


def _cheapest_stops(space: TargetSpace, gaps: Floats) -> list[int]:
    """List the clusters on the cheapest way from the target, by the cost of empty space."""
    count = len(gaps)  # also the target's number in the graph
    to_target = [_nearest_core(space, space.target, cluster)[1] for cluster in range(count)]
    hops, costs = np.vstack([gaps, to_target]) / space.geometry.eps, np.zeros((count + 1,) * 2)
    costs[:, :-1] = np.vectorize(empty_space_dose, otypes=[float])(hops, space.min_samples) + 0.5
    previous = dijkstra(costs, indices=count, return_predecessors=True)[1]
    stops = [space.problem.cluster or 0]
    while previous[stops[0]] != count:
        stops.insert(0, int(previous[stops[0]]))
    return stops


def _nearest_core(space: TargetSpace, point: Floats, cluster: int) -> tuple[int, float]:
    tree = space.geometry.tree
    cores = space.model.goal_rows(cluster)[tree.order]
    places, gaps = nearest(tree, space.geometry.scale, point, cores, 1, np.inf)
    return int(places[0]), float(gaps[0])


def _cluster_gaps(space: TargetSpace) -> tuple[Floats, Ints]:
    """Estimate how far apart each two clusters are, and find the first's row at the gap."""
    fit, tree, count = space.model.fit, space.geometry.tree, space.model.clusters
    labels = np.where(fit.core, fit.labels, -1)[tree.order]
    each = max(_SAMPLED_ROWS // count, _LEAST_A_CLUSTER)
    samples = [thinned(np.flatnonzero(labels == cluster), each) for cluster in range(count)]
    points = tree.points[np.concatenate(samples)] * space.geometry.scale
    starts = np.cumsum([0, *map(len, samples)])
    gaps, exits = [], []
    for sample, (first, last) in zip(samples, pairwise(starts), strict=True):
        apart = np.minimum.reduceat(cdist(points[first:last], points), starts[:-1], axis=1)
        gaps.append(apart.min(axis=0))
        exits.append(sample[apart.argmin(axis=0)])
    return np.array(gaps), np.array(exits)
