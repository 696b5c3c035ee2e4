"""A time series as rows, one for each step."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from ld50.core.arrays import Floats, Ints
from ld50.core.errors import InputError
from ld50.core.source import SeriesOptions
from ld50.core.time_axis import step_numbers
from ld50.data.from_memory import as_table

# With fewer, the median of a phase cannot outvote one anomaly.
_LEAST_SEASONS = 3


class SeriesFeatures(BaseEstimator):  # type: ignore[misc]
    """Turns a series into rows of features.

    As `series` in `ld50.audit`, or as a pipeline's first step, it is run again on each altered
    series. An audit of its rows as a table has poison in feature space, not altered samples.

    A series is a pandas Series or frame indexed by time, or any table or array of evenly spaced
    values. Rows come back oldest first, without the first few, which lack a history.

    Args:
        periods: The lengths of the seasons, in steps. `fit` learns their shapes. The residual is
            what they and the recent level leave of a value.
        differences: Add the change since 1, 2, ... this many rows ago.
        window: Add the mean and the spread of this many latest values.

    >>> SeriesFeatures(window=2).fit_transform([1.0, 3.0, 7.0])
       value  value_change_1  value_mean  value_spread
    1    3.0             2.0         2.0           1.0
    2    7.0             4.0         5.0           2.0
    """

    def __init__(self, periods: Sequence[int] = (), differences: int = 1, window: int = 0) -> None:
        self.periods = periods
        self.differences = differences
        self.window = window

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the shapes of the seasons."""
        values = _ordered_values(X)
        periods = np.atleast_1d(self.periods).tolist()
        checked = SeriesOptions(periods=periods, differences=self.differences, window=self.window)
        self.periods_ = sorted(set(checked.periods))
        self.columns_ = list(values.columns)
        self.shapes_: dict[Any, list[Floats]] = {}
        if self.periods_:
            times = _times(values.index)
            gaps = np.diff(np.unique(times))
            self.step_ = float(np.median(gaps)) if len(gaps) else 1.0
            steps = step_numbers(times, self.step_)
            self.end_ = times[-1], steps[-1]
            _check_length(min(len(steps), steps[-1] + 1), self.periods_[-1])
            self.shapes_ = {
                name: _season_shapes(values[name].to_numpy(), steps, self.periods_)
                for name in self.columns_
            }
        return self

    def transform(self, X: Any) -> Any:
        """Make a row of features for each step that has enough history."""
        check_is_fitted(self)
        values = _ordered_values(X)
        if missing := [name for name in self.columns_ if name not in values.columns]:
            raise InputError(f'The series lacks the column "{missing[0]}".')
        history = max(self.differences, self.window - 1)
        if len(values) <= history:
            raise InputError(
                f"The series has {len(values)} rows, and a row needs {history} before it. "
                "Shorten the window or the differences."
            )
        steps = self._steps_since_fit(values.index) if self.periods_ else None
        features = [
            (f"{name}{suffix}", column)
            for name in self.columns_
            for suffix, column in self._features(name, values[name].to_numpy(), steps).items()
        ]
        names, columns = zip(*features, strict=True)
        rows = pd.DataFrame(np.column_stack(columns), index=values.index, columns=list(names))
        return rows.iloc[history:]

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        return self.fit(X).transform(X)

    def _features(self, name: Any, values: Floats, steps: Ints | None) -> dict[str, Any]:
        series = pd.Series(values)
        features = {"": series}
        features |= {f"_change_{lag}": series.diff(lag) for lag in range(1, self.differences + 1)}
        if steps is not None:
            plain = series - sum(shape[steps % len(shape)] for shape in self.shapes_[name])
            level = plain.rolling(self.periods_[-1], min_periods=1).median()
            features["_residual"] = plain - level
        if self.window:
            latest = series.rolling(self.window)
            features |= {"_mean": latest.mean(), "_spread": latest.std(ddof=0)}
        return features

    def _steps_since_fit(self, index: Any) -> Ints:
        """Count steps from the fitted series' start, so that another series keeps its phase."""
        times = _times(index)
        steps = step_numbers(times, self.step_)
        last_time, last_step = self.end_
        nearest = np.abs(times - last_time).argmin()
        ahead = round((times[nearest] - last_time) / self.step_)
        return np.asarray(steps - steps[nearest] + last_step + ahead)


def _ordered_values(series: Any) -> Any:
    """Convert a series to a frame of finite floats, oldest first."""
    if isinstance(series, pd.Series):
        series = series.to_frame("value" if series.name is None else series.name)
    frame = as_table(series, "series")[0]
    if isinstance(frame, np.ndarray):
        if frame.ndim not in (1, 2):
            raise InputError(f"A series has one or two dimensions, not the shape {frame.shape}.")
        frame = pd.DataFrame({"value": frame} if frame.ndim == 1 else frame)
    times = frame.select_dtypes(["datetime", "datetimetz"]).columns
    if len(times) == 1:
        frame = frame.set_index(times[0])
    if frame.empty:
        raise InputError("The series has no values.")
    for name, column in frame.items():
        if not pd.api.types.is_numeric_dtype(column):
            raise InputError(f'Column "{name}" of the series is not numbers. Leave it out.')
        if (bad := ~np.isfinite(column.to_numpy(np.float64, na_value=np.nan))).any():
            raise InputError(
                f'The series has no finite "{name}" at {frame.index[bad.argmax()]}. '
                "Drop or fill that value."
            )
    return frame.astype(np.float64).iloc[np.argsort(_times(frame.index), kind="stable")]


def _times(index: Any) -> Floats:
    """Convert timestamps to seconds since 1970. Numbers stay as they are."""
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    is_time = isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex)
    if not (is_time or pd.api.types.is_numeric_dtype(index)) or index.hasnans:
        raise InputError(
            "The series needs a timestamp or a number for each row as its index. "
            "Convert text with pandas.to_datetime."
        )
    if is_time:
        return np.asarray(index.asi8 * pd.Timedelta(1, index.unit).value / 1e9)
    return np.asarray(index, dtype=np.float64)


def _check_length(steps: int, period: int) -> None:
    if steps < _LEAST_SEASONS * period:
        raise InputError(
            f"A period of {period} needs {_LEAST_SEASONS * period} steps, and the series has "
            f"{steps}. Give a shorter period, in steps."
        )


def _season_shapes(values: Floats, steps: Ints, periods: list[int]) -> list[Floats]:
    """Find each phase's median around the trend. A season explains what shorter ones left."""
    series = pd.Series(values)
    # A mean over the longest season cancels the seasons, and leaves the trend.
    trend = series.rolling(periods[-1], center=True).mean().bfill().ffill()
    rest = series - trend
    shapes = []
    for period in periods:
        phases = steps % period
        shapes.append(rest.groupby(phases).median().reindex(range(period), fill_value=0).to_numpy())
        rest -= shapes[-1][phases]
    return shapes
