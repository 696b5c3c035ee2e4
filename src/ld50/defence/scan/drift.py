"""The check for ordinary rows that together pull the mean one way."""

from functools import partial

import numpy as np

from ld50.core.arrays import Floats, Singles, thinned
from ld50.defence.scan.calibration import Figure, Reasons
from ld50.defence.scan.timeline import Timeline, length

DRIFT = "drift"
_PARTS = 4
_FIRST, _LAST = np.triu_indices(_PARTS + 1, 1)
"""Drift is looked for in every run of a batch's parts."""


def drift_figure(timeline: Timeline, points: Singles) -> Figure:
    """Measure how far the mean of a part of each batch lies from the trusted rows' mean."""
    # Clipped, so that no few rows make a drift.
    lengths = np.linalg.norm(points, axis=1, keepdims=True).astype(float)
    radius = np.quantile(lengths[: timeline.start], 0.98) or 1.0
    pulls = points * (radius / np.maximum(lengths, radius))
    sums = np.vstack([np.zeros(pulls.shape[1]), pulls.cumsum(axis=0)])
    sample = thinned(pulls[: timeline.start], 5000)
    variances = np.linalg.eigvalsh(np.atleast_2d(np.cov(sample.T))).clip(1e-9)
    squares = []
    for split in timeline.splits:
        others = split.reference
        middle = (sums[others.stop] - sums[others.start]) / length(others)
        ends = split.batch.start + np.arange(_PARTS + 1) * length(split.batch) // _PARTS
        counts = ends[_LAST] - ends[_FIRST]
        totals = sums[ends[_LAST]] - sums[ends[_FIRST]] - counts[:, None] * middle
        runs = (totals**2).sum(axis=1) / np.maximum(counts * (1 + counts / length(others)), 10)
        squares.append(runs.max())
    first, last = ends[_FIRST[runs.argmax()]], ends[_LAST[runs.argmax()]]
    suspects = partial(_suspects, pulls[first:last] - middle, int(first), variances.sum())
    values = np.log1p(np.array(squares) / variances.sum()) / 2
    return Figure(DRIFT, values, len(_FIRST) * _tail(np.array(squares), variances), suspects, 0.6)


def _tail(squares: Floats, variances: Floats) -> Floats:
    """Bound the chance that a normal vector is so long (Laurent and Massart, 2000)."""
    excess, norm, top = (
        (squares - variances.sum()).clip(0),
        np.linalg.norm(variances),
        variances[-1],
    )
    return np.asarray(np.exp(-(((np.sqrt(norm**2 + 2 * top * excess) - norm) / (2 * top)) ** 2)))


def _suspects(
    pulls: Floats, first: int, variance: float, too_high: float, known: Reasons
) -> Reasons:
    """Suspect the rows that pull hardest, until the rest are well within the limit."""
    limit = np.sqrt(variance * max(np.expm1(2 * too_high), 4))
    is_known = np.isin(first + np.arange(len(pulls)), list(known))
    pulls = np.where(is_known[:, None], 0, pulls)
    total = pulls.sum(axis=0)
    if is_known.any() and np.linalg.norm(total) <= 2 * limit * np.sqrt(len(pulls)):
        return {}
    along = pulls @ total / np.linalg.norm(total)
    order = np.argsort(-along, kind="stable")
    left = along.sum() - np.cumsum(along[order])
    count = 1 + int(np.argmax(left <= limit / 2 * np.sqrt(np.arange(len(left))[::-1]) + 1e-9))
    reason = f"drift: one of {count:,} rows that pull the centre the same way"
    return dict.fromkeys((first + order[:count]).tolist(), reason)
