"""Text as numbers and times. Arrow rounds every number correctly, so floats survive a file."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ld50.core.arrays import Mask
from ld50.data.files.patterns import APOSTROPHES, NUMBER, SPACES, WHOLE, matching


def is_number(dtype: Any) -> bool:
    types = pa.types
    tests = (types.is_integer, types.is_floating, types.is_decimal, types.is_duration)
    return any(test(dtype) for test in tests)


def parsed_numbers(column: Any) -> Any:
    """A column of text as numbers if all of it is, or else as it came."""
    first = column[:100].drop_null()
    if not matching(first, NUMBER).all():
        return column
    try:
        return column.cast(pa.int64())
    except pa.ArrowInvalid:
        # Whole numbers that Arrow refuses, such as +1, must not become floats here.
        if matching(first, WHOLE).all() and matching(column, WHOLE).all():
            return column
    try:
        floats = column.cast(pa.float64())
    except pa.ArrowInvalid:
        return column
    return floats if pc.all(pc.is_finite(floats)).as_py() else column


def widened(column: Any) -> Any:
    too_large = column.type == pa.uint64() and (pc.max(column).as_py() or 0) >= 2**63
    dtype = pa.int64() if pa.types.is_integer(column.type) and not too_large else pa.float64()
    column = column.cast(dtype, safe=False)
    column = column.fill_null(0) if column.null_count else column
    cells = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    # Arrow's own view would be read-only, and a copy would double the memory.
    view = np.frombuffer(cells.buffers()[1], dtype.to_pandas_dtype(), len(cells), cells.offset * 8)
    return np.require(view, requirements="W")


def with_point(cells: Any, decimal: str, thousands: str | None) -> Any:
    """Marks are removed only where they stand in threes, so that 1,5 is never read as 15."""
    if thousands:
        mark = "[" + {" ": SPACES, "'": APOSTROPHES}.get(thousands, thousands) + "]"
        grouped = matching(cells, rf"[+-]?[1-9][0-9]{{0,2}}({mark}[0-9]{{3}})+([{decimal}][0-9]*)?")
        cells = pc.if_else(grouped, pc.replace_substring_regex(cells, mark, ""), cells)
    if decimal == ",":
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
    return cells


def parsed_times(cells: list[str], present: Mask) -> tuple[Any, Mask]:
    """The times, and those that depend on whether the day or the month comes first."""

    def parse(**how: Any) -> Any:
        with warnings.catch_warnings(action="ignore"):
            times = pd.to_datetime(np.where(present, cells, ""), errors="coerce", utc=True, **how)
        return times.tz_localize(None).to_numpy()

    readings = [parse(format="ISO8601")]
    if np.isnat(readings[0][present]).all():
        readings = [parse(dayfirst=True), parse(dayfirst=False)]
    failures = [np.isnat(times).sum() for times in readings]
    best = [
        times for times, count in zip(readings, failures, strict=True) if count == min(failures)
    ]
    return best[0], (best[0] != best[-1]) & ~np.isnat(best[0])
