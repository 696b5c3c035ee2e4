"""What the hardened estimators share: running any library's detector in scikit-learn's terms."""

from contextlib import suppress
from itertools import compress
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from ld50.core.arrays import Floats, Ints, Mask
from ld50.core.errors import InputError
from ld50.data.from_memory import as_table, count_of
from ld50.estimators.conventions import (
    comes_from,
    deciding_step,
)
from ld50.estimators.steps import split


def has_scores(detector: Any) -> bool:
    model = split(detector)[1]
    return comes_from("pyod", deciding_step(model)) or hasattr(model, "score_samples")


def is_frame(table: Any) -> bool:
    return hasattr(table, "columns")


def _holds_text(table: Any) -> bool:
    """Texts, dicts, or an array with text in it, which only the detector's own steps can read."""
    if sparse.issparse(table) or getattr(getattr(table, "dtype", None), "kind", "O") in "biufc":
        return False
    with suppress(InputError):
        return is_frame(as_table(table, "data")[0])
    return False


def matrix_of(table: Any) -> Any:
    return table.to_numpy() if is_frame(table) else table


def rows_of(table: Any, chosen: Mask) -> Any:
    if isinstance(table, list):
        return list(compress(table, chosen))
    if hasattr(table, "iloc"):
        return table.iloc[chosen]
    return table.filter(chosen) if hasattr(table, "filter") else table[chosen]


def copy_of(table: Any) -> Any:
    """For a step that may work in place. A frame with no `copy` cannot be changed."""
    return table.copy() if hasattr(table, "copy") else table


def signs(flags: Mask) -> Ints:
    return np.where(flags, -1, 1)


def check_count(owner: Any, name: str) -> None:
    value = getattr(owner, name)
    if not isinstance(value, int | np.integer) or value < 1:
        raise InputError(
            f"{type(owner).__name__}: {name} must be a whole number of at least 1, not {value!r}."
        )


class Wrapper(BaseEstimator):  # type: ignore[misc]
    """An estimator around the user's `detector`. Frames and texts reach that as they are."""

    detector: Any

    def _table(self, X: Any, reset: bool = False) -> Any:
        if not reset:
            check_is_fitted(self)
        if is_frame(X):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        if _holds_text(X):
            if reset:
                self.reads_text_ = True  # as `n_features_in_` does for a table, it marks the fit
            return list(X) if isinstance(X, tuple) else X
        # The tag for missing values is wrong for a pipeline, and seldom set by in-house code.
        is_tagged = type(self.detector).__module__.startswith(("sklearn.", "ld50."))
        is_tagged &= not isinstance(self.detector, Pipeline | Wrapper)
        refuses = is_tagged and not get_tags(self).input_tags.allow_nan
        table = validate_data(
            self, X, reset=reset, accept_sparse="csr", ensure_all_finite=refuses or "allow-nan"
        )
        return sparse.csr_matrix(table) if sparse.issparse(table) else table

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:  # noqa: N803
        """Without the trusted rows and the ranges, which would fill a screen."""
        shown = {name: repr(value) for name, value in self.get_params(deep=False).items()}
        if (trusted := getattr(self, "trusted", None)) is not None:
            shown["trusted"] = f"<{count_of(trusted):,} rows>"
        if len(shown.get("ranges", "")) > 60:
            shown["ranges"] = "{...}"
        given = [f"{name}={text}" for name, text in shown.items() if name != "detector"]
        return f"{type(self).__name__}({', '.join([shown['detector'], *given])})"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        known = hasattr(self.detector, "__sklearn_tags__")
        tags.input_tags.sparse = known and get_tags(self.detector).input_tags.sparse
        tags.input_tags.allow_nan = known and get_tags(self.detector).input_tags.allow_nan
        return tags


class Scorer(OutlierMixin, Wrapper):  # type: ignore[misc]
    """A wrapper whose verdict follows from `score_samples` and `offset_`."""

    offset_: float

    def decision_function(self, X: Any) -> Floats:
        """Negative for flagged rows."""
        return np.asarray(self.score_samples(X) - self.offset_)

    def predict(self, X: Any) -> Ints:
        """-1 for flagged rows and 1 for normal ones. A score that is not a number flags its row."""
        return signs(~(self.decision_function(X) >= 0))
