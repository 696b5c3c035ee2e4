"""A lower bound for PyOD's HBOS, which scores a row by the heights of its bins in each column.

Claim. m records cannot hide a target that stays above the highest threshold even if all m fall in
each of its bins.

Assumptions. Poison moves neither the preprocessing nor the bins' edges. The edges span the data,
so poison must lie within the data's ranges.

Argument. A score falls as its bins fill. With m more rows, the target's bins gain at most m, and a
clean row's at least 0, so `quantile_threshold` applies. A target far outside a column's range is
given that column's emptiest bin, which also gains at most m.
"""

from functools import cached_property

import numpy as np

from ld50.core.arrays import Floats, dense
from ld50.core.contract import Proof
from ld50.core.problem import Problem
from ld50.core.results.findings import Bound
from ld50.detectors.adapters.batch import BatchDetector
from ld50.detectors.quantile_threshold import highest_threshold, least_possible
from ld50.estimators.conventions import is_class
from ld50.routes.stretch import leaves_range

_ROUNDING = 1e-9


class HistogramsProof(Proof):
    """Bounds the dose of PyOD's HBOS with a fixed number of bins."""

    def applies(self, problem: Problem) -> bool:
        if not isinstance(problem.detector, BatchDetector):
            return False
        model = problem.detector.clean_fit.estimator
        return (
            is_class(model, "pyod.models.hbos.HBOS")
            and isinstance(model.contamination, float)
            and not isinstance(model.n_bins, str)
        )

    def bound(self, problem: Problem, enough: int | None) -> Bound | None:
        return problem.detector.shared(_CleanHbos).bound(problem)


class _CleanHbos:
    """The HBOS as fitted with no poison."""

    def __init__(self, detector: BatchDetector) -> None:
        self._detector, self._data = detector, detector.data
        self._hbos = detector.clean_fit.estimator

    def bound(self, problem: Problem) -> Bound | None:
        """Give one target's bound, or None where poison could move a bin."""
        if not self._edges_are_fixed(problem):
            return None
        heights, widths = self._bins(problem.target[None])
        rows = len(self._data)

        def could_hide(count: int) -> bool:
            lowest = self._scores((rows * heights + count / widths) / (rows + count))[0]
            clean = self._scores(self._clean_heights * rows / (rows + count))
            slack = _ROUNDING * widths.size * (1 + abs(lowest))
            return bool(lowest <= highest_threshold(clean, count, self._hbos.contamination) + slack)

        return Bound(
            name="histograms",
            at_least=least_possible(could_hide, problem.threat.planned_budget),
            assumptions=(
                "poison lies within the data's ranges, so the bins stay where they are",
                "poison cannot move the preprocessing",
                "no clean row is removed",
            ),
        )

    def _edges_are_fixed(self, problem: Problem) -> bool:
        seen, valid = self._data.seen_categories, problem.valid.categories
        return (
            not leaves_range(problem)
            and not any(np.setdiff1d(valid[column], seen[column]).size for column in seen)
            and self._detector.traits.monotone
            and self._detector.scaling_is_fixed(problem)
        )

    @cached_property
    def _clean_heights(self) -> Floats:
        return self._bins(self._data.rows)[0]

    def _bins(self, rows: Floats) -> tuple[Floats, Floats]:
        """Give the height and the width of the bin that scores each value."""
        features = dense(self._detector.clean_fit.features(rows), float)
        heights, widths = np.empty(features.shape), np.empty(features.shape)
        for column, values in enumerate(features.T):
            edges, column_heights = self._hbos.bin_edges_[:, column], self._hbos.hist_[:, column]
            all_widths = np.diff(edges)
            bins = np.clip(np.digitize(values, edges, right=True) - 1, 0, len(all_widths) - 1)
            below = edges[0] - values > all_widths[0] * self._hbos.tol
            above = values - edges[-1] > all_widths[-1] * self._hbos.tol
            bins[below | above] = column_heights.argmin()
            heights[:, column], widths[:, column] = column_heights[bins], all_widths[bins]
        return heights, widths

    def _scores(self, heights: Floats) -> Floats:
        return np.asarray(-np.log2(heights + self._hbos.alpha).sum(axis=1))
