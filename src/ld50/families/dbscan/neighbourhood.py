"""The clean rows around a target, in units of eps. Attacks and proofs both start from these."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ld50.core.arrays import Floats, Ints, Mask
from ld50.core.problem import Problem
from ld50.core.records import Records
from ld50.families.dbscan.detector import DbscanModel
from ld50.kernels.dbscan.geometry import Geometry, category_axes
from ld50.kernels.dbscan.tree import nearest, points_within

_MOST_GOAL_ROWS = 200
_BEYOND_THE_GOAL = 2.2
# A blocked axis is stretched so far that any step along it takes a row out of range.
_BLOCKED_SCALE, _IN_RANGE = 1e60, 1e51


class LocalRows(NamedTuple):
    """Clean rows as offsets from an origin, nearest first."""

    points: Floats
    distance: Floats
    weight: Ints
    goal: Mask

    def take(self, chosen: Ints) -> "LocalRows":
        """Return the chosen rows."""
        return LocalRows._make(column[chosen] for column in self)


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    """The clean rows within some radius of `origin`."""

    rows: LocalRows
    places: Ints
    """Each row's place in the tree; -1 for a target that is not a training row."""
    gap: float
    """The distance to the nearest goal row; infinite if none can be reached."""
    horizon: float
    """Every goal row nearer than this is included. Other rows are, up to the radius."""
    origin: Floats
    axes: Ints
    """The axes along which anything here varies. `rows` leaves out the rest."""
    scale: Floats

    def to_local(self, points: Floats) -> Floats:
        """Convert points of the geometry to offsets, like those of `rows`."""
        return np.ascontiguousarray((points - self.origin)[:, self.axes] * self.scale[self.axes])

    def to_global(self, offsets: Floats) -> Floats:
        """Convert offsets back to points of the geometry."""
        points = np.tile(self.origin, (len(offsets), 1))
        points[:, self.axes] += offsets / self.scale[self.axes]
        return points


class TargetSpace:
    """Measures around a target in one geometry, with eps rounded up in the attacker's favour."""

    def __init__(self, problem: Problem, geometry: Geometry) -> None:
        self.problem, self.geometry, self.min_samples = problem, geometry, geometry.min_samples
        self.model: DbscanModel = problem.detector.clean
        self.goal = self.model.goal_index(geometry, problem.cluster)
        self.target = geometry.embed(problem.target[None])[0]
        self.target_is_new = not problem.goal.target.in_training
        self.blocked = _blocked_axes(geometry, problem, self.target)
        scale = np.where(self.blocked, _BLOCKED_SCALE, geometry.scale)
        found = nearest(geometry.tree, scale, self.target, self.goal.mask, 1, _IN_RANGE)[1]
        gap = float(found.max(initial=0.0))
        inner, outer = geometry.radii(self.target[None], beyond=2 * gap + 8 * geometry.eps)
        self.unit = float(outer[0]) * (1 + 1e-9) + 1e-14 * gap
        self.scale = scale / self.unit
        self.sure_reach = float(inner[0]) / self.unit
        """The longest hop that no rounding breaks."""

    @cached_property
    def is_fixed(self) -> bool:
        """Whether no valid poison changes the geometry, as every proof assumes."""
        problem = self.problem
        return self.model.geometries.traits.stays_fixed(problem.data, problem.valid, problem.target)

    @cached_property
    def gap(self) -> float:
        """The target's distance from the nearest goal row that valid records could lead to."""
        return self.gap_from(self.target)

    @cached_property
    def snapped_target(self) -> Floats:
        """The point of the record of the valid box that is most like the target."""
        record = self.problem.valid.clip(self.problem.target[None])
        return np.asarray(self.geometry.embed(record)[0])

    @cached_property
    def neighbourhood(self) -> Neighbourhood:
        """The rows around the target that can bear on the goal."""
        radius = _BEYOND_THE_GOAL + (self.gap if self.problem.goal.name == "join" else 0.0)
        return self.around(self.target, radius, self.snapped_target != self.target)

    @cached_property
    def box(self) -> tuple[Floats, Floats]:
        """The least and greatest valid offsets from the target, as far as they make a box."""
        valid = self.problem.valid
        limits = np.repeat([[-np.inf], [np.inf]], len(self.target), axis=1)
        if self.geometry.linear:
            numeric = ~valid.schema.categorical
            limits[:, : numeric.sum()] = np.clip([valid.low, valid.high], -1e200, 1e200)[:, numeric]
            for column, axes in category_axes(valid.schema).items():
                if len(valid.categories[column]) == 1:
                    limits[:, axes] = np.arange(axes.stop - axes.start) == valid.categories[column]
        low, high = self.neighbourhood.to_local(limits)
        return low, high

    def gap_from(self, origin: Floats) -> float:
        """Measure the distance from a point to the nearest goal row; infinite if none is open."""
        tree, radius = self.geometry.tree, _IN_RANGE / self.unit
        found = nearest(tree, self.scale, origin, self.goal.mask, 1, radius)[1]
        return float(found.min(initial=np.inf))

    def around(self, origin: Floats, radius: float, keep: Mask | bool = False) -> Neighbourhood:
        """Collect the rows within `radius`, along the axes on which they vary and those to keep."""
        tree, scale, goal = self.geometry.tree, self.scale, self.goal.mask
        goals, to_goals = nearest(tree, scale, origin, goal, _MOST_GOAL_ROWS, radius)
        others, their_places = self.goal.other_rows
        places = np.r_[their_places[points_within(others, scale, origin, radius)], goals]
        offsets, weight, is_goal = tree.points[places], tree.weights[places], goal[places]
        if self.target_is_new:
            places, offsets = np.r_[-1, places], np.vstack([self.target, offsets])
            weight, is_goal = np.r_[1, weight], np.r_[False, is_goal]
        offsets -= origin
        varies = (offsets.any(axis=0) | keep | (not self.geometry.linear)) & (scale > 0)
        axes = np.flatnonzero(varies) if varies.any() else np.array([scale.argmax()])
        offsets = offsets[:, axes] * scale[axes]
        distance = np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
        order = np.argsort(distance, kind="stable")
        rows = LocalRows(np.ascontiguousarray(offsets), distance, weight, is_goal).take(order)
        gap = float(to_goals.min(initial=np.inf))
        horizon = float(to_goals.max()) if len(goals) == _MOST_GOAL_ROWS else radius
        return Neighbourhood(rows, places[order], gap, horizon, origin, axes, scale)


def target_space(problem: Problem, poison: Records | None = None) -> TargetSpace:
    """Make the target's space, in the geometry of a fit on the data, the target and the poison."""
    added = problem.goal.target.added(problem.data.schema)
    geometries = problem.detector.clean.geometries
    return TargetSpace(problem, geometries.with_records(added + poison if poison else added))


def _blocked_axes(geometry: Geometry, problem: Problem, target: Floats) -> Mask:
    """Find the axes whose smallest valid step exceeds eps, so that no chain moves along them."""
    schema, blocked = geometry.schema, np.zeros(len(target), bool)
    if not geometry.linear:
        return blocked
    # With slack for all the rounding that a chain of any length could meet.
    extent = np.abs(geometry.tree.high[0] - geometry.tree.low[0]) * geometry.scale
    limit = geometry.radii(target[None], beyond=float(np.linalg.norm(extent)))[1][0] * (1 + 1e-3)
    whole = schema.whole[~schema.categorical]
    blocked[: len(whole)] = whole & (geometry.scale[: len(whole)] > limit)
    for column, axes in category_axes(schema).items():
        factors, own = geometry.scale[axes], int(problem.target[column])
        others = geometry.tree.high[0, axes] > 0
        others[problem.valid.categories[column].astype(np.int64)] = True
        others[own] = False
        blocked[axes] = (np.hypot(factors[others], factors[own]) > limit).all()
    return blocked
