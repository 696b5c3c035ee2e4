"""A lower bound for Holt-Winters, from its response to one altered sample.

The forecast is linear in the samples, and the deviation is a smoothed absolute error. So changing
one sample by d moves any later edge by at most g × d, where g is the greatest response to a unit.
Each alteration can then be only as large as the clean band and the earlier ones leave room for.
"""

import math

import numpy as np

from ld50.core.arrays import Floats
from ld50.estimators.band import replayed
from ld50.families.bands.proof.lane import SLACK, Lane
from ld50.kernels.band import NO_STEPS, new_state


def forecast_needs(lane: Lane, band: Floats, most: int) -> Floats:
    """Bound, for each of the incident's samples, the alterations that bring it inside the band."""
    rule, values = lane.rule._replace(watches_low=True, watches_high=True), lane.values
    impulse, first = np.zeros(len(values)), rule.size * rule.period
    impulse[first] = 1
    response = replayed(rule, new_state(rule), impulse, NO_STEPS, rows=3)[1][:, first:]
    gain = float(np.abs(response).max()) * (1 + SLACK)
    if not math.isfinite(gain):
        return np.zeros(len(lane.breaches))
    alterable = lane.least <= lane.greatest
    limits = np.maximum(lane.greatest - values, values - lane.least)[alterable]
    rooms = np.where(lane.free, np.inf, np.maximum(band[2] - values, values - band[0]))[alterable]
    gaps = np.abs(lane.breaches) * (1 - SLACK) - 1e-12 * np.abs(values).max()
    needs, moved = np.where(gaps > 0, most + 1.0, 0), 0.0
    for altered in range(1, most + 1):
        moved += gain * float(np.minimum(limits, rooms + moved).max())
        needs[(needs > most) & (gaps <= moved)] = altered
        if needs.max() <= most:
            break
    return needs
