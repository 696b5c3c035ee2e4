"""Turn any table in memory into a pandas frame or a NumPy array."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from narwhals.dependencies import is_polars_dataframe, is_polars_series
from pandas.api.types import infer_dtype
from scipy import sparse

from ld50.core.errors import InputError
from ld50.core.schema import Container

MOST_SPARSE_CELLS = 500_000_000
_TEXTS = ("string", "bytes", "categorical")


def as_table(table: Any, what: str) -> tuple[Any, Container]:
    """Convert a table to a pandas frame or an array of numbers, and say what kind it was."""
    if isinstance(table, pd.Series) and infer_dtype(table) in _TEXTS:
        return table.to_frame(), "sequence"
    if isinstance(table, pd.DataFrame):
        return table, "pandas"
    if sparse.issparse(table):
        if np.prod(table.shape, dtype=float) > MOST_SPARSE_CELLS:
            raise InputError(
                f"The {what} has {table.shape[0]:,} × {table.shape[1]:,} cells, and the limit "
                f"is {MOST_SPARSE_CELLS:,}. Use fewer rows, or drop the empty columns."
            )
        return table.toarray(), "sparse"
    frame = nw.from_native(table, pass_through=True, allow_series=True)
    if isinstance(frame, nw.Series) and infer_dtype(cells := _pandas_series(frame)) in _TEXTS:
        return cells.to_frame(frame.name or 0), "sequence"
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, nw.DataFrame):
        columns = {series.name: _pandas_series(series) for series in frame.iter_columns()}
        return pd.DataFrame(columns), "polars" if frame.implementation.is_polars() else "pandas"
    if isinstance(table, list | tuple) and table and all(isinstance(r, Mapping) for r in table):
        return _from_dicts(table, what), "dicts"
    return _from_rows(table, what)


def count_of(table: Any) -> int:
    """Count the rows of any table. A sparse matrix has no length, and a list no shape."""
    return int(table.shape[0]) if hasattr(table, "shape") else len(table)


def stacked(first: Any, second: Any) -> Any:
    """Join the rows of two tables of the same kind into one such table."""
    if isinstance(second, list):
        return [*first, *second]
    if isinstance(second, pd.DataFrame):
        return pd.concat([pd.DataFrame(first, columns=second.columns), second], ignore_index=True)
    if isinstance(second, pd.Series):
        return pd.concat([pd.Series(first, name=second.name), second], ignore_index=True)
    if sparse.issparse(second):
        return sparse.vstack([first, second], second.format)
    if is_polars_series(second):
        return first.clone().append(second)
    if is_polars_dataframe(second):
        import polars as pl

        return pl.concat([first, second], how="vertical_relaxed")
    if isinstance(second, np.ndarray):
        return np.concatenate([first, second])
    return nw.concat([nw.from_native(first), nw.from_native(second)]).to_native()


def _pandas_series(series: nw.Series[Any]) -> Any:
    """Convert one column to pandas, keeping categories, and integers that have gaps."""
    if series.dtype == nw.Categorical or series.dtype == nw.Enum:
        return pd.Series(series.to_list(), dtype="category")
    if series.dtype == nw.Decimal:
        series = series.cast(nw.Float64)
    if series.dtype.is_integer() and series.null_count():
        return pd.Series(pd.array(series.fill_null(0).to_numpy())).mask(series.is_null().to_numpy())
    return pd.Series(series.to_numpy())


def _from_dicts(rows: Sequence[Mapping[Any, Any]], what: str) -> Any:
    """Make a frame of dicts. A key that a row lacks is a missing value, so no other may be."""
    frame = pd.DataFrame(list(rows), dtype=object)
    for row in np.flatnonzero(frame.count(axis=1) != [len(row) for row in rows]).tolist():
        key = next(key for key in rows[row] if pd.isna(frame.at[row, key]))
        raise InputError(
            f'The {what}, row {row}, key "{key}": the value is missing. '
            "Leave the key out of that row, or give a data frame."
        )
    return frame


def _from_rows(table: Any, what: str) -> tuple[Any, Container]:
    """Convert an array or nested lists to numbers, or to a frame if they hold text."""
    with suppress(TypeError, ValueError):
        array = np.asarray(table) if isinstance(table, np.ndarray) else _array_of(table)
        if array.dtype.kind in "biuf":
            return array, "array"
        if array.ndim == 1 and infer_dtype(array) in _TEXTS:
            return pd.DataFrame(array, dtype=object), "sequence"
        if array.dtype == object:
            with suppress(TypeError, ValueError):
                return np.where(pd.isna(array), np.nan, array).astype(np.float64), "array"
        if array.ndim == 2 and array.dtype.kind in "OU" and _has_text(array):
            return pd.DataFrame(array, dtype=object), "array"
    raise InputError(
        f"The {what} must be a data frame, an array with equally long rows, "
        "or a list of texts or of dicts."
    )


def _array_of(table: Any) -> Any:
    """Make an array of lists. With text it holds objects, so that numbers stay numbers."""
    if not isinstance(table, list | tuple):
        return np.asarray(table)
    objects = np.array(table, dtype=object)
    return objects if _has_text(objects) else np.asarray(table)


def _has_text(array: Any) -> bool:
    return any(isinstance(cell, str | bytes) for cell in array.flat)
