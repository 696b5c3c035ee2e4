"""Replays by scikit-learn's own DBSCAN, on a subset that provably gives the same verdict."""

from functools import cached_property
from typing import Any, Literal

import numpy as np
from sklearn import config_context
from sklearn.base import clone

from ld50.core.arrays import Floats, Ints, Mask
from ld50.core.contract import Baseline, Question, Subject
from ld50.core.records import Records, distinct_rows
from ld50.detectors.pipelines import Mobility, split
from ld50.families.dbscan.fit import CleanFit, fit_clean
from ld50.families.dbscan.geometry import Geometries, Geometry
from ld50.families.dbscan.survey import Destination
from ld50.families.dbscan.tree import build_tree
from ld50.families.dbscan.witness import Crowd, chain_to_goal, noise, support

RowOrders = Literal["every", "some", "none"]


class DbscanSubject(Subject):
    mode = "transductive"

    def __init__(self, detector: Any, geometries: Geometries) -> None:
        self.geometries = geometries
        self.flags_cheaply = geometries.traits.mobility == Mobility.FIXED
        self.fit: CleanFit = fit_clean(geometries)
        fitted_labels = getattr(split(detector)[1], "labels_", None)
        self.differs_from_fitted = fitted_labels is not None and not np.array_equal(
            fitted_labels < 0, self.false_alarms()
        )
        self._goal_rows: dict[int | None, Mask] = {None: self.fit.core}
        self._destinations: dict[int | None, Destination] = {}

    def goal_rows(self, cluster: int | None) -> Mask:
        """The distinct rows that are core in the clean fit, in this cluster or in any."""
        if cluster not in self._goal_rows:
            self._goal_rows[cluster] = self.fit.core & (self.fit.labels == cluster)
        return self._goal_rows[cluster]

    def destination(self, geometry: Geometry, cluster: int | None) -> Destination:
        known, tree = self._destinations.pop(cluster, None), geometry.tree
        if known is None or known.tree is not tree:
            scale = self.geometries.clean.scale if geometry.linear else geometry.scale
            known = Destination(tree, self.goal_rows(cluster)[tree.order], scale)
        self._destinations = {**dict(list(self._destinations.items())[-2:]), cluster: known}
        return known

    def hides(self, question: Question, poison: Records) -> bool:
        return self._orders(question, poison) == "every"

    def baseline(self, question: Question) -> Baseline:
        verdicts: dict[RowOrders, Baseline] = {
            "every": "already_missed",
            "some": "unstable",
            "none": "flagged",
        }
        return verdicts[self._orders(question, self._nothing)]

    def flags(self, rows: Floats) -> Mask:
        flagged = np.empty(len(rows), bool)
        for places in self.geometries.alike(rows):
            one = Records.of(self._nothing.schema, rows[places[0]])
            geometry = self.geometries.with_records(one)
            points = geometry.embed(rows[places])
            # The row itself counts in every ball that matters to it.
            crowd = _crowd(geometry, self._nothing)._replace(alpha=geometry.alpha - 1)
            inner, outer = geometry.radii(points)
            flagged[places] = noise(crowd, points, inner)
            near_tie = np.flatnonzero(flagged[places])
            for place in places[near_tie[~noise(crowd, points[near_tie], outer[near_tie])]]:
                added = Records.of(one.schema, rows[place])
                flagged[place] = _Replay(self.geometries, added, added).orders(None) == "none"
        return flagged

    def false_alarms(self, question: Question | None = None, poison: Records | None = None) -> Mask:
        flagged = self.fit.labels < 0
        if question is not None and poison is not None:
            added = added_target(question) + poison
            geometry = self.geometries.with_records(added)
            tree = geometry.tree
            # In an unchanged space, more rows turn no row into noise.
            unchanged = geometry is self.geometries.clean
            open_rows = np.flatnonzero(flagged[tree.order] | (not unchanged))
            points = tree.points[open_rows]
            still = noise(_crowd(geometry, added), points, geometry.radii(points)[0])
            flagged[tree.order[open_rows]] = still
        return np.asarray(flagged[self.geometries.groups])

    @cached_property
    def _nothing(self) -> Records:
        return Records.of(self.geometries.training.schema, [])

    def _orders(self, question: Question, poison: Records) -> RowOrders:
        target = Records.of(poison.schema, question.target)
        replay = _Replay(self.geometries, target, added_target(question) + poison)
        return replay.orders(self.goal_rows(question.cluster) if question.goal == "join" else None)


def added_target(question: Question) -> Records:
    """What the target adds to the training data: itself, unless it is there already."""
    return Records.of(question.valid.schema, question.target, int(question.position is None))


def _crowd(geometry: Geometry, added: Records) -> Crowd:
    points = geometry.embed(added.rows) if len(added.rows) else geometry.tree.points[:0]
    tree = build_tree(points, added.counts, geometry.scale)
    return Crowd(geometry.tree, tree, geometry.scale, geometry.alpha)


class _Replay:
    """One fit of the real DBSCAN, on the data plus `added`, as far as it concerns the target."""

    def __init__(self, geometries: Geometries, target: Records, added: Records) -> None:
        self._geometries, self._geometry = geometries, geometries.with_records(added)
        # A weightless copy stands for the target, wherever its real row is.
        rows = np.vstack([target.rows, added.rows])
        first, groups = distinct_rows(rows)
        weights = np.bincount(groups, np.r_[0, added.counts]).astype(np.int64)
        self._added = Records(added.schema, rows[first], weights)
        self._crowd = _crowd(self._geometry, self._added)
        self._split = len(self._geometry.tree.points)
        place = int(self._crowd.added.order.argmin())
        self._target = self._split + place
        inner, outer = self._geometry.radii(self._crowd.added.points[[place]])
        self._inner, self._outer = float(inner[0]), float(outer[0])

    def orders(self, goal: Mask | None) -> RowOrders:
        """In which row orders the target joins a `goal` row's cluster, or with None any cluster."""
        around, is_core = self._support(np.array([self._target]))
        # A core target has one cluster. Any other goes to whichever core neighbour comes first.
        sponsors = np.array([self._target]) if is_core[0] else around
        sure = self._support(sponsors)[1]
        if goal is None:
            members = self._support(sponsors[sure][:1] if sure.any() else sponsors)[0]
            members = np.union1d(members, self._target)
            labels = self._fit(members).labels_
            return "every" if labels[np.searchsorted(members, self._target)] >= 0 else "none"
        chains = [self._chain(sponsor, goal) for sponsor in sponsors.tolist()]
        members = self._support(np.unique(np.concatenate([sponsors, *chains])))[0]
        model = self._fit(members)
        core = np.zeros(len(members), bool)
        core[model.core_sample_indices_] = True
        in_goal = np.zeros(len(members), bool)
        clean = members < self._split
        in_goal[clean] = goal[self._geometry.tree.order[members[clean]]]
        joined = np.isin(model.labels_, model.labels_[core & in_goal])
        target, places = np.searchsorted(members, self._target), np.searchsorted(members, sponsors)
        rivals = [target] if core[target] else places[core[places]]
        if model.labels_[target] < 0 or not joined[rivals].any():
            return "none"
        return "every" if joined[rivals].all() else "some"

    def _support(self, members: Ints) -> tuple[Ints, Mask]:
        rows, core = support(self._crowd, members, self._inner, self._outer)
        return np.unique(rows), core

    def _chain(self, start: int, goal: Mask) -> Ints:
        """Clear of ties if it can be, so that scikit-learn's rounding does not break it."""
        chain = chain_to_goal(self._crowd, start, self._inner, goal)
        return chain if len(chain) else chain_to_goal(self._crowd, start, self._outer, goal)

    def _fit(self, members: Ints) -> Any:
        geometry, tree = self._geometry, self._crowd.added
        clean, added = members[members < self._split], members[members >= self._split] - self._split
        rows = np.vstack(
            [self._geometries.raw_rows(geometry, clean), self._added.rows[tree.order[added]]]
        )
        weights = np.r_[geometry.tree.weights[clean], tree.weights[added]]
        model = clone(geometry.dbscan)
        model.algorithm, model.n_jobs = geometry.algorithm, None
        with config_context(skip_parameter_validation=True):
            return model.fit(geometry.features(rows), sample_weight=weights)
