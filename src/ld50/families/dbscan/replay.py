"""A replay by scikit-learn's own DBSCAN, on a subset that provably gives the same verdict."""

from copy import copy
from typing import Any, Literal

import numpy as np
from sklearn import config_context

from ld50.core.arrays import Ints, Mask
from ld50.core.distinct import distinct_rows
from ld50.core.records import Records
from ld50.families.dbscan.geometries import Geometries
from ld50.families.dbscan.replay_subset import chain_to_goal, support
from ld50.kernels.dbscan.geometry import Geometry
from ld50.kernels.dbscan.queries import PointSet, noise, point_of
from ld50.kernels.dbscan.tree import build_tree

_BLURRED = 0.99
_TARGETS_AT_ONCE = 256

RowOrders = Literal["every", "some", "none"]


def point_set_of(geometry: Geometry, added: Records) -> PointSet:
    """Index the added records beside the geometry's clean rows."""
    points = geometry.embed(added.rows) if len(added.rows) else geometry.tree.points[:0]
    tree = build_tree(points, added.counts, geometry.scale)
    return PointSet(geometry.tree, tree, geometry.scale, geometry.min_samples)


class Replay:
    """One fit of the real DBSCAN, on the data plus `added`, as far as it concerns the target.

    `goal` marks the distinct rows whose cluster to join. With None, any cluster will do. Of
    several rows in `target`, only `flagged` is about more than the first.
    """

    def __init__(
        self, geometries: Geometries, target: Records, added: Records, goal: Mask | None
    ) -> None:
        self._geometries, self._geometry = geometries, geometries.with_records(added)
        # A weightless copy stands for the target, wherever its real row is.
        rows = np.vstack([target.rows, added.rows])
        first, groups = distinct_rows(rows)
        weights = np.bincount(groups, np.r_[0 * target.counts, added.counts]).astype(np.int64)
        self._added = Records(added.schema, rows[first], weights)
        self._points = point_set_of(self._geometry, self._added)
        self._split = len(self._geometry.tree.points)
        self._places = np.argsort(self._points.added.order)[groups[: len(target.rows)]]
        place = int(self._places[0])
        self._target = self._split + place
        self._point = self._points.added.points[[place]]
        inner, outer = self._geometry.radii(self._point)
        self._inner, self._outer, self._goal = float(inner[0]), float(outer[0]), goal
        around, is_core = self._support(np.array([self._target]))
        # The points that may give the target its cluster: itself if it is core, else any neighbour.
        self._candidates = np.array([self._target]) if is_core[0] else around
        self._chains = [] if goal is None else [self._chain(s, goal) for s in self._candidates]

    def reaches(self, clear_of_ties: bool) -> bool:
        """Say by geometry alone, with or without the help of ties, if the goal is reached."""
        clear_of_ties &= bool(self._can_avoid_ties(self._inner))
        if self._goal is not None:
            return any(len(chain) and (sure or not clear_of_ties) for chain, sure in self._chains)
        radius = np.array([self._inner if clear_of_ties else self._outer])
        return not noise(self._points, self._point, radius)[0]

    def flagged(self, clear_of_ties: bool) -> Mask:
        """Say which of the targets the real DBSCAN leaves as noise, or clusters by a tie only."""
        points = self._points.added.points[self._places]
        inner, outer = self._geometry.radii(points)
        radii = np.where(clear_of_ties & self._can_avoid_ties(inner), inner, outer)
        flagged = noise(self._points, points, radii)
        passing = np.flatnonzero(~flagged)
        # Few at a time, since scikit-learn lists every pair of neighbours.
        for start in range(0, len(passing), _TARGETS_AT_ONCE):
            some = passing[start : start + _TARGETS_AT_ONCE]
            targets, reach = (
                self._split + self._places[some],
                (inner[some].min(), outer[some].max()),
            )
            members, is_core = support(self._points, targets, *reach)
            if not is_core.all():
                around = np.unique(support(self._points, targets[~is_core], *reach)[0])
                members = np.r_[members, support(self._points, around, *reach)[0]]
            members = np.unique(members)
            flagged[some] = self._fit(members, False).labels_[np.searchsorted(members, targets)] < 0
        return flagged

    def orders(self, lenient: bool = False) -> RowOrders:
        """Say in which row orders the real DBSCAN lets the target reach the goal.

        A tree tests a whole node by a square root and a single point by squares, so its verdict on
        a tie can depend on its shape. This takes the strict test, or else the `lenient` one.
        """
        candidates, goal = self._candidates, self._goal
        if goal is None:
            # One candidate will do, but only if neither its being core nor its link rests on a tie.
            points = np.array([point_of(self._points, candidate) for candidate in candidates])
            gaps = np.linalg.norm((points - self._point) * self._points.scale, axis=1)
            sure = self._support(candidates)[1] & (gaps <= self._inner)
            members = self._support(candidates[sure][:1] if sure.any() else candidates)[0]
            members = np.union1d(members, self._target)
            labels = self._fit(members, lenient).labels_
            return "every" if labels[np.searchsorted(members, self._target)] >= 0 else "none"
        chains = [chain for chain, _ in self._chains]
        members = self._support(np.unique(np.concatenate([candidates, *chains])))[0]
        model = self._fit(members, lenient)
        core, in_goal = np.zeros((2, len(members)), bool)
        core[model.core_sample_indices_] = True
        clean = members < self._split
        in_goal[clean] = goal[self._geometry.tree.order[members[clean]]]
        labels = model.labels_[: len(members)]
        joined = np.isin(labels, labels[core & in_goal])
        target, places = (
            np.searchsorted(members, self._target),
            np.searchsorted(members, candidates),
        )
        rivals = [target] if core[target] else places[core[places]]
        if labels[target] < 0 or not joined[rivals].any():
            return "none"
        return "every" if joined[rivals].all() else "some"

    def _can_avoid_ties(self, inner: Any) -> Any:
        """Say whether a tie is a matter of rounding that geometry can steer clear of."""
        geometry, rows = self._geometry, self._added.rows
        exact = geometry.whole_radius is not None and np.array_equal(rows, rows.round())
        # Far out, rounding blurs all of eps, and only the real detector can tell.
        return (not exact) & (inner > _BLURRED * geometry.eps)

    def _support(self, members: Ints) -> tuple[Ints, Mask]:
        rows, core = support(self._points, members, self._inner, self._outer)
        return np.unique(rows), core

    def _chain(self, start: int, goal: Mask) -> tuple[Ints, bool]:
        """Find a chain to the goal, clear of ties if it can be, and say whether it is."""
        chain = chain_to_goal(self._points, start, self._inner, self._outer, goal)
        if len(chain):
            return chain, True
        return chain_to_goal(self._points, start, self._outer, self._outer, goal), False

    def _fit(self, members: Ints, lenient: bool) -> Any:
        """Fit scikit-learn's DBSCAN on these points, measuring as the full fit would."""
        geometry, tree = self._geometry, self._points.added
        clean, added = members[members < self._split], members[members >= self._split] - self._split
        rows = np.vstack(
            [self._geometries.raw_rows(geometry, clean), self._added.rows[tree.order[added]]]
        )
        weights = np.r_[geometry.tree.weights[clean], tree.weights[added]]
        model = copy(geometry.dbscan)  # a clone takes a fifth of the time of so small a fit
        model.algorithm, model.n_jobs = geometry.algorithm, None
        features = geometry.features(rows)
        if geometry.algorithm != "brute":
            # One leaf, kept too wide to pass whole by a weightless point far away.
            away = np.abs(features).max() * 2 + 4 * geometry.eps
            features = np.vstack([features, np.full(features.shape[1], away)])
            weights = np.r_[weights, 0]
            model.leaf_size = len(weights)
            model.eps = np.nextafter(geometry.eps, np.inf) if lenient else geometry.eps
        with config_context(skip_parameter_validation=True):
            return model.fit(features, sample_weight=weights)
