"""Claim ("front of the ball"): no stream moves the centre faster than the foremost points.

Assumes only that a learned record lies within one radius of the centre.

Project onto the direction. A record lies at most 1 ahead of the centre, so it moves an average-out
centre by at most 1/N, and an infinite-horizon one by 1/(N + t). With a stored window, the best
that any eviction can do is to drop the rearmost point. That step keeps the order between sorted
windows, so the window that always takes it stays ahead of every other, whatever was drawn.
"""

import heapq
from math import ceil, expm1

import numpy as np
from scipy.special import digamma

from ld50.core.arrays import Floats
from ld50.kernels.compiling import kernel

MOST_RECORDS = 10**15
"""Larger bounds are reported as this one, which every JSON reader holds exactly."""


def average_records(size: int, displacement: float) -> int:
    """Give the fewest records that move an average-out centre so far.

    >>> average_records(100, 1.995)
    200
    """
    return ceil(min(max(size * displacement, 0), MOST_RECORDS))


def infinite_records(size: int, displacement: float) -> int:
    """Give the least T with H(N + T) − H(N) ≥ displacement, for the harmonic numbers H.

    >>> infinite_records(100, 2.0)
    643
    """
    # 1/k is below its integral from k − ½ to k + ½, so this start is never too high.
    records = ceil(min((size + 0.5) * expm1(min(max(displacement, 0), 50)), MOST_RECORDS))
    while (
        records < 10**9 and digamma(size + records + 1) - digamma(size + 1) < displacement - 1e-13
    ):
        records += 1
    return records


def window_records(positions: Floats, displacement: float, enough: int) -> int:
    """Bound the records that move the mean of `positions` so far. Past `enough` it is coarser."""
    size = len(positions)
    speed = 2 / (size + 1)
    # Points `speed` apart keep that speed for ever. Shift such a window to just cover this one.
    steady = speed * (np.arange(size) - (size - 1) / 2)
    head_start = float((np.sort(positions) - steady).max())
    coarse = ceil(min((displacement - head_start) / speed * (1 - 1e-12), MOST_RECORDS))
    return (
        coarse
        if coarse > enough
        else _replace_rearmost(np.sort(positions), displacement, enough + 1)
    )


@kernel
def _replace_rearmost(rising: Floats, displacement: float, most: int) -> int:
    """Count the records, up to `most`, if each lands at the front and evicts the rearmost."""
    heap, mean = list(rising), rising.mean()
    for records in range(most):
        if mean >= displacement:
            return records
        mean += (mean + 1 - heapq.heapreplace(heap, mean + 1)) / len(heap)
    return most
