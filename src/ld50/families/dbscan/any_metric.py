"""DBSCAN with any metric: an adapter that refits it, and attacks that need only distances."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.cluster import DBSCAN
from sklearn.metrics import pairwise_distances

from ld50.core.arrays import Floats, Mask
from ld50.core.contract import Attack, Model
from ld50.core.effort import count_fit
from ld50.core.evaluator import Evaluator
from ld50.core.isolation import isolated
from ld50.core.problem import Problem
from ld50.core.records import Records, Target, Training
from ld50.core.threat import Threat
from ld50.detectors.adapters.transductive import TransductiveDetector, TransductiveModel, reached
from ld50.estimators.conventions import seeds_of
from ld50.estimators.steps import split
from ld50.families.dbscan.geometries import Geometries
from ld50.families.dbscan.overflow_alert import overflow_alerts
from ld50.routes.column_statistics import affordable
from ld50.routes.count_search import offer_not_found
from ld50.routes.near_target import along
from ld50.routes.pruning import pruned

STOPS = 4096
"""Hops are chosen among so many records on the straight line."""
# The second is for coordinates so large that rounding blurs the radius.
HOP_LENGTHS = (0.999, 0.5)


@dataclass(eq=False)
class AnyDbscanModel(TransductiveModel):
    """A refitted DBSCAN, in which a target reaches its goal only if in every row order.

    Row order decides only which cluster gets a border point: the one whose rows come first. So
    the worst order for the attacker puts the rows of every other cluster before those of the goal.
    """

    best_order: bool = False

    def in_best_order(self) -> Model:
        return replace(self, best_order=True)

    def reaches(self, target: Target, cores: Mask | None) -> bool:
        as_given = reached(self.labelling(target).labels, cores)
        if as_given[target.place_in_fit] == self.best_order:
            return self.best_order
        added = self.records_with(target)
        count_fit(self.detector, added.key, self.seed, self.best_order, "reordered")
        # Reversed too, which would expose a verdict that rests on the order of a sum.
        order = np.argsort(as_given == self.best_order, kind="stable")[::-1]
        labels = self.detector.label(self.data.plus(added).rows, self.seed, order)[1].labels
        return bool(reached(labels, cores)[target.place_in_fit])


class AnyDbscanDetector(TransductiveDetector):
    """A DBSCAN whose geometry ld50 does not know: another metric, a subclass or unknown steps."""

    model_class = AnyDbscanModel

    @classmethod
    def handles(cls, estimator: Any, data: Training) -> bool:
        return isinstance(split(estimator)[1], DBSCAN) and super().handles(estimator, data)

    def varies(self) -> bool:
        return bool(seeds_of(split(self.estimator)[0])) and super().varies()

    def alerts(self, threat: Threat) -> tuple[str, ...]:
        with suppress(Exception), isolated(self.seed):  # the user's steps may raise anything
            return overflow_alerts(Geometries(self.estimator, self.data), threat)
        return ()


class AnyDbscanAttack(Attack):
    """Tries the target's own cluster, and a straight chain of core points to a clean cluster."""

    def applies(self, problem: Problem) -> bool:
        return isinstance(problem.detector, AnyDbscanDetector)

    def run(self, evaluator: Evaluator) -> None:
        problem, detector = evaluator.problem, evaluator.problem.detector
        assert isinstance(detector, AnyDbscanDetector)
        min_samples = detector.clean_fit.estimator.min_samples
        own_cluster = problem.valid.records(problem.target, min_samples - 1)
        if problem.goal.name == "unflagged" and _hides(evaluator, own_cluster):
            evaluator.offer("copies", own_cluster)
        cores = problem.data.rows[detector.core_rows(problem.cluster)]
        if not len(cores) or evaluator.limit < 1 or evaluator.spent:
            return
        with isolated(problem.seed):
            try:
                anchor = cores[_distances(detector, problem.target, cores).argmin()]
                chains = [_hops(detector, problem, anchor, length) for length in HOP_LENGTHS]
            except ValueError:  # the clean fit's encoder does not know the target's category
                return
        for hops in chains:
            if 0 < len(hops) <= evaluator.limit and _offer_chain(evaluator, hops, min_samples):
                return
        offer_not_found(evaluator, "bridge", 0)


def _hides(evaluator: Evaluator, poison: Records | None) -> bool:
    return not evaluator.spent and evaluator.hides(poison)


def _offer_chain(evaluator: Evaluator, hops: Floats, min_samples: int) -> bool:
    """Offer stacks at the hops. A ball holds three, so every third can carry the weight for all."""
    full, places = max(min_samples - 2, 1), np.arange(len(hops))
    patterns = [np.where(places % 3 == phase, full, 1) for phase in range(3)]
    ends = (places == 0) | (places == len(hops) - 1)
    patterns += [np.where(ends, full + 1, patterns[0])]
    for counts in sorted(patterns, key=sum):
        poison = evaluator.problem.valid.records(hops, counts)
        if poison is not None and _hides(evaluator, poison):
            fewer = pruned(poison, partial(_hides, evaluator), 24)
            return evaluator.offer("bridge", fewer, f"{len(hops):,} hops")
    return False


def _hops(detector: AnyDbscanDetector, problem: Problem, anchor: Floats, length: float) -> Floats:
    """Step from the target to the anchor in hops of up to `length` eps. Return none if stuck."""
    shares = np.linspace(0, 1, affordable(STOPS, len(anchor)))
    line = problem.valid.snap(along(problem, anchor, shares))
    radius = length * detector.clean_fit.estimator.eps
    hops, here, place = list[Floats](), problem.target, 0
    while _distances(detector, here, anchor[None])[0] > radius or not hops:
        within = np.flatnonzero(_distances(detector, here, line[place:]) <= radius)
        if not len(within) or (hops and within[-1] == 0):
            return line[:0]
        place += int(within[-1])
        hops.append(here := line[place])
    return np.array(hops)


def _distances(detector: AnyDbscanDetector, row: Floats, others: Floats) -> Floats:
    """Measure from one raw row to others, by the clean fit's preprocessing and metric."""
    features, model = detector.clean_fit.features, detector.clean_fit.estimator
    options = dict(model.metric_params or {})
    if model.metric == "minkowski":
        options.setdefault("p", model.p or 2)
    # Minkowski's formula subtracts before it squares, so it stays exact far from the origin.
    point = features(row[None])
    exact = model.metric == "euclidean" and not sparse.issparse(point)
    metric = "minkowski" if exact else model.metric
    return np.asarray(pairwise_distances(point, features(others), metric=metric, **options)[0])
