"""Stream detectors behind scikit-learn steps that learn, and that were not declared frozen.

A `Pipeline` has no `partial_fit`. Its owner either keeps the steps as they are, and says so with
`FrozenEstimator`, or fits them again on all the records that have arrived.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from ld50.core.arrays import Floats, Mask
from ld50.core.contract import Detector, Model, Schedule
from ld50.core.effort import count_fit
from ld50.core.records import Records, Target, Training
from ld50.detectors.adapters.inductive import InductiveDetector
from ld50.detectors.adapters.online import OnlineDetector
from ld50.detectors.adapters.online_models import reader_for
from ld50.detectors.pipelines import stream_scaling
from ld50.detectors.schedules.streams import Online
from ld50.detectors.schedules.traffic import Traffic
from ld50.estimators.online_centroid import OnlineCentroid
from ld50.estimators.steps import split

_FREEZE = (
    "The preprocessing was not declared frozen, so it is fitted again on the data and all that "
    "arrives. If you fit it only once, declare it frozen: with FrozenEstimator, or with the "
    "option frozen of a built-in."
)
_EITHER = "Poison counts if it works with the preprocessing refitted or as it was before the refit."


class RefitAfterStream(Schedule):
    """The whole pipeline's `fit` is called on the data and the stream, which passes no gate."""

    has_traffic = True

    def train(
        self, detector: Detector, data: Training, poison: Records, share: float, seed: int | None
    ) -> Model:
        return detector.fitted(data, _stream(data, poison, share, detector.seed), seed)

    def notes(self, detector: Detector) -> tuple[str, ...]:
        return (*detector.notes, _FREEZE)


class OnlineWithRefit(Online):
    """The steps are fitted on the data and the stream, and the detector then runs through both.

    Walks are planned behind the clean steps, where a record costs no refit, and a slight change of
    scale can spoil one. So poison that works behind the clean steps counts too.
    """

    def train(
        self, detector: Detector, data: Training, poison: Records, share: float, seed: int | None
    ) -> Model:
        @cache
        def refitted() -> Model:
            assert isinstance(detector, OnlineDetector)
            count_fit(object())
            stream = _stream(data, poison, share, detector.seed_for(seed))
            read = reader_for(split(detector.estimator)[0], data.plus(stream), detector.seed)
            model = detector.fit_behind(read, data, seed)
            for row in stream.expanded():
                model.update(row)
            return model

        kept = super().train(detector, data, poison, share, seed)
        return _BeforeOrAfter(kept, refitted) if poison else kept

    def notes(self, detector: Detector) -> tuple[str, ...]:
        return (*detector.notes, _EITHER, _FREEZE)


@dataclass(frozen=True, eq=False)
class _BeforeOrAfter(Model):
    """Flags a row only if the detector does so both before and after its steps are refitted."""

    before: Model
    after: Callable[[], Model]

    def flags(self, rows: Floats) -> Mask:
        flagged = self.before.flags(rows)
        return flagged & self.after().flags(rows) if flagged.any() else flagged

    def margin(self, target: Target) -> float | None:
        return self._deciding(target).margin(target)

    def false_alarms(self, data: Training, target: Target | None = None) -> Mask:
        return self._deciding(target).false_alarms(data)

    def _deciding(self, target: Target | None) -> Model:
        return self.before if target and self.before.passes(target) else self.after()


class RefittedCentroid(InductiveDetector):
    """A centroid behind steps that are refitted, which is audited as a batch detector."""

    schedule = RefitAfterStream()
    keeps_order = True
    scaling = "refitted"

    @classmethod
    def handles(cls, estimator: Any, data: Training) -> bool:
        is_centroid = isinstance(split(estimator)[1], OnlineCentroid)
        return is_centroid and stream_scaling(estimator, data) == "refitted"


class RefittedOnline(OnlineDetector):
    """A stream detector behind steps that are refitted."""

    schedule = OnlineWithRefit()

    @classmethod
    def handles(cls, estimator: Any, data: Training) -> bool:
        return super().handles(estimator, data) and stream_scaling(estimator, data) == "refitted"


def _stream(data: Training, poison: Records, share: float, seed: int) -> Records:
    """Give the poison with the benign records that arrive among it."""
    if share == 1 or not poison:
        return poison
    blocks = Traffic.of(data, share, seed).mixed(poison.expanded())
    return Records.of(data.schema, np.vstack(list(blocks)))
