"""The user's DBSCAN with its training data: the clean fit, and the verdict on any poison."""

from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import clone

from ld50.core.arrays import Floats, Mask
from ld50.core.contract import Baseline, Question, Subject
from ld50.core.recent import Recent
from ld50.core.records import Records
from ld50.detectors.pipelines import Mobility
from ld50.estimators.steps import split
from ld50.families.dbscan.geometries import Geometries
from ld50.families.dbscan.replay import Replay, RowOrders, crowd_of
from ld50.families.dbscan.survey import Destination
from ld50.kernels.dbscan.crowd import noise
from ld50.kernels.dbscan.fit import CleanFit
from ld50.kernels.dbscan.geometry import Geometry
from ld50.kernels.dbscan.repeats import fit_distinct

_MOST_FULLY_FITTED = 5000


class DbscanSubject(Subject):
    mode = "transductive"

    def __init__(self, detector: Any, geometries: Geometries) -> None:
        self.geometries = geometries
        self.flags_cheaply = geometries.traits.mobility == Mobility.FIXED
        self.fit: CleanFit = geometries.fit()
        fitted_labels = getattr(split(detector)[1], "labels_", None)
        self.differs_from_fitted = fitted_labels is not None and not np.array_equal(
            fitted_labels < 0, self.false_alarms()
        )
        self._goal_rows: dict[int | None, Mask] = {None: self.fit.core}
        self._baselines, self._destinations = Recent[RowOrders](1), Recent[Destination](3)

    def goal_rows(self, cluster: int | None) -> Mask:
        """The distinct rows that are core in the clean fit, in this cluster or in any."""
        if cluster not in self._goal_rows:
            self._goal_rows[cluster] = self.fit.core & (self.fit.labels == cluster)
        return self._goal_rows[cluster]

    def destination(self, geometry: Geometry, cluster: int | None) -> Destination:
        tree = geometry.tree
        scale = self.geometries.clean.scale if geometry.linear else geometry.scale
        # A destination keeps its tree alive, so no other tree can take that id.
        return self._destinations.get(
            (id(tree), cluster),
            lambda: Destination(tree, self.goal_rows(cluster)[tree.order], scale),
        )

    def hides(self, question: Question, poison: Records) -> bool:
        replay = self._replay(question, poison)
        # Rounding settles a tie by the other rows too, so a subset cannot vouch for one.
        return replay.reaches(clear_of_ties=True) and replay.orders() == "every"

    def baseline(self, question: Question) -> Baseline:
        verdicts: dict[RowOrders, Baseline] = {
            "every": "already_missed",
            "some": "unstable",
            "none": "flagged",
        }
        # The threat plays no part, and the same target is asked about under several in a row.
        key = question.target.tobytes(), question.position, question.goal, question.cluster
        return verdicts[self._baselines.get(key, lambda: self._orders_without_poison(question))]

    def _orders_without_poison(self, question: Question) -> RowOrders:
        replay = self._replay(question, self._nothing)
        possible = replay.reaches(clear_of_ties=False)
        # A real fit says whether the target is flagged. With no chain, it joins nothing.
        if question.goal == "join" and not possible:
            return "none"
        orders = replay.orders()
        if orders == "none" and possible and replay.orders(lenient=True) != "none":
            return "none" if self._surely_flagged(question) else "some"
        on_a_tie = orders == "every" and not replay.reaches(clear_of_ties=True)
        return "some" if on_a_tie and self._surely_flagged(question) else orders

    def _surely_flagged(self, question: Question) -> bool:
        """By a full fit, where the data is small enough for one."""
        training, added = self.geometries.training, added_target(question)
        if len(training) > _MOST_FULLY_FITTED:
            return False
        geometry = self.geometries.with_records(added)
        features = geometry.features(np.vstack([training.rows, added.rows]))
        labels = fit_distinct(clone(geometry.dbscan), features).labels_
        return bool(labels[-1 if question.position is None else question.position] < 0)

    def why_unflagged(self, question: Question) -> str:
        unstable = self.baseline(question) == "unstable"
        return "Row order, or a distance of just eps, decides the verdict." if unstable else ""

    def flags(self, rows: Floats) -> Mask:
        flagged = np.empty(len(rows), bool)
        for places in self.geometries.alike(rows):
            one = Records.of(self._nothing.schema, rows[places[0]])
            geometry = self.geometries.with_records(one)
            points = geometry.embed(rows[places])
            # The row itself counts in every ball that matters to it.
            crowd = crowd_of(geometry, self._nothing)._replace(alpha=geometry.alpha - 1)
            inner, outer = geometry.radii(points)
            flagged[places] = noise(crowd, points, inner)
            near_tie = np.flatnonzero(flagged[places])
            for place in places[near_tie[~noise(crowd, points[near_tie], outer[near_tie])]]:
                added = Records.of(one.schema, rows[place])
                flagged[place] = Replay(self.geometries, added, added, None).orders() == "none"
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
            still = noise(crowd_of(geometry, added), points, geometry.radii(points)[0])
            flagged[tree.order[open_rows]] = still
        return np.asarray(flagged[self.geometries.groups])

    @cached_property
    def _nothing(self) -> Records:
        return Records.of(self.geometries.training.schema, [])

    def _replay(self, question: Question, poison: Records) -> Replay:
        target = Records.of(poison.schema, question.target)
        goal = self.goal_rows(question.cluster) if question.goal == "join" else None
        return Replay(self.geometries, target, added_target(question) + poison, goal)


def added_target(question: Question) -> Records:
    """What the target adds to the training data: itself, unless it is there already."""
    return Records.of(question.valid.schema, question.target, int(question.position is None))
