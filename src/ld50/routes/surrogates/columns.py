"""Simulations of PyOD's HBOS, ECOD and COPOD, whose counts and ranks update in place."""

from functools import cached_property
from typing import Any

import numpy as np

from ld50.core.arrays import Floats
from ld50.estimators.conventions import is_class
from ld50.routes.surrogates.simulation import Added, Scorer, Simulation


class _SortedColumns:
    """Counts, for any values, the rows of a weighted table that lie to either side in a column."""

    def __init__(self, rows: Floats, weights: Any = None) -> None:
        if weights is None:
            self._values, self._totals = np.sort(rows.T), None
        else:
            order = np.argsort(rows.T)
            self._values = np.take_along_axis(rows.T, order, axis=1)
            self._totals = np.zeros((rows.shape[1], len(rows) + 1))
            weights[order].cumsum(axis=1, out=self._totals[:, 1:])

    def below(self, rows: Floats, or_equal: bool = False) -> Floats:
        side: Any = "right" if or_equal else "left"
        pairs = zip(self._values, rows.T, strict=True)
        ranks = np.array([column.searchsorted(values, side) for column, values in pairs])
        return (ranks if self._totals is None else np.take_along_axis(self._totals, ranks, 1)).T


class _ByColumn(Simulation):
    @cached_property
    def sorted(self) -> _SortedColumns:
        return _SortedColumns(self.clean)


class HistogramSimulation(_ByColumn):
    """HBOS with a fixed number of bins."""

    @classmethod
    def handles(cls, estimator: Any) -> bool:
        return is_class(estimator, "pyod.models.hbos.HBOS") and estimator.n_bins != "auto"

    def refitted(self, added: Added, seed: int | None) -> tuple[Scorer, Floats]:
        bins, (low, high) = self.estimator.n_bins, self.extremes(added.features)
        padding = 0.5 * added.scale * (low == high)  # as numpy.histogram widens a constant column
        low, width = low - padding, (high - low + 2 * padding) / bins
        inner = low + width * np.arange(1, bins)[:, None]
        below = self.sorted.below(inner) + _SortedColumns(added.features, added.counts).below(inner)
        total, columns = self.size + added.size, np.arange(len(low))
        heights = np.diff(below, axis=0, prepend=0, append=total) * added.scale / (total * width)
        costs = -np.log2(heights + self.estimator.alpha)
        costs = np.vstack([costs, costs.max(axis=0)])  # the last is for values far outside

        def scores(features: Floats) -> Floats:
            places = (features - low) / width
            outside = np.abs(places - bins / 2) > bins / 2 + self.estimator.tol
            found = np.where(outside, bins, np.clip(np.ceil(places) - 1, 0, bins - 1))
            return np.asarray(costs.take(found.astype(np.intp) * len(low) + columns).sum(axis=1))

        return scores, scores(np.vstack([self.kept, added.features]))


class RankSimulation(_ByColumn):
    """ECOD and COPOD, which add up how far into a tail each value lies."""

    @classmethod
    def handles(cls, estimator: Any) -> bool:
        return any(is_class(estimator, f"pyod.models.{n.lower()}.{n}") for n in ("ECOD", "COPOD"))

    def refitted(self, added: Added, seed: int | None) -> tuple[Scorer, Floats]:
        poison, total = _SortedColumns(added.features, added.counts), self.size + added.size
        skew = self._skew(added) if type(self.estimator).__name__ == "COPOD" else None

        def scores(features: Floats, clean: Floats | None = None, itself: int = 1) -> Floats:
            ranks = (_ranks(self.sorted, features) if clean is None else clean) + _ranks(
                poison, features
            )
            shares = (ranks[0] + itself) / (total + itself), 1 - ranks[1] / (total + itself)
            if skew is None:
                return np.asarray(-np.log(np.minimum(*shares)).sum(axis=1))
            left, right = -np.log(shares)
            tail = left * (skew <= 0) + right * (skew >= 0)
            return np.asarray(np.maximum(tail, (left + right) / 2).sum(axis=1))

        # A row that is asked about is ranked among the training rows and itself.
        return scores, np.r_[
            scores(self.kept, self._kept_ranks, 0), scores(added.features, None, 0)
        ]

    @cached_property
    def _kept_ranks(self) -> Floats:
        return _ranks(self.sorted, self.kept)

    @cached_property
    def _third_moment(self) -> Floats:
        return np.asarray(((self.clean - self.mean) ** 3).mean(axis=0))

    def _skew(self, added: Added) -> Floats:
        """Give a number with the sign of each feature's skewness."""
        offsets = added.features - self.mean
        move = added.counts @ offsets / (self.size + added.size)
        clean = self._third_moment - 3 * move * self.variance - move**3
        return np.asarray(self.size * clean + added.counts @ (offsets - move) ** 3)


def _ranks(table: _SortedColumns, rows: Floats) -> Floats:
    """Count the values up to each cell's, and those below it."""
    return np.array([table.below(rows, or_equal=True), table.below(rows)])
