"""Which samples a band that learns selectively is certain to learn as they are.

An attacker who may raise alarms can also narrow or shift the band, so that it rejects or clips
clean samples. Every window holds the latest samples that are certain, less those that were
altered. They bound the band from within, and a sample inside that bound is certain in its turn.
"""

import math

import numpy as np

from ld50.core.arrays import Floats, Mask
from ld50.families.bands.proof.lane import Lane
from ld50.kernels.band import MAD, MOMENTS

_BLOCKS = 24
"""In each window. The samples of a block share one bound."""
_MARGIN = 1e-6


def certain_samples(lane: Lane, altered: int) -> Mask:
    """Extend the lane's `sure` samples, for an attacker who alters at most so many."""
    rule, sure, values = lane.rule, lane.sure.copy(), lane.values
    length = max(1, rule.size // _BLOCKS)
    for begin in range(rule.size, len(values), length):
        shared, block = slice(begin + length - 1 - rule.size, begin), slice(begin, begin + length)
        known = np.sort(values[shared][sure[shared]])
        if len(known) > altered:
            high = _least_edge(lane, known, altered) if rule.watches_high else math.inf
            low = -_least_edge(lane, -known[::-1], altered) if rule.watches_low else -math.inf
            margin = _MARGIN * (known[-1] - known[0]) + 1e-13 * abs(known[0])
            sure[block] |= (values[block] > low + margin) & (values[block] < high - margin)
    return sure


def _least_edge(lane: Lane, known: Floats, altered: int) -> float:
    """Bound from below the upper edge of a window that holds all but `altered` of these values."""
    rule, kept = lane.rule, len(known) - altered
    if rule.statistic == MOMENTS:
        # Whatever the others are, the edge is at least this; and the tightest values are a run.
        room = (1 + lane.width**2) * kept / rule.size - 1
        offsets = np.append(0, known - known[len(known) // 2])
        total, squares = np.cumsum(offsets), np.cumsum(offsets**2)
        means = (total[kept:] - total[:-kept]) / kept
        variances = np.maximum((squares[kept:] - squares[:-kept]) / kept - means**2, 0)
        edges = known[len(known) // 2] + means + np.sqrt(variances * max(room, 0))
        return float(edges.min()) if room > 0 else -math.inf
    count = rule.size + rule.includes_current
    unknown = count - kept
    rank = int((count - 1) / 2 if rule.statistic == MAD else rule.rank) - unknown
    if rank < 0:
        return -math.inf
    if rule.statistic == MAD:
        spread = (known[rank:] - known[: len(known) - rank]).min() / 2
    else:
        spread = max(known[rank] - known[-1 - rank], 0)
    return float(known[rank] + rule.width * spread)
