"""A lower bound for PyOD's HBOS, which scores a row by the heights of its bins in each column.

Claim. m records cannot hide a target that stays above the highest threshold even if all m fall in
each of its bins.

Assumptions. Poison moves neither the preprocessing nor the bins' edges. The edges span the data,
so poison must lie within the data's ranges.

Argument. A score falls as its bins fill. With m more rows, the target's bins gain at most m, and a
clean row's at least 0, so `quota` applies. A target far outside a column's range is given that
column's emptiest bin, which also gains at most m.
"""

from functools import cached_property
from typing import Any

import numpy as np

from ld50.core.arrays import Floats, dense
from ld50.core.contract import Question
from ld50.core.findings import Bound
from ld50.detectors.quota import highest_threshold, least_possible
from ld50.estimators.conventions import is_class
from ld50.families.generic.specialist import Specialist
from ld50.routes.stretch import leaves_range

ROUNDING = 1e-9


class Histograms(Specialist):
    @classmethod
    def handles(cls, model: Any) -> bool:
        return (
            is_class(model, "pyod.models.hbos.HBOS")
            and isinstance(model.contamination, float)
            and not isinstance(model.n_bins, str)
        )

    def prove(self, question: Question) -> Bound | None:
        if not self._edges_are_fixed(question):
            return None
        heights, widths = self._bins(question.target[None])
        rows = len(self.training)

        def could_hide(count: int) -> bool:
            lowest = self._scores((rows * heights + count / widths) / (rows + count))[0]
            clean = self._scores(self._clean_heights * rows / (rows + count))
            slack = ROUNDING * widths.size * (1 + abs(lowest))
            return bool(lowest <= highest_threshold(clean, count, self.model.contamination) + slack)

        return Bound(
            name="histograms",
            at_least=least_possible(could_hide, question.threat.planned_budget),
            assumptions=(
                "poison lies within the data's ranges, so the bins stay where they are",
                "poison cannot move the preprocessing",
                "no clean row is removed",
            ),
        )

    def _edges_are_fixed(self, question: Question) -> bool:
        return (
            not leaves_range(question, self.training)
            and not self.has_new_categories(question)
            and self.traits.monotone
            and self.scaling_is_fixed(question)
        )

    @cached_property
    def _clean_heights(self) -> Floats:
        return self._bins(self.training.rows)[0]

    def _bins(self, rows: Floats) -> tuple[Floats, Floats]:
        """The height and the width of the bin that scores each cell."""
        features = dense(self.subject.clean.features(rows), float)
        heights, widths = np.empty(features.shape), np.empty(features.shape)
        for column, values in enumerate(features.T):
            edges, column_heights = self.model.bin_edges_[:, column], self.model.hist_[:, column]
            all_widths = np.diff(edges)
            bins = np.clip(np.digitize(values, edges, right=True) - 1, 0, len(all_widths) - 1)
            far = (edges[0] - values > all_widths[0] * self.model.tol) | (
                values - edges[-1] > all_widths[-1] * self.model.tol
            )
            bins[far] = column_heights.argmin()
            heights[:, column], widths[:, column] = column_heights[bins], all_widths[bins]
        return heights, widths

    def _scores(self, heights: Floats) -> Floats:
        return np.asarray(-np.log2(heights + self.model.alpha).sum(axis=1))
