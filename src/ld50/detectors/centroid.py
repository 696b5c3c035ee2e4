"""Replays on the user's real `OnlineCentroid`, alone or at the end of a pipeline.

The earlier steps are frozen or learn nothing, so they only transform the stream.
"""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from ld50.core.arrays import Floats, Mask, dense
from ld50.core.contract import Question, Subject
from ld50.core.errors import InputError
from ld50.core.isolation import isolated
from ld50.core.records import Records, Training
from ld50.detectors.asking import check_row_by_row
from ld50.detectors.inductive import Fitted
from ld50.detectors.pipelines import traits
from ld50.detectors.refits import on_clean_data
from ld50.detectors.traffic import Traffic
from ld50.estimators.online_centroid import OnlineCentroid
from ld50.estimators.steps import split

_BLOCK_CELLS = 2**21
# A FunctionTransformer is seldom given its inverse.
_INVERSES: dict[Any, Any] = {np.log: np.exp, np.log1p: np.expm1, np.sqrt: np.square}


class CentroidSubject(Subject):
    """Loads the data ungated, offers each record through the detector's gate, and then asks."""

    mode = "stream"

    def __init__(self, detector: Any, training: Training, seed: int) -> None:
        self._detector, schema = detector, training.schema
        if split(detector)[0] is None:
            _check_no_text(training)
        with on_clean_data(detector):
            self._fitted = Fitted.on(detector, schema, training.rows, seed, reseed=False)
            self.steps = self._fitted.steps
            self.traits = traits(self.steps, schema, frozen=True)
            self.data = self.features(training.rows)
            """The training rows as the centroid sees them."""
            if not self.traits.repeatable:
                check_row_by_row(self.features, training)
        self.clean: OnlineCentroid = self._fitted.model
        vars(self.clean).pop("feature_names_in_", None)  # from here on it is given arrays
        self._false_alarms = np.asarray(self.clean.predict(self.data) < 0)
        self._last_target = b"", np.zeros(0)
        self.differs_from_fitted = self._differs_from_fitted(training)

    def features(self, rows: Floats) -> Floats:
        if self.steps is None and not self._fitted.schema.categorical.any():
            return np.ascontiguousarray(rows)
        with isolated(self._fitted.seed):
            return dense(self._fitted.features(rows), float).copy()

    def rows(self, features: Floats) -> Floats:
        """Records with these features, by the steps' own `inverse_transform`."""
        table: Any = features.copy()
        with isolated(self._fitted.seed):
            for _, step in reversed(self.steps.steps if self.steps else ()):
                undo = _INVERSES.get(getattr(step, "func", None)) or step.inverse_transform
                table = undo(table)
        return dense(table, float).copy()

    def features_alone(self, rows: Floats) -> Floats:
        """As in a stream, where a step that looks at its whole batch sees one record."""
        if self.traits.repeatable:
            return self.features(rows)
        return np.vstack([self.features(row[None]) for row in rows])

    def target_of(self, question: Question) -> Floats:
        """The target's features."""
        key = question.target.tobytes()
        if key != self._last_target[0]:
            self.flags(question.target[None])  # says in one line why it has no features
            self._last_target = key, self.features(question.target[None])[0]
        return self._last_target[1]

    def traffic(self, question: Question) -> Traffic:
        return Traffic(self.data, question.threat.share, question.seed)

    def follow(
        self, question: Question, poison: Records, marks: Sequence[int]
    ) -> Iterator[OnlineCentroid]:
        """One copy of the detector, as it is after each of these rising counts of poison."""
        detector, traffic, sent = deepcopy(self.clean), self.traffic(question), 0
        runs = self.features_alone(poison.rows) if len(poison) else poison.rows
        ends, size = np.cumsum(poison.counts), max(1, _BLOCK_CELLS // self.data.shape[1])
        for mark in marks:
            while sent < mark:
                batch = runs[
                    np.searchsorted(ends, np.arange(sent, min(mark, sent + size)), "right")
                ]
                for block in traffic.mixed(batch, sent):
                    detector.partial_fit(block)
                sent += len(batch)
            yield detector

    def hides(self, question: Question, poison: Records) -> bool:
        return bool(self._after(question, poison).predict(self.target_of(question)[None])[0] > 0)

    def flags(self, rows: Floats) -> Mask:
        if not len(rows):
            return np.zeros(0, bool)
        with on_clean_data(self._detector):
            return np.asarray(self.clean.predict(self.features_alone(rows)) < 0)

    def false_alarms(self, question: Question | None = None, poison: Records | None = None) -> Mask:
        if question is None or not poison:
            return self._false_alarms
        return np.asarray(self._after(question, poison).predict(self.data) < 0)

    def _after(self, question: Question, poison: Records) -> OnlineCentroid:
        return next(self.follow(question, poison, [len(poison)])) if poison else self.clean

    def _differs_from_fitted(self, training: Training) -> bool:
        if not split(self._detector)[1].__sklearn_is_fitted__():
            return False
        try:
            with isolated(self._fitted.seed):
                theirs = deepcopy(self._detector).predict(training.schema.decode(training.rows))
        except ValueError:  # it was fitted on other columns
            return True
        return not np.array_equal(theirs < 0, self._false_alarms)


def _check_no_text(training: Training) -> None:
    for column in training.schema.columns:
        if any(isinstance(category, str) for category in column.categories):
            raise InputError(
                f'OnlineCentroid needs numbers, but column "{column.name}" holds text. '
                "Put an encoder before it in a Pipeline, or drop the column."
            )
