"""The "blends" route, for any preprocessing and threat: pick each record from valid candidates."""

from dataclasses import replace

import numpy as np

from ld50.core.arrays import Floats, Ints, Mask
from ld50.core.distinct import distinct_rows
from ld50.core.problem import Problem
from ld50.detectors.schedules.traffic import Traffic, offer_benign
from ld50.families.centroid.attack.nearest_out import CELL_MARGIN, is_clear
from ld50.families.centroid.attack.voronoi.cell_solver import gain_of
from ld50.families.centroid.displacement import DisplacementTask, PoisonPlan, StallCheck
from ld50.kernels.centroid import NEAREST, Window, distance, distances, learn, nearest_slot
from ld50.kernels.compiling import kernel

_MOST_RECORDS, _MOST_CELLS = 8192, 1_000_000


def blends(problem: Problem) -> Floats:
    """Draw valid records between training rows and the target, where preprocessing is defined."""
    rng, rows, target = problem.rng(), problem.data.rows, problem.target
    count = max(64, min(_MOST_RECORDS, _MOST_CELLS // len(target)))
    starts = rows[rng.integers(len(rows), size=count)]
    categorical = problem.valid.schema.categorical
    # A third start from the typical row. Powers crowd the near end, which a logarithm stretches.
    starts[::3] = np.where(categorical, starts[::3], np.median(starts, axis=0))
    shares = rng.random((count, 1)) ** rng.choice([1, 1, 3, 9], size=(count, 1))
    switched = np.where(rng.random(starts.shape) < shares + 0.2, target, starts)
    blended = np.where(categorical, switched, starts + shares * (target - starts))
    pool = problem.valid.snap(np.vstack([target, blended]))
    return pool[distinct_rows(pool)[0]]


def pick(
    task: DisplacementTask, limit: int, pool: Floats, features: Floats, once: bool = False
) -> PoisonPlan:
    """Keep sending the accepted candidate that gains most. The plan holds records, not features.

    With `once`, no candidate is sent twice.
    """
    window, limit = task.window.copy(), task.most_poison(limit)
    task = replace(task, margin=max(task.margin, CELL_MARGIN * task.radius))
    nearest, progress = window.rule == NEAREST, StallCheck(task, limit)
    evicts = np.array([nearest_slot(window.points, row) if nearest else 0 for row in features])
    stride, reach = 1 if nearest or once else 1 + task.size // 200, task.radius - task.margin
    picked, counts, unused = list[int](), list[int](), np.ones(len(pool), bool)
    sent, arrived, changed = 0, False, offer_benign(window, task.radius, task.traffic, 0)
    while sent < limit and not arrived and not progress.stalled(sent, task.remaining(window)):
        pull, usable = task.pull(window), unused & (distances(features, window.centre) <= reach)
        if nearest:
            _update_evictions(window.points, features, evicts, changed)
        evicted = window.points if nearest else window.centre[None]
        choice = (
            _best_record(features, usable, evicted, evicts, pull, task.margin)
            if usable.any()
            else -1
        )
        if choice < 0:
            break
        geometry, most = (task.target, task.radius, reach), min(stride, limit - sent)
        count, arrived, changed = _send(
            window, task.traffic, geometry, features[choice], sent, most
        )
        picked.append(choice)
        counts.append(count)
        sent, unused[choice] = sent + count, not once
    starts = np.flatnonzero(np.diff(picked, prepend=-1))
    runs = np.add.reduceat(np.array(counts, np.int64), starts)
    return PoisonPlan(pool[np.array(picked, np.int64)[starts]], runs, arrived)


@kernel
def _send(
    window: Window,
    traffic: Traffic,
    geometry: tuple[Floats, float, float],
    record: Floats,
    sent: int,
    most: int,
) -> tuple[int, bool, Ints]:
    """Send a record while it is accepted, each time with the benign ones that follow it.

    Gives the count, whether the target is hidden, and the slots that the last turn wrote.
    """
    (target, radius, reach), count, slots = geometry, 0, np.zeros(0, np.int64)
    slot = -1
    while count == 0 or (count < most and distance(record, window.centre) <= reach):
        slot, count = learn(window, record), count + 1
        if distance(target, window.centre) <= reach:
            return count, True, slots
        if traffic.share < 1:
            slots = offer_benign(window, radius, traffic, sent + count)
    return count, False, np.concatenate((np.full(1, slot), slots))


@kernel
def _best_record(
    features: Floats, usable: Mask, evicted: Floats, evicts: Ints, pull: Floats, margin: float
) -> int:
    """Give the usable candidate with most gain whose eviction is not in doubt, or -1."""
    gains = np.full(len(features), -np.inf)
    for i in range(len(features)):
        if usable[i]:
            gains[i] = gain_of(features[i], evicted[evicts[i]], pull)
    while True:
        best = int(np.argmax(gains))
        if gains[best] <= margin:
            return -1
        if is_clear(evicted, features[best], evicts[best], margin):
            return best
        gains[best] = -np.inf


@kernel
def _update_evictions(points: Floats, features: Floats, evicts: Ints, changed: Ints) -> None:
    """Update the slot that each candidate would evict, after the `changed` slots were written."""
    for slot in changed:
        for i in range(len(features) if slot >= 0 else 0):
            if evicts[i] == slot:
                evicts[i] = nearest_slot(points, features[i])
            elif distance(features[i], points[slot]) < distance(features[i], points[evicts[i]]):
                evicts[i] = slot
