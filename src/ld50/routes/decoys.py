"""Decoys: records odder than the target, which use up a detector's quota of alarms.

They depend on the target only through the valid values, so targets share them and their refits.
"""

from contextlib import suppress

import numpy as np

from ld50.core.arrays import Floats, thinned
from ld50.core.contract import Detector
from ld50.core.errors import InputError
from ld50.core.problem import Problem
from ld50.core.recent import Recent
from ld50.routes.column_statistics import affordable, span_of, statistics_of

CANDIDATES = 1024
MOST_RECORDED, _RECORDED_PER_DECOY = 20_000, 200
ODDEST = 64
"""The best-scoring candidates are used up before any other."""


class Decoys:
    """Makes the decoys for one detector, and keeps the latest."""

    def __init__(self, detector: Detector) -> None:
        self._detector, self._stats = detector, statistics_of(detector.data)
        self._made = Recent[Floats](8)

    def rows(self, problem: Problem) -> Floats:
        """Give valid records, each odd and far from those before it."""
        valid, stats, reach = problem.valid, self._stats, 10 * span_of(problem)
        low = valid.clip(np.maximum(stats.middle - reach, stats.floor))
        high = valid.clip(stats.middle + reach)
        categories = (allowed.tobytes() for allowed in valid.categories.values())
        key = low.tobytes(), high.tobytes(), valid.whole.tobytes(), problem.seed, *categories
        threat = problem.threat
        # Refused records are repaired from the target, and a ban on duplicates excludes it.
        is_own = not threat.duplicates if threat.recorded else threat.valid is not None
        limits = threat.model_dump_json(), valid.gaps.tobytes()
        own = problem.goal.target.rows.tobytes() * is_own
        return self._made.get((key, limits, own), lambda: self._make(problem, low, high))

    def _make(self, problem: Problem, low: Floats, high: Floats) -> Floats:
        """Draw records between the limits, and sort them by how odd the detector finds them."""
        stats, rng = self._stats, problem.rng()
        shape = affordable(CANDIDATES, len(low)), len(low)
        # Most values sit at a limit. The rest keep the decoys apart where there are few corners.
        shares = np.clip(rng.uniform(-1, 2, shape), 0, 1)
        rows = low + shares * (high - low)
        for column, allowed in problem.valid.categories.items():
            rows[:, column] = rng.choice(allowed, len(rows))
        recorded = problem.valid.recorded
        if recorded is not None and len(recorded):
            rows = thinned(recorded, MOST_RECORDED)
        else:
            rows = np.unique(problem.valid.snap(rows), axis=0)
        oddness = np.abs((rows - stats.middle) / stats.spread).sum(axis=1)
        with suppress(InputError), self._detector.asking():  # the replay will report an error
            scores = self._detector.clean.margins(rows)
            oddness = oddness if scores is None else scores
        rows = rows[np.argsort(-oddness, kind="stable")]
        if recorded is not None:  # most are normal, and would only lower the threshold
            rows = rows[: min(shape[0], max(1, len(rows) // _RECORDED_PER_DECOY))]
        scale = np.where(high > low, high - low, 1)
        return np.vstack([_farthest_first(rows[:ODDEST], scale), rows[ODDEST:]])


def _farthest_first(rows: Floats, scale: Floats) -> Floats:
    """Order the rows so that each is as far as can be from those before it."""
    order, gaps = [0], np.full(len(rows), np.inf)
    while len(order) < len(rows):
        gaps = np.minimum(gaps, np.linalg.norm((rows - rows[order[-1]]) / scale, axis=1))
        gaps[order[-1]] = -1
        order.append(int(gaps.argmax()))
    return rows[order]
