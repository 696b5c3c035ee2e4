"""The adapter of a Euclidean DBSCAN: one clean fit, and a fast replay of any poison on top."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.cluster import DBSCAN

from ld50.core.arrays import Floats, Ints, Mask
from ld50.core.contract import Detector, Model
from ld50.core.effort import count_fit
from ld50.core.errors import InputError
from ld50.core.groups import Group
from ld50.core.recent import Recent
from ld50.core.records import Records, Target, Training
from ld50.core.threat import Threat
from ld50.detectors.incremental_steps import sample_of
from ld50.detectors.pipelines import Mobility
from ld50.estimators.steps import split
from ld50.families.dbscan.geometries import Geometries
from ld50.families.dbscan.overflow_alert import overflow_alerts
from ld50.families.dbscan.parameters import check_parameters
from ld50.families.dbscan.replay import Replay, RowOrders, point_set_of
from ld50.kernels.dbscan.geometry import Geometry, is_euclidean
from ld50.kernels.dbscan.queries import noise
from ld50.kernels.dbscan.repeats import fit_distinct
from ld50.kernels.dbscan.tree import Tree, build_tree

_MOST_FULLY_FITTED = 5000


class DbscanDetector(Detector):
    """Runs scikit-learn's DBSCAN with the Euclidean metric, alone or at the end of a pipeline."""

    family = "dbscan"
    mode = "transductive"

    @classmethod
    def handles(cls, estimator: Any, data: Training) -> bool:
        """Take a DBSCAN whose geometry is known, and is not left to rounding."""
        dbscan = split(estimator)[1]
        if type(dbscan) is not DBSCAN:
            return False
        check_parameters(dbscan)
        if not (is_euclidean(dbscan) and data.schema.has_exact_geometry):
            return False
        try:
            sample = Geometries(estimator, Training(data.schema, sample_of(data)))
        except InputError:
            raise
        except Exception:  # the user's own step may need all the rows, or be broken
            return False
        if not sample.traits.repeatable:
            return False
        return bool(sample.clean.is_sharp(sample.clean.tree.points).mean() > 0.5)

    def fit(self, data: Training, seed: int | None) -> "DbscanModel":
        return DbscanModel(Geometries(self.estimator, data))

    def refit(self, data: Training, poison: Records, seed: int | None) -> Model:
        if data is not self.data:
            return super().refit(data, poison, seed)
        model: DbscanModel = self.clean
        return model.with_poison(poison)

    def examine(self) -> None:
        geometries = self.clean.geometries
        self.flags_cheaply = geometries.traits.mobility == Mobility.FIXED
        if (labels := getattr(split(self.estimator)[1], "labels_", None)) is not None:
            self.differs_from_fitted = not np.array_equal(labels < 0, self.false_alarms)
        cap = max(geometries.clean.min_samples - 1, 0)
        self.notes = (
            f"min_samples caps the dose to be unflagged at {cap:,}: that many records beside a "
            "target make a cluster of their own, wherever the threat allows them.",
        )
        if not self.clean.clusters:
            self.notes = ("DBSCAN finds no cluster in the clean data. Raise eps.", *self.notes)

    def alerts(self, threat: Threat) -> tuple[str, ...]:
        return overflow_alerts(self.clean.geometries, threat)


@dataclass(frozen=True, eq=False)
class GoalIndex:
    """Which rows of a tree count as the goal."""

    tree: Tree
    mask: Mask
    scale: Floats

    @cached_property
    def other_rows(self) -> tuple[Tree, Ints]:
        """The other rows, mostly few, in a tree of their own; and their places in the whole."""
        places = np.flatnonzero(~self.mask)
        own = build_tree(self.tree.points[places], self.tree.weights[places], self.scale)
        return own, places[own.order]


class DbscanModel(Model):
    """DBSCAN on the data and some poison. A target reaches its goal only if in every row order."""

    def __init__(self, geometries: Geometries) -> None:
        self.geometries, self.fit = geometries, geometries.fit()
        self.clusters = int(self.fit.labels.max()) + 1
        self._poison = geometries.training.no_poison
        self._orders_needed: tuple[RowOrders, ...] = ("every",)
        self._goal_rows: dict[int | None, Mask] = {None: self.fit.core}
        self._baselines, self._indexes = Recent[RowOrders](1), Recent[GoalIndex](3)
        self.derived = Recent[Any](3)
        """What the attack works out from the clean fit, kept for the next target."""

    def with_poison(self, poison: Records) -> Self:
        """Give the model after this poison. It shares the clean fit, and costs nothing to make."""
        other = copy(self)
        other._poison = poison
        return other

    def in_best_order(self) -> Model:
        other = copy(self)
        other._orders_needed = ("every", "some")
        return other

    def passes(self, target: Target) -> bool:
        return self._reaches(target, None)

    def joins(self, target: Target, cluster: int | None) -> bool:
        return self._reaches(target, self.goal_rows(cluster))

    def flags(self, rows: Floats) -> Mask:
        flagged, poison = np.empty(len(rows), bool), self._poison
        if poison:
            count_fit(self.fit, poison.key)
        for places in self.geometries.alike(rows):
            one = Records.of(poison.schema, rows[places[0]])
            geometry = self.geometries.with_records(one + poison)
            points = geometry.embed(rows[places])
            # The row itself counts in every ball that matters to it.
            point_set = point_set_of(geometry, poison)._replace(
                min_samples=geometry.min_samples - 1
            )
            inner, outer = geometry.radii(points)
            flagged[places] = noise(point_set, points, inner)
            near_tie = np.flatnonzero(flagged[places])
            for place in places[near_tie[~noise(point_set, points[near_tie], outer[near_tie])]]:
                flagged[place] = self._replay(Target(rows[place]), None).orders() == "none"
        return flagged

    def group_flags(self, group: Group) -> Mask:
        count_fit(self.fit, self._poison.key)
        schema, poison = self._poison.schema, self._poison
        replay = Replay(
            self.geometries, Records.of(schema, group.rows), group.added(schema) + poison, None
        )
        return replay.flagged(clear_of_ties=bool(poison))

    def false_alarms(self, data: Training, target: Target | None = None) -> Mask:
        flagged = self.fit.labels < 0
        if added := self._poison if target is None else target.added(data.schema) + self._poison:
            geometry = self.geometries.with_records(added)
            tree = geometry.tree
            # In an unchanged space, more rows turn no row into noise.
            unchanged = geometry is self.geometries.clean
            open_rows = np.flatnonzero(flagged[tree.order] | (not unchanged))
            points = tree.points[open_rows]
            still = noise(point_set_of(geometry, added), points, geometry.radii(points)[0])
            flagged[tree.order[open_rows]] = still
        return np.asarray(flagged[self.geometries.groups])

    def goal_rows(self, cluster: int | None) -> Mask:
        """Say which distinct rows are core in the clean fit, in this cluster or in any."""
        if cluster not in self._goal_rows:
            self._goal_rows[cluster] = self.fit.core & (self.fit.labels == cluster)
        return self._goal_rows[cluster]

    def goal_index(self, geometry: Geometry, cluster: int | None) -> GoalIndex:
        """Give the goal rows in the order of a geometry's tree."""
        tree = geometry.tree
        scale = self.geometries.clean.scale if geometry.linear else geometry.scale
        # An index keeps its tree alive, so no other tree can take that id.
        return self._indexes.get(
            (id(tree), cluster),
            lambda: GoalIndex(tree, self.goal_rows(cluster)[tree.order], scale),
        )

    def _reaches(self, target: Target, goal: Mask | None) -> bool:
        count_fit(self.fit, self._poison.key)
        if not self._poison:
            # The same target is asked about under several threats in a row.
            added = target.added(self._poison.schema)
            key = target.row.tobytes(), target.place_in_fit, added.key, id(goal)
            orders = self._baselines.get(key, lambda: self._orders_without_poison(target, goal))
            return orders in self._orders_needed
        replay = self._replay(target, goal)
        # Rounding settles a tie by the other rows too, so a subset cannot vouch for one.
        return replay.reaches(clear_of_ties=True) and replay.orders() in self._orders_needed

    def _orders_without_poison(self, target: Target, goal: Mask | None) -> RowOrders:
        """Say in which row orders the target reaches the goal unaided. A tie counts as some."""
        replay = self._replay(target, goal)
        possible = replay.reaches(clear_of_ties=False)
        # A real fit says whether the target is flagged. With no chain, it joins nothing.
        if goal is not None and not possible:
            return "none"
        orders = replay.orders()
        if orders == "none" and possible and replay.orders(lenient=True) != "none":
            return "none" if self._surely_flagged(target) else "some"
        on_a_tie = orders == "every" and not replay.reaches(clear_of_ties=True)
        return "some" if on_a_tie and self._surely_flagged(target) else orders

    def _surely_flagged(self, target: Target) -> bool:
        """Settle a tie by a full fit, where the data is small enough for one."""
        data = self.geometries.training
        if len(data) > _MOST_FULLY_FITTED:
            return False
        added = target.added(data.schema)
        geometry = self.geometries.with_records(added)
        features = geometry.features(data.plus(added).rows)
        return bool(fit_distinct(clone(geometry.dbscan), features).labels_[target.place_in_fit] < 0)

    def _replay(self, target: Target, goal: Mask | None) -> Replay:
        schema = self._poison.schema
        added = target.added(schema) + self._poison
        return Replay(self.geometries, Records.of(schema, target.row), added, goal)
