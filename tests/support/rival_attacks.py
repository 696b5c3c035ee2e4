"""Attacks that ld50 did not plan, each with fewer records than a proof says are needed."""

import numpy as np
from dbscan_oracles import goal_rows, least_poison_on_grid
from random_detectors import Stream
from scipy.spatial.distance import cdist
from sklearn.cluster import DBSCAN

from ld50 import OnlineCentroid
from ld50.core.schema import LARGEST_VALUE
from ld50.kernels.centroid import draw

MOST_RECORDS = 40
_ATTACKERS = 24


def rivals(rng, judge, target, bracket, limits, known):
    """By name. `known` holds ld50's attacks on this target, and then those on the others."""
    count, tables = min(bracket.at_least - 1, MOST_RECORDS), judge.tables
    yield "copies", np.tile(target, (count, 1))
    if type(judge.detector) is DBSCAN:
        yield "fullest ball", _best_stack(rng, judge, target, bracket, limits, count)
    if type(judge.detector) is OnlineCentroid and bracket.threat.share == 1 and count <= 12:
        yield "swarm", _swarm(rng, judge, target, limits, count)
    if rng.random() < 0.02 and tables.dtype == np.float64 and not tables.text:
        yield "huge", np.copysign(LARGEST_VALUE, target)[None]
    # One blind try, since each costs a full fit.
    choice = rng.integers(4)
    if choice == 0 and known:
        poison = known[0] if rng.random() < 0.7 else known[rng.integers(len(known))]
        kept = np.sort(rng.permutation(len(poison))[:count])
        yield "thinned", poison[kept]
    elif isinstance(judge, Stream):
        return
    elif choice == 1:
        yield "planted", np.resize(tables.withheld, (count, len(target)))
    elif choice == 2:
        nearest = tables.rows[np.linalg.norm(tables.rows - target, axis=1).argsort()[:4]]
        shares = np.linspace(0, 1, rng.integers(1, count + 1) + 2)[1:-1, None]
        sites = target + shares * (nearest[rng.integers(len(nearest))] - target)
        yield "line", np.resize(sites, (count, len(target)))
    else:
        far = target + rng.normal(size=(count, len(target))) * tables.unit * 10 ** rng.uniform(0, 4)
        copied = rng.random((count, 1)) < rng.choice([0, 0.5, 1])
        yield "copies and decoys", np.where(copied, target, far)


def _best_stack(rng, judge, target, bracket, limits, count):
    """All records at the fullest of many places beside the target."""
    eps, clean = judge.detector.eps, np.vstack([judge.tables.rows, target])
    ways = np.vstack([clean - target, rng.normal(size=(60, len(target))) * eps])
    ways *= eps / np.maximum(np.linalg.norm(ways, axis=1, keepdims=True), eps)
    sites = limits.nearest(target + np.vstack([ways, ways / 2]))
    near = cdist(sites, clean) <= eps
    weights = near.sum(axis=1) * near[:, -1]
    if bracket.goal == "join" or weights.max() + count < judge.detector.min_samples:
        return None
    return np.tile(sites[weights.argmax()], (count, 1))


def _swarm(rng, judge, target, limits, count):
    """Many attackers at once, each pushing a little askew. The first to arrive, if any does."""
    radius, window, rule = judge.clean.radius_, judge.clean.window_, judge.detector.rule
    size, everyone = window.capacity, np.arange(_ATTACKERS)
    points = np.tile(judge.tables.rows[-size:], (_ATTACKERS, 1, 1))
    centres, sent = points.mean(axis=1), []
    skew = np.linspace(0, 1, _ATTACKERS)[:, None] ** 2 * radius
    for turn in range(count):
        ways = target - centres + rng.normal(size=centres.shape) * skew
        ways *= (1 - 1e-9) * radius / np.linalg.norm(ways, axis=1, keepdims=True)
        sent.append(records := limits.nearest(centres + ways))
        accepted = np.linalg.norm(records - centres, axis=1, keepdims=True) <= radius
        if rule in ("average", "infinite"):
            centres += accepted * (records - centres) / (size + (rule == "infinite") * (turn + 1))
        else:
            slots = turn % size if rule == "oldest" else draw(window.key, size + turn, size)
            if rule == "nearest":
                slots = np.linalg.norm(points - records[:, None], axis=2).argmin(axis=1)
            points[everyone, slots] = np.where(accepted, records, points[everyone, slots])
            centres = points.mean(axis=1)
        gaps = np.linalg.norm(target - centres, axis=1)
        if gaps.min() <= radius:
            return np.array(sent)[:, gaps.argmin()]
    return None


def least_on_grid(judge, target, bracket, limits):
    """For plain DBSCAN on a few integers: the exact dose over a grid, or None."""
    tables, detector = judge.tables, judge.detector
    if type(detector) is not DBSCAN or tables.quirk != "integers" or len(tables.rows) > 20:
        return None
    clean = np.vstack([tables.rows, target])
    axes = [np.arange(column.min(), column.max() + 1) for column in clean.T]
    # The integer program may also copy any clean row or the target.
    if np.prod([len(axis) for axis in axes]) > 30 or not limits.allow(clean):
        return None
    sites = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(axes))
    sites = sites[[limits.allow(site[None]) for site in sites]]
    goal = goal_rows(detector, tables.rows, judge.cluster) if bracket.goal == "join" else None
    return least_poison_on_grid(
        tables.rows, target, sites, detector.eps, detector.min_samples, goal
    )
