"""Any table in memory as a pandas frame or a NumPy array."""

from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from ld50.core.errors import InputError
from ld50.core.schema import Container

MOST_SPARSE_CELLS = 500_000_000


def as_table(table: Any, what: str) -> tuple[Any, Container]:
    """A pandas frame or an array of numbers, and the kind of table that it was."""
    if isinstance(table, pd.Series):
        return table.to_frame().T.infer_objects(), "pandas"
    if isinstance(table, pd.DataFrame):
        return table, "pandas"
    if sparse.issparse(table):
        if np.prod(table.shape, dtype=float) > MOST_SPARSE_CELLS:
            raise InputError(
                f"The {what} has {table.shape[0]:,} × {table.shape[1]:,} cells, and the limit "
                f"is {MOST_SPARSE_CELLS:,}. Use fewer rows, or drop the empty columns."
            )
        return table.toarray(), "sparse"
    frame = nw.from_native(table, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, nw.DataFrame):
        columns = {series.name: _pandas_series(series) for series in frame.iter_columns()}
        return pd.DataFrame(columns), "polars" if frame.implementation.is_polars() else "pandas"
    return _number_array(table, what), "array"


def _pandas_series(series: nw.Series[Any]) -> Any:
    """Column by column, because the libraries' own conversions need PyArrow."""
    if series.dtype == nw.Categorical or series.dtype == nw.Enum:
        return pd.Series(series.to_list(), dtype="category")
    if series.dtype == nw.Decimal:
        series = series.cast(nw.Float64)
    return pd.Series(series.to_numpy())


def _number_array(table: Any, what: str) -> Any:
    try:
        array = np.asarray(table)
        if array.dtype == object:
            array = array.astype(np.float64)
    except (TypeError, ValueError):
        array = np.asarray("")
    if array.dtype.kind not in "biuf":
        raise InputError(
            f"The {what} must be a data frame, or an array of numbers with equally long rows."
        )
    return array
