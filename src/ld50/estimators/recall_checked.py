"""A detector whose new model replaces the old only if it still flags known attacks."""

from typing import Any, Self

from ld50.estimators.near_accepted import for_new_rows
from ld50.estimators.parameters import check_parameter, is_between
from ld50.estimators.steps import SplitPipeline
from ld50.estimators.wrappers import Relay, copy_of


class RecallChecked(Relay):
    """Checks each retrained model on known attacks, and keeps the old one if it misses too many.

    That stops poison which blinds the detector, but not poison aimed at a new attack. Call `fit`
    on the same object at each retrain: a clone has no old model.

    Args:
        detector: Any batch detector or pipeline, hardened or not.
        attacks: Known attacks, in the form of the data.
        recall: The share of them that a model must flag. Until one does, each fit replaces the
            last.

    Attributes:
        recall_: The share that the latest fit flagged.
        passed_: Whether that was enough. If not, raise an alert: it may have been poisoned.
        pipeline_: The fitted copy of the detector that is in force, as `steps` and `model`.

    >>> from sklearn.cluster import DBSCAN
    >>> detector = RecallChecked(DBSCAN(min_samples=2), attacks=[[9]]).fit([[0], [0]])
    >>> detector.fit([[0], [0], [9]]).passed_, detector.predict([[9]])
    (False, array([-1]))
    """

    _has_passed = False

    def __init__(self, detector: Any, attacks: Any, recall: float = 0.8) -> None:
        self.detector = detector
        self.attacks = attacks
        self.recall = recall

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit a copy of the detector, and put it in force if it passes. `y` is ignored."""
        is_share = self.recall == 1 or is_between(self.recall, 0, 1)
        check_parameter(self, "recall", is_share, "a share above 0, up to 1")
        new = SplitPipeline.of(for_new_rows(self.detector)).fit(X)
        self.recall_ = float(new.flags(copy_of(self.attacks)).mean())
        self.passed_ = self.recall_ >= self.recall
        if self.passed_ or not self._has_passed:
            self.pipeline_, self._has_passed = new, self.passed_
        return self


def failed_its_check(model: Any) -> bool:
    """Say whether a fitted estimator is a `RecallChecked` whose latest fit did not pass."""
    return type(model) is RecallChecked and not model.passed_
