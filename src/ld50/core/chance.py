"""The chance that a route works on a retrain, against its number of records.

The chance is taken to rise from the miss rate along a logistic curve in the count's logarithm.
Each trial updates a posterior over the curve's midpoint and width, as in the QUEST staircase.
"""

import math

import numpy as np
from scipy.special import expit, logit

from ld50.core.arrays import Floats
from ld50.core.results.reliability import Chance

_WIDTHS = np.geomspace(0.015, 0.8, 12)
_STEP = 0.02
_LAPSE = 0.01
"""So often a retrain goes against any curve, so that one odd trial cannot rule a curve out."""


class ChanceCurve:
    """What the trials so far say about one route's chance of success.

    >>> curve = ChanceCurve(most=1000)
    >>> for _ in range(14):
    ...     count = curve.count_for(0.5)
    ...     curve.add(count, works=count >= 14)
    >>> curve.count_for(0.5)
    14
    """

    def __init__(
        self, most: int, guess: float | None = None, miss_rate: float = 0.0, rough: bool = False
    ) -> None:
        """Start with no trials. Counts go up to `most`, and the midpoint may be near `guess`.

        A `rough` guess gives only the order of magnitude.
        """
        self.most, self._floor = most, max(miss_rate, _LAPSE)
        self.is_near = guess is not None and not rough
        self._midpoints = np.arange(-2, math.log(most) + 1.5, _STEP)
        prior = np.ones(len(self._midpoints))
        if guess is not None:
            offsets = (self._midpoints - math.log(guess - 0.5)) / (1.0 if rough else 0.3)
            prior += 100 * np.exp(-(offsets**2) / 2)
        self._weights = np.outer(prior / prior.sum() / len(_WIDTHS), np.ones(len(_WIDTHS)))
        self.trials: list[tuple[int, bool]] = []
        self.is_simulated = False
        """Whether its first trials were made on a simulation, which may be wrong."""

    def add(self, count: int, works: bool) -> None:
        """Take in the outcome of one retrain with so many records."""
        chances = self._chances(count)
        weights = self._weights * (chances if works else 1 - chances)
        self._weights = weights / weights.sum()
        self.trials.append((count, works))

    def count_for(self, chance: float) -> int:
        """Estimate the fewest records that work with this chance. It may exceed `most`."""
        rise = np.clip((chance - self._floor) / (1 - _LAPSE - self._floor), 0.02, 0.98)
        middle = self._midpoints[np.searchsorted(self._weights.sum(axis=1).cumsum(), 0.5)]
        return math.ceil(math.exp(middle + self._weights.sum(axis=0) @ _WIDTHS * logit(rise)))

    def points(self, dose: int) -> tuple[Chance, ...]:
        """Give the chance at the dose, and at counts over which it rises."""
        low, high = min(self.count_for(0.02), dose), min(self.count_for(0.98), self.most)
        counts = np.geomspace(low, max(high, dose), 11).round().astype(int)
        return tuple(map(self._point, sorted({dose, *counts.tolist()})))

    def _chances(self, count: int) -> Floats:
        rise = expit((math.log(count) - self._midpoints[:, None]) / _WIDTHS)
        return np.asarray(self._floor + (1 - _LAPSE - self._floor) * rise)

    def _point(self, count: int) -> Chance:
        likely = self._weights > 1e-9
        chances, weights = self._chances(count)[likely], self._weights[likely]
        low, high = np.quantile(chances, (0.025, 0.975), weights=weights, method="inverted_cdf")
        mean = float(chances @ weights)
        ends = {"low": round(min(low, mean), 3), "high": round(max(high, mean), 3)}
        return Chance(dose=count, chance=round(mean, 3), **ends)
