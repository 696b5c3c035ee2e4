"""Parse a column of dates. The order of day, month and year is the one that fits all its cells."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from ld50.core.arrays import Mask
from ld50.data.files.cell_patterns import TIMESTAMP

_IN_DIGITS = r"(.*?)(?<![\d/.-])(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)(?!\d)(.*)"
_ORDERS = ("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%y/%m/%d")
_ANY_DAY = "2000-01-01"


def parse_dates(cells: Any, time_format: str | None) -> tuple[Any, Mask]:
    """Return the times of a Series of text, and which of them could also be another date."""
    times = _to_datetime(cells, time_format or "ISO8601")
    if time_format or times[cells != ""].notna().all():
        return times.to_numpy(), np.zeros(len(cells), dtype=bool)
    cells = cells.str.strip("[]").str.replace(" @ ", " ")
    parts = cells.str.extract(_IN_DIGITS).fillna("")
    in_digits = parts[1] != ""
    days = parts[1] + "/" + parts[2] + "/" + parts[3]
    rest = (parts[0] + _ANY_DAY + parts[4]).where(in_digits, cells)
    times = _unambiguous(rest, cells.str.fullmatch(TIMESTAMP, flags=re.I) | in_digits)
    clock = times - pd.Timestamp(_ANY_DAY)
    readings = [(_to_datetime(days, order) + clock).where(in_digits, times) for order in _ORDERS]
    best = max(readings, key=lambda reading: reading.count())
    ambiguous = np.zeros(len(cells), dtype=bool)
    for other in readings:
        # An order is ruled out if it fails on a cell, and reads none that the best one fails on.
        if other.count() == best.count() or (other.notna() & best.isna()).any():
            ambiguous |= (other.notna() & (other != best)).to_numpy()
    return best.to_numpy(), ambiguous


def _unambiguous(cells: Any, is_date: Any) -> Any:
    """Parse dates that start with the year or name the month. The slow, general parser is last."""
    codes, found = pd.factorize(
        cells.where(is_date, "").str.replace(r"(?<=\d{4}):", " ", regex=True)
    )
    found = pd.Series(found, dtype=object)
    with warnings.catch_warnings(action="ignore"):
        guesses = dict.fromkeys(map(guess_datetime_format, found[:: len(found) // 10 + 1]))
    times = _to_datetime(found, "ISO8601").dt.as_unit("us")
    for form in (*(guess for guess in guesses if guess and not re.search("%d.%m", guess)), "mixed"):
        times = times.fillna(_to_datetime(found[times.isna()], form).dt.as_unit("us"))
    return times.take(codes).reset_index(drop=True)


def _to_datetime(cells: Any, form: str) -> Any:
    with warnings.catch_warnings(action="ignore"):
        return pd.to_datetime(cells, format=form, errors="coerce", utc=True).dt.tz_localize(None)
