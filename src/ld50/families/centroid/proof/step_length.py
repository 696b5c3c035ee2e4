"""Claim: under nearest-out, record t moves one point by at most `longest_hops[t]`.

Assumes only that a learned record lies within one radius of the centre.

A hop is the record's distance from its nearest point. That is at most its root mean square
distance from all points, which is at most √(1 + V) for the window's variance V, and V grows by at
most 1/N a record. It is also at most its distance from the record before, which is still in the
window and lies within 1 + (that hop)/N of the centre. The centre moves by a hop over N.
"""

from math import ceil

import numpy as np

from ld50.core.arrays import Floats
from ld50.families.centroid.proof.projection import MOST_RECORDS
from ld50.kernels.compiling import kernel

_MOST_HOPS = 2_000_000


def longest_hops(spreads: Floats, count: int) -> Floats:
    """From the window points' distances to the centre."""
    variance, first = float(np.mean(spreads**2)), 1 + float(spreads.min())
    return _hops(len(spreads), variance, first, count)


def hop_records(spreads: Floats, way: float) -> int:
    size = len(spreads)
    covered = np.cumsum(longest_hops(spreads, min(ceil(size * way) + 2, _MOST_HOPS))) / size
    if covered[-1] >= way:
        return int(np.searchsorted(covered, way)) + 1
    # Later hops stay below the greater of the last one and the fixed point of 2 + hop/N.
    later = max(size * (covered[-1] - covered[-2]), 2 * size / max(size - 1, 1)) * (1 + 1e-6)
    return len(covered) + ceil(min(size * (way - covered[-1]) / later, MOST_RECORDS))


@kernel
def _hops(size: int, variance: float, first: float, count: int) -> Floats:
    hops, beside_last = np.empty(count), first
    for t in range(count):
        hops[t] = min(np.sqrt(1 + variance + t / size), beside_last)
        beside_last = 2 + hops[t] / size
    return hops
