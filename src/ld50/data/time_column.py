"""Reading a column of times as numbers, with the way back to the user's own type."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, pandas_dtype

from ld50.core.arrays import Floats
from ld50.core.errors import InputError
from ld50.core.schema import LATEST_TIME, Column
from ld50.data.periods import Clock

_ZONED = r"\d:\d\d(?:\.\d+)? ?(?:Z|[+-]\d\d(?::?\d\d)?)$"
_UNIX_UNITS = (1e6, 1e3, 1, 1e-3)
"""Microseconds in a second and its thousandths."""


class Times(NamedTuple):
    """A column of times."""

    column: Column
    values: Floats
    clock: Clock | None
    """None for numbers that only put the rows in order."""


def read_times(cells: Any, what: str) -> Times:
    """Read a Series of dates, of dates in ISO 8601, or of numbers. Unix times count as dates."""
    name = cells.name
    if (missing := cells.isna()).any():
        raise InputError(
            f'The {what}, row {cells.index[missing.argmax()]}, column "{name}": the time is '
            "missing. Fill it in, or drop the row."
        )
    if isinstance(cells.dtype, pd.CategoricalDtype | pd.ArrowDtype) or cells.dtype == object:
        cells = cells.astype(object).infer_objects()
    if cells.dtype.kind in "iuf":
        return _numbers(cells, what)
    dates = pd.DatetimeIndex(cells if cells.dtype.kind == "M" else _parsed(cells, what))
    clock, dtype = Clock(zone=dates.tz), f"datetime64[{dates.unit}, UTC]"
    with suppress(TypeError):  # a report stores the zone by its name, and some have none
        dtype = str(pandas_dtype(str(dates.dtype)))
    values = clock.times(dates)
    _check(cells, np.abs(values) < LATEST_TIME, what, "is not between the years 1717 and 2223.")
    return Times(Column(name=name, kind="time", dtype=dtype), values, clock)


def _numbers(cells: Any, what: str) -> Times:
    values, is_whole = cells.to_numpy(np.float64), cells.dtype.kind != "f"
    _check(cells, np.isfinite(values), what, "is not a time.")
    # The years 2001 to 2065, in any of the units.
    units = (u for u in _UNIX_UNITS if values.min() * u >= 1e15 and values.max() * u <= 3e15)
    column = Column(
        name=cells.name,
        kind="integer" if is_whole else "float",
        dtype="int64" if is_whole else "float64",
    )
    return Times(column, values, next(map(Clock, units), None))


def _parsed(cells: Any, what: str) -> Any:
    """Turn objects or text into dates: in UTC if they name a zone, since those may differ."""
    if infer_dtype(cells) == "period":
        return cells.dt.to_timestamp()
    texts = cells.astype(str)
    dates = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True)
    mend = "Convert the column with pandas.to_datetime."
    _check(cells, dates.notna().to_numpy(), what, f"is not a date like 2024-01-31 13:00. {mend}")
    is_zoned = texts.str.contains(_ZONED).to_numpy(bool)
    cause = "and the first row's time cannot be compared, since only one names a time zone."
    _check(cells, is_zoned == is_zoned[0], what, cause)
    return dates if is_zoned[0] else dates.dt.tz_localize(None)


def _check(cells: Any, is_fine: Any, what: str, cause: str) -> None:
    if not is_fine.all():
        place = int(is_fine.argmin())
        where = f'The {what}, row {cells.index[place]}, column "{cells.name}"'
        raise InputError(f'{where}: "{cells.iloc[place]!s:.60}" {cause}')
