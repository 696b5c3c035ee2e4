"""The "push" route: send points on the boundary of the ball, towards the target.

It serves every rule whose eviction does not depend on the record, so all but nearest-out.
"""

import numpy as np

from ld50.core.arrays import Floats, Ints
from ld50.detectors.schedules.traffic import Traffic, offer_benign
from ld50.families.centroid.displacement import DisplacementTask, PoisonPlan, StallCheck
from ld50.families.centroid.valid_features import ValidFeatures, project_into_ball
from ld50.kernels.centroid import INFINITE, RANDOM, Window, distance, learn, size_of
from ld50.kernels.compiling import kernel

_FEW_RUNS, _EXACT_CELLS, _MOST_CELLS = 2_000, 250_000, 5_000_000
_PATIENT_CELLS = 20_000_000


def push(
    task: DisplacementTask, limit: int, heading: Floats | None = None, expected: int = 0
) -> PoisonPlan:
    """Keep sending the centre plus `heading` or, with none, the valid point that gains most.

    An attack of about `expected` records that would make a huge report sends each record a few
    times. That costs about half a record for each repeat and radius to go.
    """
    window, limit, width = task.window.copy(), task.most_poison(limit), len(task.target)
    course = np.zeros(0) if heading is None else heading
    # Near the critical share a lucky stretch of traffic can free a centre that seems stuck.
    patience = int(_PATIENT_CELLS * task.traffic.share / width) if task.traffic.share < 1 else 0
    progress = StallCheck(task, limit, patience)
    sent, runs = 0, [(np.zeros((0, width)), np.zeros(0, np.int64))]
    while sent < limit and not progress.stalled(sent, task.remaining(window)):
        # On an infinite horizon the early records count most, so they are never repeated.
        repeats = _repeats(task, window, sent if window.rule == INFINITE else max(expected, sent))
        batch = min(limit - sent, repeats * max(16, min(task.size, 2**18 // width)))
        room = batch if repeats == 1 else 1 + 2 * batch // repeats
        points, counts = np.empty((room, width)), np.zeros(room, np.int64)
        geometry = task.domain, task.target, course, task.radius, task.margin
        used = _push(window, task.traffic, geometry, sent, sent + batch, repeats, points, counts)
        runs.append((points[:used], counts[:used]))
        sent += int(counts.sum())
        if not used or task.remaining(window) <= 0:
            break
    points, counts = (np.concatenate(part) for part in zip(*runs, strict=True))
    return PoisonPlan(points, counts, sent > 0 and task.remaining(window) <= 0)


def _repeats(task: DisplacementTask, window: Window, records: int) -> int:
    """Say how often to send each record. An attack that can be exact grows larger first."""
    width = len(task.target)
    runs = max(1, min(_FEW_RUNS, _MOST_CELLS // width))
    exact = task.window.rule != RANDOM and task.traffic.share == 1 and task.unconstrained
    if records <= runs or (exact and records * width <= _EXACT_CELLS):
        return 1
    return 1 + min(records // runs, max(size_of(window) // 100, records * width // _MOST_CELLS))


@kernel
def _push(
    window: Window,
    traffic: Traffic,
    geometry: tuple[ValidFeatures, Floats, Floats, float, float],
    sent: int,
    until: int,
    repeats: int,
    points: Floats,
    counts: Ints,
) -> int:
    """Send poison from count `sent` to `until`. Write the runs, and give their number."""
    domain, target, heading, radius, margin = geometry
    centre, reach, used, aim = window.centre, radius - margin, 0, np.empty(len(target))
    while sent < until and used < len(points):
        if traffic.share < 1:
            offer_benign(window, radius, traffic, sent)
        if used == 0 or counts[used - 1] == repeats or distance(points[used - 1], centre) > reach:
            size = size_of(window)
            for k in range(len(aim)):
                move = heading[k] if len(heading) else size * (target[k] - centre[k])
                aim[k] = centre[k] + move
            for k, value in enumerate(project_into_ball(domain, centre, reach, aim)):
                points[used, k] = value
            used += 1
        # A record that the gate rejects still lets the benign traffic move the centre.
        if distance(points[used - 1], centre) <= radius:
            learn(window, points[used - 1])
        counts[used - 1] += 1
        sent += 1
        if distance(target, centre) <= reach:
            break
    return used
