"""Claim ("short hops"): under nearest-out, record t moves a point at most `longest_steps[t]`.

Assumes only that a learned record lies within one radius of the centre.

A step is the record's distance from its nearest point. That is at most its root mean square
distance from all points, which is at most √(1 + V) for the window's variance V, and V grows by at
most 1/N a record. It is also at most its distance from the record before, which is still in the
window and lies within 1 + (that step)/N of the centre. The centre moves by a step over N.
"""

from math import ceil

import numpy as np

from ld50.core.arrays import Floats
from ld50.families.centroid.proof.projection import MOST_RECORDS
from ld50.kernels.compiling import kernel

_MOST_STEPS = 2_000_000


def longest_steps(spreads: Floats, count: int) -> Floats:
    """Bound each of the first `count` steps, given the window points' distances to the centre."""
    variance, first = float(np.mean(spreads**2)), 1 + float(spreads.min())
    return _step_limits(len(spreads), variance, first, count)


def step_records(spreads: Floats, displacement: float) -> int:
    """Give the fewest records whose longest steps add up to the displacement."""
    size = len(spreads)
    covered = (
        np.cumsum(longest_steps(spreads, min(ceil(size * displacement) + 2, _MOST_STEPS))) / size
    )
    if covered[-1] >= displacement:
        return int(np.searchsorted(covered, displacement)) + 1
    # Later steps stay below the greater of the last one and the fixed point of 2 + step/N.
    later = max(size * (covered[-1] - covered[-2]), 2 * size / max(size - 1, 1)) * (1 + 1e-6)
    return len(covered) + ceil(min(size * (displacement - covered[-1]) / later, MOST_RECORDS))


@kernel
def _step_limits(size: int, variance: float, first: float, count: int) -> Floats:
    steps, beside_last = np.empty(count), first
    for t in range(count):
        steps[t] = min(np.sqrt(1 + variance + t / size), beside_last)
        beside_last = 2 + steps[t] / size
    return steps
