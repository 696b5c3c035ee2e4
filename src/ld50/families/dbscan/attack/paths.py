"""Candidate paths: chains of core points in continuous space, not yet made of valid records."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from ld50.core.arrays import Floats, Ints, Mask
from ld50.families.dbscan.attack.ball_weights import SearchArea, weights_near
from ld50.families.dbscan.attack.optimiser import optimise_path

ROUGH, FINE = 40, 240
"""Steps of the optimiser."""
LONG_CHAIN = 20
_CLUMPS, _CLUMP_NEIGHBOURS = 100, 3


@dataclass(frozen=True, eq=False)
class CandidatePath:
    """Sites from the target to a goal row. A span above 1 stands for so many straight hops."""

    sites: Floats
    spans: Floats
    cost: float

    def every_site(self) -> Floats:
        """List the sites, with each span filled in."""
        hops = np.r_[0, np.cumsum(self.spans)]
        return _interpolate(self.sites, hops, np.arange(hops[-1] + 1))


def path_along(area: SearchArea, corners: Floats, extra_hops: int | None) -> CandidatePath:
    """Lay the fewest even hops plus `extra_hops` along the corners, or with None, through each."""
    lengths = np.linalg.norm(np.diff(corners, axis=0), axis=1)
    if extra_hops is None:
        marks = np.r_[0, np.cumsum(np.maximum(np.ceil(lengths / area.reach), 1))]
        places = _interpolate(corners, marks, np.arange(marks[-1] + 1))
    else:
        marks = np.r_[0, np.cumsum(lengths + 1e-12)]
        hops = max(int(np.ceil(marks[-1] / area.reach)) + extra_hops, 2)
        places = _interpolate(corners, marks, np.linspace(0, marks[-1], hops + 1))
    kept = np.flatnonzero(_worth_optimising(area, places))
    return optimised(area, places[kept], np.diff(kept).astype(np.float64), ROUGH)


def optimised(area: SearchArea, sites: Floats, spans: Floats, steps: int) -> CandidatePath:
    """Bend a path for so many steps, and cost it."""
    best, cost = optimise_path(area, np.ascontiguousarray(sites), spans, True, steps)
    return CandidatePath(
        best, spans, np.round(cost) + (spans - 1).sum() / 3 * max(area.min_samples, 3)
    )


def fuller_balls(area: SearchArea, hint: Floats | None) -> Floats:
    """Find centres within reach of the target, each drawn toward some of the rows nearby."""
    target, distance = area.points[0], area.distance
    near = spread_out(area.points, np.flatnonzero((distance > 0) & (distance < 2)), 0.7, 4)
    starts = [*area.points[near] / 2, *([] if hint is None or np.isnan(hint).any() else [hint])]
    chains = (np.array([target, start]) for start in starts)
    return np.array(
        [target, *(optimise_path(area, c, np.ones(1), False, 2 * ROUGH)[0][1] for c in chains)]
    )


def between_clumps(area: SearchArea, held: Ints, anchors: list[int]) -> Floats:
    """Find the first and the last site on the way from each clump of rows to its neighbours.

    `held` is the weight in the ball of each row that is no goal.
    """
    points, others = area.points, np.flatnonzero(~area.goal)
    fullest = others[np.argsort(-held, kind="stable")[: np.sum(held > area.min_samples / 4)]]
    clumps = points[np.unique([0, *anchors, *spread_out(points, fullest, 1.5, _CLUMPS)])]
    gaps = cdist(clumps, clumps)
    near = np.argsort(gaps, axis=1)[:, 1 : 1 + _CLUMP_NEIGHBOURS]
    pairs = np.c_[np.repeat(np.arange(len(near)), near.shape[1]), near.ravel()]
    here, there = np.unique(np.vstack([pairs, pairs[:, ::-1]]), axis=0).T
    hops = np.maximum(np.ceil(gaps[here, there] / area.reach), 2)[:, None]
    return np.asarray(clumps[here] + (clumps[there] - clumps[here]) / hops)


def spread_out(points: Floats, among: Ints, spacing: float, count: int) -> list[int]:
    """Pick the first few of `among` that are `spacing` apart."""
    picked: list[int] = []
    while len(among) and len(picked) < count:
        picked.append(int(among[0]))
        among = among[np.linalg.norm(points[among] - points[among[0]], axis=1) > spacing]
    return picked


def _worth_optimising(area: SearchArea, places: Floats) -> Mask:
    """Mark all sites but whole threes from the middle of long empty stretches."""
    kept = np.ones(len(places), bool)
    if len(places) > LONG_CHAIN:
        empty = weights_near(area, places, 2.5) == 0
        for start, stop in np.flatnonzero(np.diff(np.r_[False, empty, False])).reshape(-1, 2):
            kept[start + 3 : start + 3 + max(stop - start - 6, 0) // 3 * 3] = False
    return kept


def _interpolate(corners: Floats, marks: Floats, wanted: Floats) -> Floats:
    """Find points on the lines through `corners`, which lie at `marks`."""
    leg = np.clip(np.searchsorted(marks, wanted, side="right") - 1, 0, len(marks) - 2)
    share = (wanted - marks[leg]) / (marks[leg + 1] - marks[leg])
    return np.ascontiguousarray(corners[leg] + share[:, None] * (corners[leg + 1] - corners[leg]))
