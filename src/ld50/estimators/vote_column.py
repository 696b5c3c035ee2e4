"""The column by which a `Partitioned` vote picks each row's voter, or a filter its rows."""

import re
from datetime import date
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from ld50.core.arrays import Floats
from ld50.core.errors import InputError
from ld50.core.time_options import duration_of
from ld50.estimators.conventions import parts_of
from ld50.estimators.wrappers import Wrapper, is_frame

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d.*)?")


def column_of(table: Any, by: str | int) -> Any:
    """Give a frame's column by its name, or an array's by its position."""
    if is_frame(table) and by in table.columns:
        is_pandas = isinstance(table, pd.DataFrame)
        return table[by] if is_pandas else nw.from_native(table)[by].to_pandas()
    if _is_position(table, by):
        return np.asarray(table)[:, int(by)]
    raise InputError(f"The rows have no column {by!r} to go by.")


def without_column(table: Any, by: str | int) -> Any:
    """Give the table without the column. A frame that is only to be judged may lack it."""
    if isinstance(table, pd.DataFrame):
        return table.drop(columns=by, errors="ignore")
    if is_frame(table):
        return nw.from_native(table).drop(str(by), strict=False).to_native()
    column_of(table, by)
    return np.delete(table, int(by), axis=1)


def goes_by(detector: Any, by: str | int) -> bool:
    """Say whether a vote or a filter within the detector needs the column of this name."""
    wrappers = (part for part in parts_of(detector) if isinstance(part, Wrapper))
    return isinstance(by, str) and any(getattr(part, "by", None) == by for part in wrappers)


def turns_of(cells: Any, period: str) -> Floats:
    """Count the periods from 1970 to each date, by its wall clock. Any other cell gives NaN.

    Text counts if it spells a date in ISO 8601, and is then in UTC if it names a zone.

    >>> turns_of(pd.Series(["1970-01-03 23:59", "host-1"]), "1D")
    array([ 2., nan])
    """
    if not (length := duration_of(str(period))):
        raise InputError(f"A vote's period must be a duration, such as 1D or 6h, not {period!r}.")
    if cells.dtype.kind == "M":
        dates = pd.DatetimeIndex(cells).tz_localize(None)
    else:
        texts = [str(cell) if _is_date(cell) else None for cell in cells.tolist()]
        dates = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True).tz_localize(None)
    return np.asarray((dates - pd.Timestamp(0)) // length, np.float64)


def _is_date(cell: Any) -> bool:
    return isinstance(cell, date) or (isinstance(cell, str) and bool(_ISO_DATE.fullmatch(cell)))


def _is_position(table: Any, by: str | int) -> bool:
    is_matrix = not is_frame(table) and np.ndim(table) == 2 and not hasattr(table, "toarray")
    return is_matrix and isinstance(by, int) and 0 <= by < np.shape(table)[1]
