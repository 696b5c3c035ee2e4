"""Finding out, from its alarms alone, how a detector of a series behaves."""

import numpy as np

from ld50.core.arrays import Floats, Ints, spread_of
from ld50.core.bisection import first_true
from ld50.core.series import Samples, SeriesDetector

_LONGEST = 64
_HEIGHTS = (1000, -1000, 20, -20)
"""In deviations. A detector may ignore values that it takes for errors."""


def probe_alarms(detector: SeriesDetector) -> None:
    """Set the detector's `side`, `consecutive` and `warm_up`, by putting spikes to it."""
    history = detector.data
    recent = history.normal_before(len(history), detector.window)
    levels = [recent.mean(axis=0) + height * spread_of(recent) for height in _HEIGHTS]
    spikes = [history.followed_by(np.tile(level, (_LONGEST, 1))) for level in levels]
    for height, level, verdicts in zip(_HEIGHTS, levels, detector.judge(spikes, None), strict=True):
        if (alarms := verdicts.alarms[len(history) :]).any():
            detector.side, detector.consecutive = int(np.sign(height)), int(alarms.argmax()) + 1
            detector.warm_up = _warm_up(detector, level)
            return


def _warm_up(detector: SeriesDetector, level: Floats) -> int:
    """Find the first place at which a spike to this level raises an alarm."""
    history, length = detector.data, detector.consecutive
    whole = history.followed_by(np.tile(level, (length, 1)))

    def is_seen(places: Ints) -> list[bool]:
        spikes = [
            Samples(whole.ticks[: p + length], np.r_[whole.values[:p], whole.values[-length:]], p)
            for p in places.tolist()
        ]
        return [bool(verdicts.alarms[-1]) for verdicts in detector.judge(spikes, None)]

    return first_true(is_seen, 0, len(history), detector.at_once)
