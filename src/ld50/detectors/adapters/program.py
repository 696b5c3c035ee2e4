"""The adapter of `Program`, which keeps a replay to two launches: one to train, one to score."""

from typing import Any

import numpy as np
from sklearn.pipeline import make_pipeline

from ld50.core.arrays import Floats, thinned
from ld50.core.records import Training
from ld50.detectors.adapters.inductive import InductiveDetector
from ld50.detectors.adapters.probing import PROBED_ROWS
from ld50.estimators.program import CsvRows, Program
from ld50.estimators.steps import split

_UNREPEATABLE = (
    "The program gives other answers on the same rows and seed, so this report cannot be repeated "
    "or verified. Let it take its seed from {seed}."
)


class ProgramDetector(InductiveDetector):
    """A `Program`, alone or at the end of a pipeline."""

    @classmethod
    def handles(cls, estimator: Any, data: Training) -> bool:
        return type(split(estimator)[1]) is Program

    def examine(self) -> None:
        super().examine()
        if not hasattr(self.clean_fit.estimator, "score_samples") and not self._verdicts_vary():
            self.is_random, self.is_seeded = False, True
        if self.is_random and not self._is_repeatable():
            self.notes += (_UNREPEATABLE,)
        if self.flags_cheaply:  # so no row's score depends on those that it is sent with
            steps, program = split(self.estimator)
            deferred = DeferredProgram(**program.get_params(deep=False))
            self.estimator = deferred if steps is None else make_pipeline(*steps, deferred)

    def _verdicts_vary(self) -> bool:
        """Say whether a retrain may give other verdicts. Two fits' own may agree by chance."""
        program, (seed,) = self.clean_fit.estimator, self.other_seeds(1)
        return (
            "seed" in program.commands[1].fields
            or self.fit(self.data, seed).fitted.estimator.files_ != program.files_
            or self._verdicts_differ(self.fitted(self.data, self.data.no_poison, seed))
        )

    def _is_repeatable(self) -> bool:
        again, rows = self.fit(self.data, None), thinned(self.data.rows, PROBED_ROWS)
        if (margins := again.margins(rows)) is None:
            return np.array_equal(again.false_alarms(self.data), self.false_alarms)
        return np.allclose(margins, self.clean.margins(rows), equal_nan=True)


class DeferredProgram(Program):
    """Scores its training rows, to set its threshold, in one run with the first question."""

    _unscored: CsvRows | None = None

    def _set_threshold(self, rows: CsvRows) -> None:
        self._unscored = rows

    def _scored(self, rows: CsvRows) -> Floats:
        if (first := self._unscored) is None:
            return super()._scored(rows)
        scores = super()._scored(CsvRows(first.text + rows.text, first.count + rows.count))
        self.offset_, self._unscored = self._threshold_of(scores[: first.count]), None
        return scores[first.count :]
