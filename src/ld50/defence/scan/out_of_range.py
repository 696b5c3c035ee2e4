"""The check for single records far out of range.

No shuffling can show that one record is odd: some row is always the most extreme, and it falls in
the batch as often as any. So this check extends the trusted rows' tail as a power law, which errs
toward silence on any lighter tail.
"""

from collections.abc import Sequence

import numpy as np

from ld50.core.arrays import Floats, spread_of
from ld50.defence.scan.result import Check

_TAIL = 50
_PRIOR_EXCESS = 0.5
"""Keeps a tail of nearly equal values from looking like a wall."""


def check_range(trusted: Floats, batch: Floats, names: Sequence[str], level: float) -> Check:
    """Suspect rows so far out that at most a share `level` of clean batches holds one like it."""
    middle, spread = trusted.mean(axis=0), spread_of(trusted)
    outside = (batch < trusted.min(axis=0)) | (batch > trusted.max(axis=0))
    sizes = np.where(outside, np.abs(batch - middle) / spread, 0)
    chances = np.minimum(len(batch) * _tail_chance(_left_out_sizes(trusted), sizes.max(axis=1)), 1)
    reasons = {}
    for row in np.flatnonzero(chances <= level).tolist():
        column = int(sizes[row].argmax())
        reasons[row] = f"out of range: {sizes[row, column]:.3g} deviations out in {names[column]}"
    beyond = outside.any(axis=1).sum()
    summary = f"{beyond:,} beyond the trusted range, {len(reasons):,} of them far"
    return Check("out of range", bool(reasons), summary, float(chances.min()), reasons)


def _left_out_sizes(trusted: Floats) -> Floats:
    """Give each row's largest deviation, in the spread of the others, as a new row's would be."""
    count = len(trusted)
    squares = (trusted - trusted.mean(axis=0)) ** 2
    total = squares.sum(axis=0)
    others = total - squares * count / (count - 1)
    spread = spread_of(trusted, np.sqrt(np.where(others > 1e-9 * total, others, 0) / (count - 1)))
    return np.asarray((np.sqrt(squares) * count / (count - 1) / spread).max(axis=1))


def _tail_chance(known: Floats, sizes: Floats) -> Floats:
    """Give the chance that a new row is as large. The power's own uncertainty widens the tail."""
    tail = np.unique(np.maximum(known, 1.0))[-min(_TAIL, len(known) // 5) - 1 :]
    start, count = tail[0], max(len(tail) - 1, 1)
    excess = np.log(tail / start).sum() + _PRIOR_EXCESS
    share = (np.sum(known > start) + 1) / (len(known) + 1)
    beyond = np.log(np.maximum(sizes, start) / start)
    return np.where(sizes > start, share * (1 + beyond / excess) ** -count, 1.0)
