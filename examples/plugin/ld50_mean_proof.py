"""A small in-house detector, and a proof about it that ld50 finds through an entry point.

Claim. If valid values lie in a box, m records move a column's mean from its clean value by at most
m / (n + m) of the way to the box's edge. A target is hidden only once it is near enough to the mean
in every column.
"""

import numpy as np

import ld50


class FarFromMean:
    """Flags a row that is more than `limit` from the mean in any column."""

    def __init__(self, limit=4.0):
        self.limit = limit

    def fit(self, table):
        self.mean = np.asarray(table).mean(axis=0)

    def flags(self, table):
        return (np.abs(np.asarray(table) - self.mean) > self.limit).any(axis=1)


class MeanProof(ld50.Proof):
    def applies(self, problem):
        return type(problem.detector.estimator) is FarFromMean

    def bound(self, problem, enough):
        rows, valid = problem.data.rows, problem.valid
        if not np.isfinite(rows).all() or problem.data.schema.categorical.any():
            return None
        offsets = problem.target - rows.mean(axis=0)
        way = np.abs(offsets) - problem.detector.estimator.limit - 1e-9  # for the attacker
        room = np.where(offsets > 0, valid.high, -valid.low) - np.sign(offsets) * rows.mean(axis=0)
        flagged, never = way > 0, problem.threat.planned_budget + 1
        impossible = bool((room[flagged] <= way[flagged]).any())
        needed = never if impossible else (len(rows) * way / (room - way))[flagged].max(initial=1)
        return ld50.Bound(
            name="mean",
            at_least=int(np.ceil(min(needed, never))),
            assumptions=("no clean row is removed",),
            impossible=impossible,
        )
