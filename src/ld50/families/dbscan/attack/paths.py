"""Chains of core points in continuous space, before they are made of valid records."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from ld50.core.arrays import Floats, Ints, Mask
from ld50.families.dbscan.attack.ball_weights import Terrain, weights_near
from ld50.families.dbscan.attack.optimiser import polish

ROUGH, FINE = 40, 240
"""Steps of polishing."""
LONG_CHAIN = 20
_CLUMPS, _CLUMP_NEIGHBOURS = 100, 3


@dataclass(frozen=True, eq=False)
class Draft:
    """From the target to a goal row. A span above 1 stands for so many hops in a straight line."""

    sites: Floats
    spans: Floats
    cost: float

    def every_site(self) -> Floats:
        hops = np.r_[0, np.cumsum(self.spans)]
        return _along(self.sites, hops, np.arange(hops[-1] + 1))


def draft_along(terrain: Terrain, corners: Floats, extra_hops: int | None) -> Draft:
    """Even hops along the corners, the fewest plus `extra_hops`; with None, through each."""
    lengths = np.linalg.norm(np.diff(corners, axis=0), axis=1)
    if extra_hops is None:
        marks = np.r_[0, np.cumsum(np.maximum(np.ceil(lengths / terrain.reach), 1))]
        places = _along(corners, marks, np.arange(marks[-1] + 1))
    else:
        marks = np.r_[0, np.cumsum(lengths + 1e-12)]
        hops = max(int(np.ceil(marks[-1] / terrain.reach)) + extra_hops, 2)
        places = _along(corners, marks, np.linspace(0, marks[-1], hops + 1))
    kept = np.flatnonzero(_worth_polishing(terrain, places))
    return polished(terrain, places[kept], np.diff(kept).astype(np.float64), ROUGH)


def polished(terrain: Terrain, sites: Floats, spans: Floats, steps: int) -> Draft:
    best, cost = polish(terrain, np.ascontiguousarray(sites), spans, True, steps)
    return Draft(best, spans, np.round(cost) + (spans - 1).sum() / 3 * max(terrain.alpha, 3))


def fuller_balls(terrain: Terrain, hint: Floats | None) -> Floats:
    """Centres within reach of the target, each drawn toward some of the rows nearby."""
    target, distance = terrain.points[0], terrain.distance
    near = spread_out(terrain.points, np.flatnonzero((distance > 0) & (distance < 2)), 0.7, 4)
    starts = [*terrain.points[near] / 2, *([] if hint is None or np.isnan(hint).any() else [hint])]
    chains = (np.array([target, start]) for start in starts)
    return np.array(
        [target, *(polish(terrain, c, np.ones(1), False, 2 * ROUGH)[0][1] for c in chains)]
    )


def between_clumps(terrain: Terrain, held: Ints, anchors: list[int]) -> Floats:
    """The first and the last site on the way from each clump of rows to its neighbours.

    `held` is the weight in the ball of each row that is no goal.
    """
    points, others = terrain.points, np.flatnonzero(~terrain.goal)
    fullest = others[np.argsort(-held, kind="stable")[: np.sum(held > terrain.alpha / 4)]]
    clumps = points[np.unique([0, *anchors, *spread_out(points, fullest, 1.5, _CLUMPS)])]
    gaps = cdist(clumps, clumps)
    near = np.argsort(gaps, axis=1)[:, 1 : 1 + _CLUMP_NEIGHBOURS]
    pairs = np.c_[np.repeat(np.arange(len(near)), near.shape[1]), near.ravel()]
    here, there = np.unique(np.vstack([pairs, pairs[:, ::-1]]), axis=0).T
    hops = np.maximum(np.ceil(gaps[here, there] / terrain.reach), 2)[:, None]
    return np.asarray(clumps[here] + (clumps[there] - clumps[here]) / hops)


def spread_out(points: Floats, among: Ints, spacing: float, count: int) -> list[int]:
    """The first few of `among` that are `spacing` apart."""
    picked: list[int] = []
    while len(among) and len(picked) < count:
        picked.append(int(among[0]))
        among = among[np.linalg.norm(points[among] - points[among[0]], axis=1) > spacing]
    return picked


def _worth_polishing(terrain: Terrain, places: Floats) -> Mask:
    """All but whole threes of sites from the middle of long empty stretches."""
    kept = np.ones(len(places), bool)
    if len(places) > LONG_CHAIN:
        empty = weights_near(terrain, places, 2.5) == 0
        for start, stop in np.flatnonzero(np.diff(np.r_[False, empty, False])).reshape(-1, 2):
            kept[start + 3 : start + 3 + max(stop - start - 6, 0) // 3 * 3] = False
    return kept


def _along(corners: Floats, marks: Floats, wanted: Floats) -> Floats:
    """Points on the lines through `corners`, which lie at `marks`."""
    leg = np.clip(np.searchsorted(marks, wanted, side="right") - 1, 0, len(marks) - 2)
    share = (wanted - marks[leg]) / (marks[leg + 1] - marks[leg])
    return np.ascontiguousarray(corners[leg] + share[:, None] * (corners[leg + 1] - corners[leg]))
