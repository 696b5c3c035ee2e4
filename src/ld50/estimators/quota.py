"""What the estimators share that flag a fixed share of their own training rows."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from ld50.core.arrays import Floats
from ld50.core.errors import InputError
from ld50.estimators.parameters import check_parameter, is_between
from ld50.estimators.wrappers import Scorer

_LARGEST_SCORE = 1e300
"""An infinite score counts as this, since a quantile next to it would be NaN."""


class QuotaScorer(Scorer):
    """An estimator whose threshold is the `contamination` quantile of its training scores."""

    contamination: Any
    detector: Any = None
    __repr__ = BaseEstimator.__repr__

    def identity(self) -> dict[str, Any]:
        """Give all that tells this detector from another, for its fingerprint."""
        return dict(self.get_params(deep=False))

    def _check_contamination(self) -> None:
        valid = is_between(self.contamination, 0, 1)
        check_parameter(self, "contamination", valid, "a share between 0 and 1")

    def _threshold_of(self, scores: Floats) -> float:
        """Give the score that the share `contamination` of these lie below."""
        # A threshold of NaN would flag every row or none, and nothing would show it.
        if count := int(np.isnan(scores).sum()):
            raise InputError(
                f"No threshold can be set: the score is NaN for {count:,} of the {len(scores):,} "
                "training rows."
            )
        finite = np.clip(scores, -_LARGEST_SCORE, _LARGEST_SCORE)
        return float(np.quantile(finite, self.contamination))
