"""A batch detector that is retrained again and again, on only the records that it accepts."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from ld50.core.arrays import Floats, Mask
from ld50.core.contract import Question
from ld50.core.records import Records
from ld50.detectors.inductive import BatchSubject
from ld50.detectors.schedules import StreamSubject
from ld50.estimators.wrappers import check_count

_PADDED = (
    " The dose counts the attacker's records that only fill a batch. One who waits for other "
    "traffic to fill it needs as few as with every=1."
)


class Retrained(BaseEstimator):  # type: ignore[misc]
    """Tells `audit` that a detector learns only from records that it did not flag.

    Args:
        detector: Any batch detector or pipeline.
        every: It is refitted, on the data and all that it has accepted, after this many records
            have arrived. With 1, the attacker may wait for a retrain after each of theirs.
    """

    def __init__(self, detector: Any, every: int = 1) -> None:
        self.detector = detector
        self.every = every


class RetrainedSubject(StreamSubject):
    longest_walk = 256
    learns_from_rejected = False

    def __init__(self, detector: Retrained, batch: BatchSubject, seed: int) -> None:
        super().__init__(detector, batch.training, seed)
        check_count(detector, "every")
        self.batch: BatchSubject = batch
        self.flags_cheaply = batch.flags_cheaply
        self.is_random, self.is_seeded = batch.is_random, batch.is_seeded
        self.differs_from_fitted = batch.differs_from_fitted
        records = "record" if detector.every == 1 else f"{detector.every:,} records"
        self.question_asked = (
            (
                f"The detector is refitted after every {records}, on the data and all that it did "
                "not flag."
            )
            + _PADDED * (detector.every > 1)
            + batch.asking_note
        )

    def start(self, variant: int = 0) -> "_Retraining":
        return _Retraining(self.batch, int(self.detector.every), variant)

    unpoisoned = start

    def flags(self, rows: Floats) -> Mask:
        return self.batch.flags(rows)

    def false_alarms(self, question: Question | None = None, poison: Records | None = None) -> Mask:
        if not (question and poison):
            return self.batch.false_alarms()
        after = self._after(question, poison)
        assert isinstance(after, _Retraining)
        return self.batch.false_alarms(question, after.learned)


class _Retraining:
    def __init__(self, batch: BatchSubject, every: int, variant: int) -> None:
        self._batch, self._every, self._variant = batch, every, variant
        self.learned, self._waiting = batch.nothing, list[Floats]()

    def learn(self, row: Floats) -> None:
        self._waiting.append(row)
        if len(self._waiting) == self._every:
            arrived, self._waiting = np.array(self._waiting), []
            self.learned += Records.of(self.learned.schema, arrived[~self.flags(arrived)])

    def flags(self, rows: Floats) -> Mask:
        return self._batch.flags_after(self.learned, rows, self._variant)

    def margins(self, rows: Floats) -> Floats | None:
        return None
