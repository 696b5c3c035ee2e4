"""The bound for PyOD's KNN, where no record can raise the threshold."""

from typing import Any

from ld50.detectors.inductive import BatchSubject
from ld50.estimators.frozen_threshold import FrozenThreshold
from ld50.families.neighbours import Neighbours


class FrozenNeighbours(Neighbours):
    def __init__(self, subject: BatchSubject) -> None:
        super().__init__(subject)
        frozen = subject.clean.model
        self._threshold, self.model = -float(frozen.threshold), frozen.pipeline_.model

    @classmethod
    def handles(cls, model: Any) -> bool:
        if type(model) is not FrozenThreshold:
            return False
        return model.pipeline_.steps is None and super().handles(model.pipeline_.model)

    def threshold_after(self, count: int) -> float:
        return self._threshold
