"""Riding the edge of a band that shows only its alarms.

All the samples are raised at once, so each replay tells of every one whether it went too far.
"""

import numpy as np

from ld50.core.arrays import Floats, Ints
from ld50.routes.series.trials import Alteration, Trials

_ROUNDS = 40
_FINEST = 0.004
"""The smallest step, as a share of the clean edge's height."""


def ride(trials: Trials, places: Ints, sides: Floats) -> Alteration | None:
    """Push each sample, up or down by its side, as far as raises no alarm, until that works."""
    order, start = np.argsort(places), trials.problem.valid.start
    places, sides = places[order], sides[order]
    heights, finest = trials.heights[places], _FINEST * trials.edge
    steps = np.full(len(places), trials.edge / 2)
    for _ in range(_ROUNDS):
        raised = np.ones(len(places), bool)
        while raised.any():
            tried = trials.at(places, heights + sides * steps * raised)
            if (alarms := trials.alarms([tried])[0]) is None:
                return None
            if trials.is_success(tried, alarms):
                return tried
            if not len(new := np.flatnonzero(alarms[:start])):
                break
            suspects = np.flatnonzero(raised)
            blamed = suspects[np.maximum(np.searchsorted(places[suspects], new, "right") - 1, 0)]
            raised[blamed] = False
        if steps.max() <= finest and raised.mean() < 0.25:
            break
        heights = heights + sides * steps * raised
        steps = np.where(raised, 1.4 * steps, np.maximum(steps / 2.5, finest))
    return None
