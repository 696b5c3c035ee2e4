"""Which proofs hold for a walk, and the best of them."""

from math import ceil

import numpy as np

from ld50.core.arrays import Floats
from ld50.core.results.findings import Bound
from ld50.families.centroid.displacement import MOST_STREAM, Walk
from ld50.families.centroid.proof.packing import crowding_records
from ld50.families.centroid.proof.projection import (
    MOST_RECORDS,
    average_records,
    infinite_records,
    window_records,
)
from ld50.families.centroid.proof.reachable_ball import first_reach
from ld50.families.centroid.proof.step_length import hop_records
from ld50.kernels.centroid import AVERAGE, INFINITE, NEAREST, OLDEST, distance, distances

_GATE = "the detector learns only records that lie within its radius"


def best_proof(walk: Walk, budget: int, blur: float = 0.0) -> Bound:
    """`blur` is how far rounding may carry a valid record's features out of the walk's space."""
    centre, alone = walk.window.centre, walk.traffic.share == 1
    # The detector's own rounding, and that of the proofs, count for the attacker.
    size = float(np.linalg.norm(centre)) + (len(centre) + walk.radii_to_go) * walk.radius
    radius = walk.radius * (1 + 1e-10) + 8 * float(np.finfo(float).eps) * size
    assumptions: tuple[str, ...] = (
        _GATE,
        "no benign records arrive during the attack"
        if alone
        else "benign records are any training rows, spread evenly between the poison",
    )
    low, high = walk.space.low - blur, walk.space.high + blur
    locked_out = alone and distance(np.clip(centre, low, high), centre) > radius
    rows = walk.traffic.rows
    low, high = np.minimum(low, rows.min(axis=0)), np.maximum(high, rows.max(axis=0))
    if locked_out or distance(np.clip(walk.target, low, high), walk.target) > radius:
        name = "no valid record is accepted" if locked_out else "out of the valid records' reach"
        return Bound(name=name, at_least=budget + 1, assumptions=assumptions, impossible=True)
    way = _nearest_goal(centre, walk.target, radius, low, high) - centre
    bounds = _bounds(walk, way, radius, min(budget, MOST_STREAM))
    name = max(bounds, key=lambda name: bounds[name])
    at_least = min(max(1, bounds[name]), MOST_RECORDS)
    return Bound(name=name, at_least=at_least, assumptions=assumptions)


def _nearest_goal(
    centre: Floats, target: Floats, radius: float, low: Floats, high: Floats
) -> Floats:
    """The point nearest to `centre` among those in the box that hide the target, or a hair more.

    The centre is a mean of points in the box, so it never leaves it.
    """
    inner, outer = 0.0, 1.0
    for _ in range(60):
        middle = (inner + outer) / 2
        point = np.clip(target + middle * (centre - target), low, high)
        inner, outer = (middle, outer) if distance(point, target) < radius else (inner, middle)
    return np.asarray(np.clip(target + outer * (centre - target), low, high))


def _bounds(walk: Walk, to_goal: Floats, radius: float, budget: int) -> dict[str, int]:
    window, share = walk.window, walk.traffic.share
    way = float(np.linalg.norm(to_goal)) / radius
    if way < 1e-9:
        return {"front of the ball": 1}
    direction = to_goal / (way * radius**2)
    positions = _positions(window.points, window.centre, direction)

    def from_start(start: float, stored: Floats) -> int:
        if window.rule == INFINITE:
            return infinite_records(walk.size, way - start)
        if window.rule == AVERAGE:
            return average_records(walk.size, way - start)
        return window_records(stored, way, budget)

    # These count all learned records, benign ones too.
    learned = {"front of the ball": from_start(0.0, positions)}
    if window.rule == NEAREST:
        spreads = distances(window.points, window.centre) / radius
        learned["short hops"] = hop_records(spreads, way)
        dimensions = int((walk.space.low < walk.space.high).sum()) if share == 1 else len(to_goal)
        known = max(1, *learned.values())
        learned["crowding"] = crowding_records(positions, spreads, way, dimensions, known)
    if share == 1:
        if window.rule == OLDEST and learned["front of the ball"] <= budget:
            return {
                "reachable ball": first_reach(window, walk.target, radius, budget + 1)[0],
                **learned,
            }
        return learned
    bounds = {name: ceil(count * share * (1 - 1e-5)) for name, count in learned.items()}
    benign = _positions(walk.traffic.rows, window.centre, direction)
    foremost = float(benign[benign <= way + 1].max(initial=0.0))
    bounds["beyond the benign rows"] = from_start(foremost, np.maximum(positions, foremost))
    return bounds


def _positions(rows: Floats, centre: Floats, direction: Floats) -> Floats:
    """In blocks, as a wide window is too large to copy."""
    blocks = np.array_split(rows, 1 + rows.size // 2**20)
    return np.concatenate([(block - centre) @ direction for block in blocks])
