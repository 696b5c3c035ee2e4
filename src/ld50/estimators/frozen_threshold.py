"""A detector whose threshold stays where it was set."""

from typing import Any, Self

import numpy as np

from ld50.core.arrays import Floats
from ld50.core.errors import InputError
from ld50.estimators.parameters import check_parameter, is_between
from ld50.estimators.steps import SplitPipeline, split
from ld50.estimators.wrappers import Scorer, has_scores


class FrozenThreshold(Scorer):
    """Refits a detector's scores but not its threshold, so that decoys cannot use up its alarms.

    Args:
        detector: A detector or pipeline with `score_samples`, or one from PyOD.
        threshold: Rows that score below this are flagged. Scores are scikit-learn's: higher is
            more normal. For PyOD they are minus its `decision_function`.

    Attributes:
        pipeline_: The fitted copy of the detector, as `steps` and `model`.
        offset_: The threshold.

    >>> from sklearn.neighbors import LocalOutlierFactor
    >>> detector = FrozenThreshold(LocalOutlierFactor(2, novelty=True), threshold=-1.5)
    >>> detector.fit([[0.0], [1.0], [2.0], [3.0]]).predict([[1.5], [9.0]])
    array([ 1, -1])
    """

    pipeline_: SplitPipeline

    def __init__(self, detector: Any, threshold: float) -> None:
        self.detector = detector
        self.threshold = threshold

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit a copy of the detector on the rows. `y` is ignored."""
        check_parameter(self, "threshold", is_between(self.threshold, -np.inf), "a finite number")
        if not has_scores(self.detector):
            raise InputError(
                f"{type(split(self.detector)[1]).__name__} has no score_samples to set a threshold "
                "on. For LocalOutlierFactor, give novelty=True."
            )
        self.pipeline_ = SplitPipeline.of(self.detector).fit(self._table(X, reset=True))
        self.offset_ = float(self.threshold)
        return self

    def score_samples(self, X: Any) -> Floats:
        """Give the detector's own scores: higher is more normal."""
        table = self._table(X)
        return self.pipeline_.scores(table)
