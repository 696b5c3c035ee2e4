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
from ld50.estimators.conventions import comes_from, deciding_step
from ld50.estimators.steps import SplitPipeline, split


def has_scores(detector: Any) -> bool:
    """Say whether the detector scores new rows."""
    model = split(detector)[1]
    return comes_from("pyod", deciding_step(model)) or hasattr(model, "score_samples")


def is_frame(table: Any) -> bool:
    """Say whether the table is a data frame, of any library."""
    return hasattr(table, "columns")


def _holds_text(table: Any) -> bool:
    """Say whether it is texts, dicts or an array with text, which only the detector can read."""
    if sparse.issparse(table) or getattr(getattr(table, "dtype", None), "kind", "O") in "biufc":
        return False
    with suppress(InputError):
        return is_frame(as_table(table, "data")[0])
    return False


def matrix_of(table: Any) -> Any:
    """Give a frame or a list of rows as an array, and any other table as it is."""
    if isinstance(table, list):
        return np.asarray(table)
    return table.to_numpy() if is_frame(table) else table


def rows_of(table: Any, chosen: Mask) -> Any:
    """Select rows of a list, frame, array or sparse matrix."""
    if isinstance(table, list):
        return list(compress(table, chosen))
    if hasattr(table, "iloc"):
        return table.iloc[chosen]
    return table.filter(chosen) if hasattr(table, "filter") else table[chosen]


def copy_of(table: Any) -> Any:
    """Copy a table for a step that may work in place. One with no `copy` cannot be changed."""
    return table.copy() if hasattr(table, "copy") else table


def signs(flags: Mask) -> Ints:
    """Turn flags into scikit-learn's labels: -1 for flagged, and 1 for normal."""
    return np.where(flags, -1, 1)


class Wrapper(BaseEstimator):  # type: ignore[misc]
    """An estimator around the user's `detector`. Frames and texts reach that as they are."""

    detector: Any

    def _table(self, X: Any, reset: bool = False) -> Any:
        """Validate the input as scikit-learn does. With `reset`, record its columns."""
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
        """Show the parameters, but not trusted rows or ranges that would fill a screen."""
        shown = {name: repr(value) for name, value in self.get_params(deep=False).items()}
        if shown.get("by") == "None":
            del shown["by"], shown["period"]
        if shown.get("reseed") == "False":
            del shown["reseed"]
        for name in ("trusted", "attacks"):
            if (rows := getattr(self, name, None)) is not None:
                shown[name] = f"<{count_of(rows):,} rows>"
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
        """Give each row's score less the threshold: negative for flagged rows."""
        return np.asarray(self.score_samples(X) - self.offset_)

    def predict(self, X: Any) -> Ints:
        """Give -1 for flagged rows and 1 for normal ones. A score of NaN flags its row."""
        return signs(~(self.decision_function(X) >= 0))


class Relay(Scorer):
    """A wrapper that decides only what is learned. Its fitted detector checks and judges rows."""

    offset_ = 0.0
    pipeline_: SplitPipeline

    def predict(self, X: Any) -> Ints:
        """Give -1 for flagged rows and 1 for normal ones."""
        check_is_fitted(self)
        return signs(self.pipeline_.flags(self._inner_table(X)))

    def score_samples(self, X: Any) -> Floats:
        """Give each row's distance from the threshold: negative for flagged rows."""
        check_is_fitted(self)
        return self.pipeline_.decisions(self._inner_table(X))

    def _inner_table(self, X: Any) -> Any:
        return X
