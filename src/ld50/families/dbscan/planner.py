"""Planning poison for one target, with eps as the unit.

Chains are first shaped in continuous space: straight to a few goal rows, and by a shortest path
over clean rows and dense spots, each then polished. Their sites become valid records, and a last
shortest path among those and the clean rows picks the chain that is offered.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from ld50.core.arrays import Floats, Ints, Mask
from ld50.core.records import Records
from ld50.families.dbscan.chains import Sites, cheapest_chain, stack_sizes
from ld50.families.dbscan.chart import Chart
from ld50.families.dbscan.polish import Terrain, polish, weights_near

_MOST_ROWS = 500
_GOAL_SITES = 40
_ANCHORS = 3
_CLUMPS, _CLUMP_NEIGHBOURS = 100, 3
_ROUGH, _FINE = 40, 240
_POLISHED_AGAIN = 3
_LONGEST_POLISHED = 20


@dataclass(frozen=True, eq=False)
class _Draft:
    """A chain in continuous space. A span above 1 stands for that many hops in a straight line."""

    sites: Floats
    spans: Floats
    cost: float

    def every_site(self) -> Floats:
        hops = np.r_[0, np.cumsum(self.spans)]
        return _along(self.sites, hops, np.arange(hops[-1] + 1))


class Planner:
    def __init__(self, chart: Chart, alpha: int, reach: float, rng: np.random.Generator) -> None:
        """`reach` is the longest hop, and the radius within which rows are counted on."""
        self._chart, self._alpha, self._reach, self._rng = chart, alpha, reach, rng
        rows = chart.survey.rows
        self._members = _useful_rows(rows.points, rows.distance, rows.goal)
        points, distance, weight, goal = (part[self._members] for part in rows)
        self._terrain = Terrain(points, distance, weight, goal, *chart.box(), alpha, reach)

    def own_cluster(self) -> Records | None:
        """Copies of the target, or of the nearest valid record, until that is a core point."""
        return self._best_ball(self._terrain.points[:1], np.zeros(1, np.int64))

    def shifted_cluster(self, hint: Floats) -> Records | None:
        """One stack in the fullest ball that holds the target. `hint` is a place to start from."""
        terrain = self._terrain
        distance = terrain.distance
        near = _spread_out(terrain.points, np.flatnonzero((distance > 0) & (distance < 2)), 0.7, 4)
        starts = [*terrain.points[near] / 2, *([] if np.isnan(hint).any() else [hint])]
        places = [
            polish(terrain, np.array([terrain.points[0], start]), np.ones(1), False, 2 * _ROUGH)[0][
                1
            ]
            for start in starts
        ]
        places = np.array([terrain.points[0], *places])
        # Rounding to valid values may push a place out of reach; nearer ones stand by.
        places = np.vstack([places * share for share in (1, 0.97, 0.9, 0.75, 0.5)])
        return self._best_ball(places, np.flatnonzero(distance <= self._reach))

    def bridges(
        self, dense_places: Floats | None, enough: int, limit: int
    ) -> Iterator[Records | None]:
        """A straight bridge and then, unless that takes only `enough`, the best after a search."""
        goals = np.flatnonzero(self._terrain.goal)
        anchors = _spread_out(self._terrain.points, goals, 1.0, _ANCHORS)
        lines = [self._terrain.points[[0, anchor]] for anchor in anchors]
        drafts = [self._draft(lines[0], 0)]
        straight = self._realise(drafts, limit)
        yield straight
        if straight is not None and len(straight) <= enough:
            return
        limit = limit if straight is None else len(straight) - 1
        drafts += [self._draft(line, extra) for line in lines for extra in (0, 1)][1:]
        hints = [self._between_clumps(anchors), *([] if dense_places is None else [dense_places])]
        for _ in range(2):
            if min(draft.cost for draft in drafts) <= enough:
                break
            places = np.vstack([*hints, *(draft.sites[1:-1] for draft in drafts)])
            ceiling = min(limit + 1, *(draft.cost for draft in drafts)) + self._alpha // 4
            sites = self._sites(places, leaps=True)[0]
            chain = cheapest_chain(sites, self._reach, self._alpha, True, int(ceiling))
            if len(chain):
                corners = sites.points[chain]
                drafts += [self._draft(corners, extra) for extra in (None, 0, 1)]
            drafts.sort(key=lambda draft: draft.cost)
            drafts += [self._polished(d.sites, d.spans, _FINE) for d in drafts[:_POLISHED_AGAIN]]
        yield self._realise(sorted(drafts, key=lambda draft: draft.cost), limit)

    def _between_clumps(self, anchors: list[int]) -> Floats:
        """The first and last site on the way from each clump of rows to its neighbours."""
        points, others = self._terrain.points, np.flatnonzero(~self._terrain.goal)
        held = self._weights_near(points[others], self._reach)
        fullest = others[np.argsort(-held, kind="stable")[: np.sum(held > self._alpha / 4)]]
        clumps = points[np.unique([0, *anchors, *_spread_out(points, fullest, 1.5, _CLUMPS)])]
        gaps = cdist(clumps, clumps)
        near = np.argsort(gaps, axis=1)[:, 1 : 1 + _CLUMP_NEIGHBOURS]
        pairs = np.c_[np.repeat(np.arange(len(near)), near.shape[1]), near.ravel()]
        here, there = np.unique(np.vstack([pairs, pairs[:, ::-1]]), axis=0).T
        hops = np.maximum(np.ceil(gaps[here, there] / self._reach), 2)[:, None]
        return np.asarray(clumps[here] + (clumps[there] - clumps[here]) / hops)

    def _draft(self, corners: Floats, extra_hops: int | None) -> _Draft:
        """Even hops along the corners, the fewest plus `extra_hops`; with None, through each."""
        lengths = np.linalg.norm(np.diff(corners, axis=0), axis=1)
        if extra_hops is None:
            marks = np.r_[0, np.cumsum(np.maximum(np.ceil(lengths / self._reach), 1))]
            places = _along(corners, marks, np.arange(marks[-1] + 1))
        else:
            marks = np.r_[0, np.cumsum(lengths + 1e-12)]
            hops = max(int(np.ceil(marks[-1] / self._reach)) + extra_hops, 2)
            places = _along(corners, marks, np.linspace(0, marks[-1], hops + 1))
        kept = np.flatnonzero(self._worth_polishing(places))
        return self._polished(places[kept], np.diff(kept).astype(np.float64), _ROUGH)

    def _polished(self, sites: Floats, spans: Floats, steps: int) -> _Draft:
        best, cost = polish(self._terrain, sites, spans, True, steps)
        return _Draft(best, spans, np.round(cost) + (spans - 1).sum() / 3 * max(self._alpha, 3))

    def _worth_polishing(self, places: Floats) -> Mask:
        """All but whole threes of sites from the middle of long empty stretches."""
        kept = np.ones(len(places), bool)
        if len(places) > _LONGEST_POLISHED:
            empty = self._weights_near(places, 2.5) == 0
            for start, stop in np.flatnonzero(np.diff(np.r_[False, empty, False])).reshape(-1, 2):
                kept[start + 3 : start + 3 + max(stop - start - 6, 0) // 3 * 3] = False
        return kept

    def _realise(self, drafts: list[_Draft], limit: int) -> Records | None:
        """The cheapest chain of valid records near the drafts, of which the first is the best."""
        chart, best = self._chart, drafts[0].every_site()
        others = [draft.sites for draft in drafts[1:]]
        corners = chart.rows_at(best)
        rows = chart.valid.snap(np.vstack([corners, *map(chart.rows_at, others)]))
        poison = self._cheapest_among(rows, limit)
        strays = np.abs(chart.places(rows[1 : len(best) - 1]) - best[1:-1]).max(initial=0) > 1e-9
        if not strays or (poison is not None and len(poison) <= drafts[0].cost):
            return poison
        # Valid records are too sparse to stand in for the sites: choose among many of them.
        corners[[0, -1]] = chart.raw_rows(self._members[[0, self._nearest_member(best[-1])]])
        paths = (corners, corners[[0, -1]]) if len(best) < _LONGEST_POLISHED else (corners,)
        stairs = [chart.stairs(path, len(best), self._rng) for path in paths]
        return self._cheapest_among(np.unique(np.vstack([rows, *stairs]), axis=0), limit)

    def _nearest_member(self, place: Floats) -> int:
        return int(np.linalg.norm(self._terrain.points - place, axis=1).argmin())

    def _cheapest_among(self, rows: Floats, limit: int) -> Records | None:
        chart = self._chart
        sites, sources = self._sites(chart.places(rows), leaps=False)
        chain = cheapest_chain(sites, self._reach * (1 + 1e-12), self._alpha, False, limit)
        if not len(chain):
            return None
        path = Sites(*(part[chain] for part in sites))
        sizes = stack_sizes(path, self._reach * (1 + 1e-12))
        if sizes[0] < 0:
            return None
        raw = np.empty((len(chain), rows.shape[1]))
        raw[path.clean] = chart.raw_rows(self._members[sources[chain[path.clean]]])
        raw[~path.clean] = rows[sources[chain[~path.clean]]]
        return chart.valid.records(raw, sizes)

    def _sites(self, places: Floats, leaps: bool) -> tuple[Sites, Ints]:
        """The clean rows and `places` as sites, and each one's number among its kind."""
        terrain = self._terrain
        rank = np.cumsum(terrain.goal) * terrain.goal
        members = np.flatnonzero(rank <= (_GOAL_SITES if leaps else len(rank)))
        points = np.vstack([terrain.points[members], places])
        clean = np.arange(len(points)) < len(members)
        goal, stackable = np.zeros(len(points), bool), np.ones(len(points), bool)
        goal[clean] = terrain.goal[members]
        raw = self._chart.raw_rows(self._members[members])
        stackable[clean] = (self._chart.valid.snap(raw) == raw).all(axis=1)
        need = np.zeros(len(points), np.int64)
        need[~goal] = self._alpha - self._weights_near(points[~goal], self._reach)
        distance = np.linalg.norm(points, axis=1)
        # Next to another cluster's core point, only a core target is sure of its own cluster.
        contested = (need[clean & ~goal & (distance <= 1)][1:] <= 0).any()
        need[0] *= contested
        order = np.argsort(distance, kind="stable")
        parts = (points, distance, need, clean, stackable, goal)
        return Sites(*(part[order] for part in parts)), np.r_[members, : len(places)][order]

    def _best_ball(self, places: Floats, members: Ints) -> Records | None:
        """The least stack that makes a core point near the target, at a place or a member."""
        chart, reach = self._chart, self._reach * (1 + 1e-12)
        raw = np.vstack([chart.rows_at(places), chart.raw_rows(self._members[members])])
        rows = chart.valid.snap(raw)
        stacks = chart.places(rows)
        centres = np.vstack([stacks[: len(places)], self._terrain.points[members]])
        works = (np.linalg.norm([centres, stacks - centres], axis=2) <= reach).all(axis=0)
        if not works.any():
            return None
        need = np.maximum(self._alpha - self._weights_near(centres[works], self._reach), 1)
        return chart.valid.records(rows[works][[need.argmin()]], need.min())

    def _weights_near(self, places: Floats, radius: float) -> Ints:
        return weights_near(self._terrain, np.ascontiguousarray(places), radius)


def _along(corners: Floats, marks: Floats, wanted: Floats) -> Floats:
    """Points on the lines through `corners`, which lie at `marks`."""
    leg = np.clip(np.searchsorted(marks, wanted, side="right") - 1, 0, len(marks) - 2)
    share = (wanted - marks[leg]) / (marks[leg + 1] - marks[leg])
    return np.asarray(corners[leg] + share[:, None] * (corners[leg + 1] - corners[leg]))


def _spread_out(points: Floats, among: Ints, spacing: float, count: int) -> list[int]:
    """The first few of `among` that are `spacing` apart."""
    picked: list[int] = []
    while len(among) and len(picked) < count:
        picked.append(int(among[0]))
        among = among[np.linalg.norm(points[among] - points[among[0]], axis=1) > spacing]
    return picked


def _useful_rows(points: Floats, distance: Floats, goal: Mask) -> Ints:
    """The goal rows, and the others that lie least out of the way to one."""
    others = np.flatnonzero(~goal)
    if len(others) > _MOST_ROWS:
        anchors = points[_spread_out(points, np.flatnonzero(goal), 1.0, _ANCHORS) or [0]]
        onward = np.min([np.linalg.norm(points[others] - a, axis=1) for a in anchors], axis=0)
        way = np.where(distance[others] <= 1, distance[others] - 1, distance[others] + onward)
        others = others[np.argsort(way, kind="stable")[:_MOST_ROWS]]
    return np.union1d(others, np.flatnonzero(goal))
