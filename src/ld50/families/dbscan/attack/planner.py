"""Planning poison for one target, with eps as the unit.

Chains are first drafted in continuous space: straight to a few goal rows, and by a shortest path
over clean rows and dense spots, each then polished. Their sites become valid records, and a last
shortest path among those and the clean rows picks the chain that is offered.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ld50.core.arrays import Floats, Ints, Mask
from ld50.core.records import Records
from ld50.families.dbscan.attack.ball_weights import Terrain, weights_near
from ld50.families.dbscan.attack.chains import Sites, cheapest_chain, stack_sizes, subset
from ld50.families.dbscan.attack.coordinates import Chart
from ld50.families.dbscan.attack.paths import (
    FINE,
    LONG_CHAIN,
    Draft,
    between_clumps,
    draft_along,
    fuller_balls,
    polished,
    spread_out,
)
from ld50.families.dbscan.proof.constraints import Rows

_MOST_ROWS = 500
_GOAL_SITES = 40
_ANCHORS = 3
_ROUNDS = 2
_POLISHED_AGAIN = 2


class Planner:
    def __init__(self, chart: Chart, alpha: int, reach: float, rng: np.random.Generator) -> None:
        """`reach` is the longest hop, and the radius within which rows are counted on."""
        self._chart, self._alpha, self._rng = chart, alpha, rng
        self._reach = reach * (1 + 1e-12)  # a hop of just `reach` must pass when measured again
        rows = chart.survey.rows
        kept = self._members = _useful_rows(rows)
        self._terrain = Terrain(
            rows.points[kept],
            rows.distance[kept],
            rows.weight[kept],
            rows.goal[kept],
            *chart.box(),
            alpha,
            reach,
        )

    def own_cluster(self) -> Records | None:
        """Copies of the target, or of the nearest valid record, until that is a core point."""
        return self._best_ball(self._terrain.points[:1], np.zeros(1, np.int64))

    def shifted_cluster(self, hint: Floats | None) -> Records | None:
        """One stack in the fullest ball that holds the target. `hint` is a place to start from."""
        places = fuller_balls(self._terrain, hint)
        # Rounding to valid values may push a place out of reach; nearer ones stand by.
        places = np.vstack([places * share for share in (1, 0.97, 0.9, 0.75, 0.5)])
        return self._best_ball(places, np.flatnonzero(self._terrain.distance <= self._reach))

    def bridges(self, hints: Floats | None, enough: int, limit: int) -> Iterator[Records | None]:
        """A straight bridge and then, unless that takes only `enough`, the best after a search."""
        terrain = self._terrain
        anchors = spread_out(terrain.points, np.flatnonzero(terrain.goal), 1.0, _ANCHORS)
        ways = [(terrain.points[[0, anchor]], extra) for anchor in anchors for extra in (0, 1)]
        drafts = [draft_along(terrain, *ways[0])]
        straight = self._realise(drafts, limit)
        yield straight
        if straight is not None and len(straight) <= enough:
            return
        limit = limit if straight is None else len(straight) - 1
        drafts += [draft_along(terrain, *way) for way in ways[1:]]
        dense = [between_clumps(terrain, self._held, anchors), *([] if hints is None else [hints])]
        before = np.inf
        for _ in range(_ROUNDS):
            cost = min(draft.cost for draft in drafts)
            if cost <= enough or before <= cost < np.inf:
                break
            drafts += self._better_drafts(drafts, dense, min(limit + 1, cost))
            before = cost
        yield self._realise(sorted(drafts, key=lambda draft: draft.cost), limit)

    def _better_drafts(self, drafts: list[Draft], dense: list[Floats], cost: float) -> list[Draft]:
        """Along the shortest path over all the places so far; and the best, polished for longer."""
        places = np.vstack([*dense, *(draft.sites[1:-1] for draft in drafts)])
        sites = self._sites(places, _GOAL_SITES)[0]
        # Polishing may yet save a little.
        chain = cheapest_chain(sites, self._reach, self._alpha, True, int(cost) + self._alpha // 4)
        extras = (None, 0, 1) if len(chain) else ()
        new = [draft_along(self._terrain, sites.points[chain], extra) for extra in extras]
        best = sorted(drafts + new, key=lambda draft: draft.cost)[:_POLISHED_AGAIN]
        return new + [polished(self._terrain, draft.sites, draft.spans, FINE) for draft in best]

    def _realise(self, drafts: list[Draft], limit: int) -> Records | None:
        """The cheapest chain of valid records near the drafts, of which the first is the best."""
        chart, best = self._chart, drafts[0].every_site()
        exact = chart.rows_at(np.vstack([best, *(draft.sites for draft in drafts[1:])]))
        rows, corners = chart.valid.snap(exact), exact[: len(best)]
        poison = self._cheapest_among(rows, limit)
        strays = np.abs(chart.places(rows[: len(best)]) - best)[1:-1].max(initial=0) > 1e-9
        if not strays or (poison is not None and len(poison) <= drafts[0].cost):
            return poison
        # Valid records are too sparse to stand in for the sites: choose among many of them.
        anchor = np.linalg.norm(self._terrain.points - best[-1], axis=1).argmin()
        corners[[0, -1]] = chart.raw_rows(self._members[[0, anchor]])
        paths = (corners, corners[[0, -1]]) if len(best) < LONG_CHAIN else (corners,)
        stairs = [chart.stairs(path, len(best), self._rng) for path in paths]
        return self._cheapest_among(np.unique(np.vstack([rows, *stairs]), axis=0), limit)

    def _cheapest_among(self, rows: Floats, limit: int) -> Records | None:
        chart = self._chart
        sites, sources = self._sites(chart.places(rows), len(self._members))
        chain = cheapest_chain(sites, self._reach, self._alpha, False, limit)
        path = subset(sites, chain)
        sizes = stack_sizes(path, self._reach)
        if not len(chain) or sizes[0] < 0:
            return None
        raw = np.empty((len(chain), rows.shape[1]))
        raw[path.clean] = chart.raw_rows(self._members[sources[chain[path.clean]]])
        raw[~path.clean] = rows[sources[chain[~path.clean]]]
        return chart.valid.records(raw, sizes)

    def _sites(self, places: Floats, goal_rows: int) -> tuple[Sites, Ints]:
        """Clean rows and `places` as sites, and each one's number among its kind."""
        terrain = self._terrain
        members = np.flatnonzero(np.cumsum(terrain.goal) * terrain.goal <= goal_rows)
        points = np.vstack([terrain.points[members], places])
        clean = np.arange(len(points)) < len(members)
        goal, stackable = np.zeros(len(points), bool), np.ones(len(points), bool)
        goal[clean] = terrain.goal[members]
        stackable[clean] = self._stackable[members]
        need = np.zeros(len(points), np.int64)
        need[~goal] = self._alpha - np.concatenate(
            [self._held, weights_near(terrain, places, self._reach)]
        )
        distance = np.linalg.norm(points, axis=1)
        # Next to another cluster's core point, only a core target is sure of its own cluster.
        contested = (need[clean & ~goal & (distance <= 1)][1:] <= 0).any()
        need[0] *= contested
        order = np.argsort(distance, kind="stable")
        sites = Sites(points, distance, need, clean, stackable, goal)
        return subset(sites, order), np.r_[members, np.arange(len(places))][order]

    @cached_property
    def _held(self) -> Ints:
        """The weight in the ball of each row that is no goal."""
        return weights_near(self._terrain, self._terrain.points[~self._terrain.goal], self._reach)

    @cached_property
    def _stackable(self) -> Mask:
        raw = self._chart.raw_rows(self._members)
        return np.asarray((self._chart.valid.snap(raw) == raw).all(axis=1))

    def _best_ball(self, places: Floats, members: Ints) -> Records | None:
        """The least stack that makes a core point near the target, at a place or a member."""
        chart = self._chart
        raw = np.vstack([chart.rows_at(places), chart.raw_rows(self._members[members])])
        rows = chart.valid.snap(raw)
        stacks = chart.places(rows)
        centres = np.vstack([stacks[: len(places)], self._terrain.points[members]])
        works = (np.linalg.norm([centres, stacks - centres], axis=2) <= self._reach).all(axis=0)
        if not works.any():
            return None
        need = np.maximum(self._alpha - weights_near(self._terrain, centres[works], self._reach), 1)
        return chart.valid.records(rows[works][[need.argmin()]], need.min())


def _useful_rows(rows: Rows) -> Ints:
    """The goal rows, and the others that lie least out of the way to one."""
    others, goals = np.flatnonzero(~rows.goal), np.flatnonzero(rows.goal)
    if len(others) > _MOST_ROWS:
        points, distance = rows.points[others], rows.distance[others]
        anchors = rows.points[spread_out(rows.points, goals, 1.0, _ANCHORS) or [0]]
        onward = np.min([np.linalg.norm(points - anchor, axis=1) for anchor in anchors], axis=0)
        way = np.where(distance <= 1, distance - 1, distance + onward)
        others = others[np.argsort(way, kind="stable")[:_MOST_ROWS]]
    return np.union1d(others, goals)
