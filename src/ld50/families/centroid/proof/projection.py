"""Claim: along one direction, no stream moves the centre faster than pushing at the ball's front.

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


def average_records(size: int, way: float) -> int:
    """
    >>> average_records(100, 1.995)
    200
    """
    return ceil(min(max(size * way, 0), MOST_RECORDS))


def infinite_records(size: int, way: float) -> int:
    """The least T with H(N + T) − H(N) ≥ way, for the harmonic numbers H.

    >>> infinite_records(100, 2.0)
    643
    """
    # 1/k is below its integral from k − ½ to k + ½, so this start is never too high.
    records = ceil(min((size + 0.5) * expm1(min(max(way, 0), 50)), MOST_RECORDS))
    while records < 10**9 and digamma(size + records + 1) - digamma(size + 1) < way - 1e-13:
        records += 1
    return records


def window_records(positions: Floats, way: float, enough: int) -> int:
    """Until the mean of `positions` reaches `way`. Beyond `enough`, a coarser bound is given."""
    size = len(positions)
    speed = 2 / (size + 1)
    # Points `speed` apart keep that speed for ever. Shift such a window to just cover this one.
    steady = speed * (np.arange(size) - (size - 1) / 2)
    head_start = float((np.sort(positions) - steady).max())
    coarse = ceil(min((way - head_start) / speed * (1 - 1e-12), MOST_RECORDS))
    return coarse if coarse > enough else _replace_rearmost(np.sort(positions), way, enough + 1)


@kernel
def _replace_rearmost(rising: Floats, way: float, most: int) -> int:
    heap, mean = list(rising), rising.mean()
    for records in range(most):
        if mean >= way:
            return records
        mean += (mean + 1 - heapq.heapreplace(heap, mean + 1)) / len(heap)
    return most
