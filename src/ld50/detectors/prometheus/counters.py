"""A counter as its rate, which is what load alters, and back again for promtool."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ld50.core.arrays import Floats, Ints
from ld50.detectors.prometheus.watch import Timed

_MOST_RESETS = 0.1
"""As a share of the rises."""


@dataclass(frozen=True, eq=False)
class Counter:
    """What a counter's rates do not tell: where it starts, and when it is reset."""

    start: float = 0.0
    resets: tuple[int, ...] = ()
    """The times of the samples that are lower than the one before."""

    @classmethod
    def of(cls, series: Timed) -> Self | None:
        """Describe a counter. Gives None for values that fall too often to be one."""
        changes = np.diff(series.values)
        if series.values.min() < 0 or (changes < 0).sum() > _MOST_RESETS * (changes > 0).sum():
            return None
        return cls(series.values[0], tuple(series.times[1:][changes < 0].tolist()))

    def counted(self, times: Ints, rates: Floats) -> Floats:
        """Give the counter's values, from its increase a second up to each time.

        >>> Counter(5, (3000,)).counted(np.array([0, 2000, 3000]), np.array([9, 2, 1])).tolist()
        [5.0, 9.0, 1.0]
        """
        increases = np.r_[self.start, np.maximum(rates[1:], 0) * np.diff(times) / 1000]
        runs = np.split(increases, np.flatnonzero(np.isin(times, self.resets)))
        return np.concatenate([run.cumsum() for run in runs])
