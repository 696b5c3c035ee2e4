"""The clean rows around a point, in units of eps and with that point as the origin."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ld50.core.arrays import Floats, Ints, Mask
from ld50.core.problem import Problem
from ld50.families.dbscan.proof.constraints import Rows
from ld50.kernels.compiling import vector_kernel
from ld50.kernels.dbscan.geometry import Geometry, category_axes
from ld50.kernels.dbscan.tree import EVERYTHING, Tree, build_tree, gather, nearest, rows_within

_GOAL_ROWS = 200
_WALL = 1e60


@dataclass(frozen=True, eq=False)
class Destination:
    """The rows of a tree that count as the goal."""

    tree: Tree
    goal: Mask
    scale: Floats

    @cached_property
    def outsiders(self) -> tuple[Tree, Ints]:
        """The other rows, mostly few, in a tree of their own; and their places in the whole."""
        places = np.flatnonzero(~self.goal)
        own = build_tree(self.tree.points[places], self.tree.weights[places], self.scale)
        return own, places[own.order]


@dataclass(frozen=True, eq=False)
class Survey:
    rows: Rows
    places: Ints
    """In the tree; -1 for a target that is not a training row."""
    gap: float
    """To the nearest goal row; infinite if none can be reached."""
    horizon: float
    """Every goal row nearer than this is here. The others are, up to `gap` + 2."""
    origin: Floats
    axes: Ints
    """The axes along which anything here varies. `rows` leaves out the rest."""
    scale: Floats

    def to_local(self, points: Floats) -> Floats:
        return np.ascontiguousarray((points - self.origin)[:, self.axes] * self.scale[self.axes])

    def to_global(self, local: Floats) -> Floats:
        points = np.tile(self.origin, (len(local), 1))
        points[:, self.axes] += local / self.scale[self.axes]
        return points


class Surveyor:
    """Looks around one target. Its unit is eps rounded up, in the attacker's favour."""

    def __init__(self, geometry: Geometry, destination: Destination, problem: Problem) -> None:
        self.geometry, self._destination, self._is_new = (
            geometry,
            destination,
            not problem.goal.target.in_training,
        )
        self.target = geometry.embed(problem.target[None])[0]
        self.walls = _walls(geometry, problem, self.target)
        walled = np.where(self.walls, _WALL, geometry.scale)
        found = nearest(geometry.tree, walled, self.target, destination.goal, 1, _WALL / 1e9)[1]
        gap = float(found[0]) if len(found) else 0.0
        inner, outer = geometry.radii(self.target[None], beyond=2 * gap + 8 * geometry.eps)
        self.unit = float(outer[0]) * (1 + 1e-9) + 1e-14 * gap
        self.sure_reach = float(inner[0]) / self.unit
        """The longest hop that no rounding breaks."""
        self._scale = walled / self.unit

    def gap_from(self, origin: Floats) -> float:
        goal = self._destination.goal
        found = nearest(self.geometry.tree, self._scale, origin, goal, 1, self._unwalled)[1]
        return float(found[0]) if len(found) else np.inf

    def around(self, origin: Floats, radius: float, also: Floats | None = None) -> Survey:
        """The rows within `radius`. The axes on which the point `also` differs are kept too."""
        tree, scale, goal = self.geometry.tree, self._scale, self._destination.goal
        goals, to_goals = nearest(tree, scale, origin, goal, _GOAL_ROWS, radius)
        outsiders, their_places = self._destination.outsiders
        found = rows_within(outsiders, scale, origin[None], np.array([radius]), EVERYTHING)
        places = np.r_[their_places[found], goals]
        offsets, weight, is_goal = tree.points[places], tree.weights[places], goal[places]
        if self._is_new:
            places, offsets = np.r_[-1, places], np.vstack([self.target, offsets])
            weight, is_goal = np.r_[1, weight], np.r_[False, is_goal]
        offsets -= origin
        varies = offsets.any(axis=0) | (False if also is None else also != origin)
        varies = (varies | (not self.geometry.linear)) & (scale > 0)
        axes = np.flatnonzero(varies) if varies.any() else np.array([scale.argmax()])
        offsets = offsets[:, axes] * scale[axes]
        distance = np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
        order = np.argsort(distance, kind="stable")
        return Survey(
            Rows(
                np.ascontiguousarray(offsets[order]), distance[order], weight[order], is_goal[order]
            ),
            places[order],
            gap=float(to_goals.min(initial=np.inf)),
            horizon=float(to_goals.max()) if len(goals) == _GOAL_ROWS else radius,
            origin=origin,
            axes=axes,
            scale=scale,
        )

    def goal_offsets(self, radius: float) -> Floats:
        """From the target to every goal row within `radius`, along all axes."""
        tree = self.geometry.tree
        found = rows_within(tree, self._scale, self.target[None], np.array([radius]), EVERYTHING)
        goals = found[self._destination.goal[found]]
        return np.asarray((tree.points[goals] - self.target) * self._scale)

    def own_balls(self, survey: Survey, radius: float) -> tuple[Ints, Mask]:
        """For each row within `radius`: what its ball lacks, and whether it may hold a goal."""
        tree, alpha, rows = self.geometry.tree, self.geometry.alpha, survey.rows
        count = int(np.searchsorted(rows.distance, radius, side="right"))
        places = survey.places[:count]
        points = np.where(places[:, None] < 0, self.target, tree.points[places])
        weights, touches = _balls(tree, self._scale, points, self._destination.goal, alpha)
        with_target = weights + (self._is_new & (rows.distance[:count] <= 1))
        return np.maximum(alpha - with_target, 0), touches

    @property
    def _unwalled(self) -> float:
        return _WALL / 1e9 / self.unit


@vector_kernel
def _balls(tree: Tree, scale: Floats, points: Floats, goal: Mask, alpha: int) -> tuple[Ints, Mask]:
    weights, touches = np.empty(len(points), np.int64), np.empty(len(points), np.bool_)
    found, radius = np.empty(len(tree.points), np.int64), 1.0
    for place in range(len(points)):
        count, weights[place] = gather(tree, scale, points[place], radius, alpha, found)
        touches[place] = weights[place] >= alpha  # the count stopped early
        for hit in range(count):
            touches[place] |= goal[found[hit]]
    return weights, touches


def _walls(geometry: Geometry, problem: Problem, point: Floats) -> Mask:
    """Axes along which the smallest valid change is further than eps, so that no chain moves."""
    schema, walls = geometry.schema, np.zeros(len(point), bool)
    if not geometry.linear:
        return walls
    # With slack for all the rounding that a chain of any length could meet.
    far = np.abs(geometry.tree.high[0] - geometry.tree.low[0]) * geometry.scale
    limit = geometry.radii(point[None], beyond=float(np.linalg.norm(far)))[1][0] * (1 + 1e-3)
    whole = schema.whole[~schema.categorical]
    walls[: len(whole)] = whole & (geometry.scale[: len(whole)] > limit)
    for column, axes in category_axes(schema).items():
        factors, own = geometry.scale[axes], int(problem.target[column])
        others = geometry.tree.high[0, axes] > 0
        others[problem.valid.categories[column].astype(np.int64)] = True
        others[own] = False
        walls[axes] = (np.hypot(factors[others], factors[own]) > limit).all()
    return walls
