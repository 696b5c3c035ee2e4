"""The check for a ramp in a series: a steady climb or fall that drags a rolling band along."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import stdtr

from ld50.core.arrays import Floats, spread_of
from ld50.defence.scan.calibration import Figure, Reasons
from ld50.defence.scan.timeline import Timeline, length

RAMPS = "ramps"
_LENGTHS = ((10, 14, 20, 28), (40, 56, 80, 112, 160, 224, 320, 448, 640, 900, 1280))
"""Short and long ramps are measured apart, since a season is a long ramp too."""
_SMOOTHEST = 0.005
"""Of a series' usual step. A straight line counts as so rough."""


def ramp_figures(timeline: Timeline) -> Iterator[Figure]:
    """Measure the steadiest ramp that ends in each batch. It may begin earlier in the window."""
    new, known = timeline.splits[-1], timeline.features[: timeline.start]
    series = np.clip((timeline.features - np.median(known, axis=0)) / spread_of(known), -1e6, 1e6)
    starts = [split.batch.start for split in timeline.splits]
    for group in _LENGTHS:
        if not (lengths := [n for n in group if n <= length(new.batch) + length(new.recent)]):
            continue
        ramps = [(column, n) for column in range(series.shape[1]) for n in lengths]
        steepest, chances, in_batch = np.zeros(len(starts)), np.ones(len(starts)), []
        for column, n in ramps:
            slopes = _slopes(series[:, column], n)
            highest = np.maximum.reduceat(np.abs(slopes), starts)
            steepest = np.maximum(steepest, highest)
            chances = np.minimum(chances, 2 * stdtr(0.7 * (n - 2), -highest))
            in_batch.append(slopes[timeline.start :])
        chances *= len(ramps) * np.diff([*starts, len(series)])
        suspects = partial(_suspects, timeline, ramps, np.array(in_batch))
        yield Figure(RAMPS, np.log1p(steepest), chances, suspects, weight=1.4)


def _slopes(values: Floats, count: int) -> Floats:
    """Fit a line to each `count` values, and give its slope in standard errors, at its end."""
    rolling, places = pd.Series(values).rolling(count), np.arange(count) - (count - 1) / 2
    along = np.convolve(values, places[::-1] / np.linalg.norm(places))[: len(values)]
    residual = ((count - 1) * rolling.var().to_numpy() - along**2).clip(0) / (count - 2)
    steps = np.abs(np.diff(values))
    step = np.median(steps[steps > 0]) if steps.any() else 1.0
    # On noise, second differences give the same variance. On a ramp that bends they give less.
    bends = pd.Series(values).diff().diff().pow(2).rolling(count - 2).mean().to_numpy().clip(0) / 6
    return np.asarray(np.nan_to_num(along / ((residual * bends) ** 0.25 + _SMOOTHEST * step)))


def _suspects(
    timeline: Timeline,
    ramps: list[tuple[int, int]],
    slopes: Floats,
    too_high: float,
    known: Reasons,
) -> Reasons:
    """Suspect the samples of the steadiest ramp, and of those like it that overlap it."""
    best, end = np.unravel_index(np.abs(slopes).argmax(), slopes.shape)
    (column, count), slope = ramps[best], slopes[best, end]
    is_steep = slopes[best] / slope * abs(slope) >= max(np.expm1(too_high), abs(slope) / 2)
    runs = np.cumsum(~is_steep)
    ends = timeline.start + np.flatnonzero(is_steep & (runs == runs[end]))
    rows = range(ends[0] - count + 1, ends[-1] + 1)
    way = "climb" if slope > 0 else "fall"
    reason = f"ramp: one of {len(rows):,} samples that {way} steadily in {timeline.names[column]}"
    return dict.fromkeys(rows, reason)
