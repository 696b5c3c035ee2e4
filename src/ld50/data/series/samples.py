"""Any series in memory as arrays: its times, and a column of values for each metric."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ld50.core.arrays import Floats
from ld50.core.errors import InputError
from ld50.core.schema import LARGEST_VALUE
from ld50.core.time_axis import Ticks
from ld50.data.from_memory import as_table


@dataclass(frozen=True, eq=False)
class SampleTable:
    """A series, oldest sample first. A missing value is NaN."""

    index: Any
    names: tuple[str, ...]
    dtypes: tuple[str, ...]
    """Of each metric: "int64", "float32" or "float64"."""
    values: Floats
    labels: Any = None

    @property
    def ticks(self) -> Ticks:
        """The times as numbers."""
        if self.index.dtype.kind in "mM":
            return np.asarray(self.index.asi8)
        return np.asarray(self.index, np.float64 if self.index.dtype.kind == "f" else np.int64)


def sample_table(series: Any, what: str = "series", label: Any = None) -> SampleTable:
    """Convert a pandas Series or frame indexed by time, a frame with a column of times, or values.

    Raises:
        InputError: For text, an infinite value or a missing time, with its place.
    """
    frame, labels = _timed(_as_pandas(series, what), what), None
    if label is not None:
        if label not in getattr(frame, "columns", ()):
            raise InputError(f"The {what} has no label column {label!r}.")
        frame, labels = frame.drop(columns=label), frame[label]
    if frame.empty:
        raise InputError(f"The {what} has no values.")
    if frame.ndim == 1:
        names, dtypes = ["value" if frame.name is None else str(frame.name)], [frame.dtype]
    else:
        names, dtypes = list(map(str, frame.columns)), frame.dtypes.tolist()
    if len(set(names)) < len(names):
        raise InputError(f"Two columns of the {what} have the same name. Rename one.")
    for name, dtype in zip(names, dtypes, strict=True):
        if dtype.kind not in "biuf":
            raise InputError(f'Column "{name}" of the {what} is not numbers. Leave it out.')
    values = frame.to_numpy(np.float64, na_value=np.nan).reshape(len(frame), -1)
    if not -LARGEST_VALUE <= values.min() <= values.max() <= LARGEST_VALUE:
        for row, column in np.argwhere(np.abs(values) > LARGEST_VALUE)[:1]:
            raise InputError(
                f'The {what} has "{names[column]}" of {values[row, column]:g} at '
                f"{frame.index[row]}. Drop or replace that value."
            )
    kinds = ("int64" if d.kind != "f" else f"float{32 if d.itemsize == 4 else 64}" for d in dtypes)
    return SampleTable(frame.index, tuple(names), tuple(kinds), values, labels)


def _as_pandas(series: Any, what: str) -> Any:
    if isinstance(series, pd.Series):
        return series
    table = as_table([series] if np.isscalar(series) else series, what)[0]
    if not isinstance(table, np.ndarray):
        return table
    if table.ndim not in (1, 2):
        raise InputError(f"A series has one or two dimensions, not the shape {table.shape}.")
    return (pd.Series if table.ndim == 1 else pd.DataFrame)(table, copy=False)


def _timed(frame: Any, what: str) -> Any:
    """Index the frame by its times, oldest first."""
    if frame.ndim == 2 and frame.shape[1] > 1 and frame.index.dtype.kind != "M":
        times = [name for name, dtype in frame.dtypes.items() if dtype.kind == "M"]
        frame = frame.set_index(times[0]) if len(times) == 1 else frame
    if isinstance(frame.index, pd.PeriodIndex):
        frame = frame.to_timestamp()
    if frame.index.dtype.kind not in "iufmM" or frame.index.hasnans:
        raise InputError(
            f"The {what} needs a timestamp or a number for each row as its index. "
            "Convert text with pandas.to_datetime."
        )
    return frame if frame.index.is_monotonic_increasing else frame.sort_index(kind="stable")


def counter_rates(counter: Any) -> Any:
    """Turn a pandas Series of a counter into its increase per second, or per step if untimed.

    A fall is a reset to 0, as for Prometheus' `rate`. The first sample has no rate.

    >>> counter_rates(pd.Series([5, 8, 2, 6])).tolist()
    [nan, 3.0, 2.0, 4.0]
    """
    present = counter.notna().to_numpy()
    values = counter[present].astype(float)
    increases, gaps = values.diff(), values.index.to_series().diff()
    gaps = gaps.dt.total_seconds() if gaps.dtype.kind == "m" else gaps
    rates = np.full(len(counter), np.nan)
    rates[present] = increases.mask(increases < 0, values) / gaps.where(gaps > 0).to_numpy()
    return pd.Series(rates, counter.index, name=counter.name)


def looks_like_counter(values: Floats) -> bool:
    """Say whether the values mostly rise, and fall only rarely and by more than half.

    >>> looks_like_counter(np.arange(300.0) % 200), looks_like_counter(np.arange(300.0) % 2)
    (True, False)
    """
    changes = np.diff(values)
    falls = changes < 0
    if falls.sum() > 0.02 * len(changes) or (changes > 0).sum() <= 0.5 * len(changes):
        return False
    return bool(values.min() >= 0 and (values[1:][falls] < values[:-1][falls] / 2).all())
