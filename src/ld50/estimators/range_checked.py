"""A detector that learns only from records within stated ranges, and flags all others."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from pandas.api.types import infer_dtype
from sklearn.utils.metaestimators import available_if

from ld50.core.arrays import Floats, Ints, Mask
from ld50.core.errors import InputError
from ld50.core.threat import Threat
from ld50.data.from_memory import as_table, count_of
from ld50.estimators.conventions import is_inductive
from ld50.estimators.parameters import check_parameter, is_between
from ld50.estimators.steps import SplitPipeline, split
from ld50.estimators.wrappers import Wrapper, is_frame, rows_of, signs

OR_MISSING = "or missing"
Ranges = Mapping[Any, tuple[float | None, float | None] | tuple[float | None, float | None, str]]


def ranges_of(trusted: Any, margin: float = 0.25) -> Ranges:
    """Give each numeric column's range, widened on both sides by `margin` times its span.

    A column that is never negative stays so, and one that has missing values may have them.

    >>> ranges_of([[0.0, -4.0], [8.0, 4.0]])
    {0: (0.0, 10.0), 1: (-6.0, 6.0)}
    """
    ranges: dict[Any, Any] = {}
    for name, values in _numeric_columns(trusted).items():
        if np.isnan(values).all():
            continue
        low, high = float(np.nanmin(values)), float(np.nanmax(values))
        room = margin * (high - low)
        ranges[name] = (max(low - room, 0.0) if low >= 0 else low - room, high + room)
        if np.isnan(values).any():
            ranges[name] += (OR_MISSING,)
    return ranges


def _predicts(checked: "RangeChecked") -> bool:
    return is_inductive(split(checked.detector)[1])


class RangeChecked(Wrapper):
    """Keeps records with a value out of range from the detector, and flags them.

    It has `predict` if the detector has. Otherwise `fit_predict` gives the detector's own labels.

    Args:
        detector: Any batch detector or pipeline.
        ranges: Closed limits by column name, or for arrays by position from 0. None leaves a side
            open. A missing value is out of range, unless the limits are `(low, high, "or
            missing")`. `ranges_of` takes them from trusted rows.

    Attributes:
        dropped_: For each row given to `fit`, whether it was out of range.
        pipeline_: The fitted copy of the detector, as `steps` and `model`.
        labels_: If the detector has no `predict`, each row's label: -1 if flagged.

    >>> from sklearn.cluster import DBSCAN
    >>> RangeChecked(DBSCAN(min_samples=2), {0: (0, 5)}).fit_predict([[1], [1], [9], [9]])
    array([ 0,  0, -1, -1])
    """

    offset_ = 0.0

    def __init__(self, detector: Any, ranges: Ranges) -> None:
        self.detector = detector
        self.ranges = ranges

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit a copy of the detector on the rows that are in range. `y` is ignored."""
        table = self._table(X, reset=True)
        self.dropped_ = self.out_of_range(table)
        if self.dropped_.all():
            raise InputError("Every row is out of range. Widen the ranges, or check their units.")
        self.pipeline_, kept = SplitPipeline.of(self.detector), rows_of(table, ~self.dropped_)
        if _predicts(self):
            self.pipeline_.fit(kept)
        else:
            self.labels_ = np.full(len(self.dropped_), -1)
            self.labels_[~self.dropped_] = self.pipeline_.fit_labels(kept)
        return self

    def fit_predict(self, X: Any, y: Any = None) -> Ints:
        """Fit, and label the same rows: -1 for flagged ones."""
        return self.fit(X).predict(X) if _predicts(self) else self.fit(X).labels_

    @available_if(lambda checked: not _predicts(checked))  # type: ignore[untyped-decorator]
    def fit_flags(self, X: Any) -> Mask:
        """Fit, and say which of the same rows are flagged."""
        return self.fit(X).labels_ < 0

    @available_if(_predicts)  # type: ignore[untyped-decorator]
    def predict(self, X: Any) -> Ints:
        """Give -1 for flagged rows and 1 for normal ones."""
        return signs(self._ask(X, SplitPipeline.flags, outside=True).astype(bool))

    @available_if(_predicts)  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Floats:
        """Give the distance from the threshold: negative if flagged, and -1 if out of range."""
        return self._ask(X, SplitPipeline.decisions, outside=-1.0)

    @available_if(_predicts)  # type: ignore[untyped-decorator]
    def score_samples(self, X: Any) -> Floats:
        """Give the same as `decision_function`: higher is more normal."""
        return self._ask(X, SplitPipeline.decisions, outside=-1.0)

    def out_of_range(self, X: Any) -> Mask:
        """Say, for each row, whether any of its values is out of range."""
        columns = {str(name): values for name, values in _numeric_columns(X).items()}
        inside, optional = np.ones(count_of(X), bool), self.optional()
        for name, (low, high) in self.limits().items():
            if name not in columns:
                raise InputError(f'There is a range for "{name}", but no such column of numbers.')
            cells = columns[name]
            above = cells >= (-np.inf if low is None else low)
            below = cells <= (np.inf if high is None else high)
            inside &= (above & below) | (np.isnan(cells) & (name in optional))
        return ~inside

    def limits(self) -> dict[str, tuple[float | None, float | None]]:
        """Give the ranges, checked, and named as in a `Threat`."""
        optional = self.optional()
        ranges = {n: r[:2] if str(n) in optional else r for n, r in self.ranges.items()}
        return Threat(ranges=ranges).ranges

    def optional(self) -> set[str]:
        """Name the columns in which a missing value is in range."""
        if not isinstance(self.ranges, Mapping):
            raise InputError("RangeChecked: give each column a pair (least, greatest), in a dict.")
        given = self.ranges.items()
        return {str(n) for n, r in given if isinstance(r, tuple) and r[2:] == (OR_MISSING,)}

    def _ask(self, X: Any, method: Any, outside: float) -> Floats:
        table = self._table(X)
        inside = ~self.out_of_range(table)
        answers = np.full(len(inside), outside, float)
        if inside.any():
            answers[inside] = method(self.pipeline_, rows_of(table, inside))
        return answers

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "outlier_detector" if _predicts(self) else None
        return tags


class RobustRangeChecked(RangeChecked):
    """A range check whose ranges follow the data: each fit takes them from its own quantiles.

    So a few extreme records can neither be learned nor widen a range, but a common new value is.

    Args:
        detector: Any batch detector or pipeline.
        share: The quantiles leave this share of the rows on each side.
        margin: Each range is wider on both sides by this many times the gap between its quantiles.
            A column whose two quantiles are equal has no range. Missing values pass.

    Attributes:
        ranges_: Those of the latest fit.
        dropped_, pipeline_, labels_: As for `RangeChecked`.

    >>> from sklearn.cluster import DBSCAN
    >>> rows = np.r_[np.linspace(0, 1, 200), 9, 9][:, None]
    >>> RobustRangeChecked(DBSCAN(min_samples=2)).fit_predict(rows)[-3:]
    array([ 0, -1, -1])
    """

    def __init__(self, detector: Any, share: float = 0.02, margin: float = 1.0) -> None:
        self.detector = detector
        self.share = share
        self.margin = margin

    @property
    def ranges(self) -> Ranges:  # type: ignore[override]
        return self.ranges_

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the ranges, and fit a copy of the detector on the rows within. `y` is ignored."""
        check_parameter(self, "share", is_between(self.share, 0, 0.5), "between 0 and 0.5")
        check_parameter(self, "margin", is_between(self.margin, 0), "a number above 0")
        self.ranges_: dict[Any, Any] = {}
        for name, values in _numeric_columns(self._table(X, reset=True)).items():
            if len(values := values[np.isfinite(values)]):
                low, high = np.quantile(values, [self.share, 1 - self.share]).tolist()
                if room := self.margin * (high - low):
                    self.ranges_[name] = low - room, high + room, OR_MISSING
        return super().fit(X)


def _numeric_columns(X: Any) -> dict[Any, Floats]:
    table = as_table(X, "data")[0]
    if not is_frame(table):
        return dict(enumerate(np.asarray(table, np.float64).T))
    return {
        name: cells.to_numpy(np.float64, na_value=np.nan)
        for name, cells in table.items()
        if cells.dtype.kind in "biuf"
        or cells.dropna().infer_objects().dtype.kind in "biuf"
        or infer_dtype(cells) == "decimal"
    }
