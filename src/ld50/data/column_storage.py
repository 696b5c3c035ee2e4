"""Record the exact types of the user's table, so that poison can be handed back in them."""

from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from narwhals.dependencies import is_polars_dataframe, is_polars_lazyframe, is_polars_series

from ld50.core.native_types import Storage
from ld50.core.schema import Container
from ld50.data.labels import plain


def number_dtype(dtype: Any) -> np.dtype[Any] | None:
    """Find the NumPy type behind a pandas type for numbers or booleans, or None for any other."""
    if dtype.kind not in "biuf":
        return None
    inner: np.dtype[Any] = getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype))
    return inner


def polars_columns(table: Any) -> dict[str, Any]:
    """Return a Polars table's columns by name. Converting them to pandas loses their types."""
    if is_polars_series(table):
        table = table.to_frame()
    if not (is_polars_dataframe(table) or is_polars_lazyframe(table)):
        return {}
    return {column.name: column for column in nw.from_native(table).lazy().collect().to_native()}


def column_storage(
    cells: Any,
    original: Any,
    categories: Sequence[Any] | None = None,
    numbers: np.dtype[Any] | None = None,
) -> Storage:
    """Describe the type of a pandas column, or of the Polars `original` that it was made from."""
    dtype = cells.dtype if original is None else original.dtype
    fields: dict[str, Any] = {"numbers": None if numbers is None else numbers.name}
    if original is not None:
        fields["name"] = dtype.base_type().__name__
        fields["levels"] = tuple(dtype.categories) if fields["name"] == "Enum" else None
        has_nan = dtype.is_float() and original.is_nan().any() and not original.null_count()
        fields["missing"] = "nan" if has_nan else "None"
    elif isinstance(dtype, pd.CategoricalDtype):
        has_new = pd.Series(categories, dtype=object).count() > len(dtype.categories)
        levels = tuple(plain(level) for level in dtype.categories) if has_new else None
        fields |= {"name": "category", "levels": levels, "ordered": bool(dtype.ordered)}
    else:
        fields["name"] = _pandas_name(dtype)
        marker = str(next(iter(cells[cells.isna()]), "nan")) if cells.dtype == object else "nan"
        fields["missing"] = marker if marker in ("None", "<NA>") else "nan"
    return Storage(**fields).holding(dtype, categories)


def table_storage(given: Any, table: Any, container: Container, dtype: str) -> Storage | None:
    """Describe how a whole matrix or sequence is stored. `dtype` is that of its encoded columns."""
    if container == "sparse":
        return Storage(name=type(given).__name__, numbers=table.dtype.name)
    if container == "sequence" and not isinstance(given, np.ndarray):
        library = "pandas" if isinstance(given, pd.Series) else "list"
        return Storage(name="polars" if is_polars_series(given) else library)
    if container not in ("array", "sequence"):
        return None
    if isinstance(table, pd.DataFrame):
        kind = getattr(given, "dtype", np.dtype(object)).kind
        return Storage(name={"U": "str", "S": "bytes"}.get(kind, "object"))
    if getattr(given, "dtype", None) == np.dtype(object):
        return Storage(name="object")
    own = table.dtype.name
    return None if own == dtype else Storage(name=own, numbers=own)


def _pandas_name(dtype: Any) -> str:
    """Name a type so that pandas reads it back. `str` gives one name to several text types."""
    if isinstance(dtype, pd.StringDtype) and dtype.na_value is pd.NA:
        return f"string[{dtype.storage}]"
    return "utf8[pyarrow]" if str(dtype) == "string[pyarrow]" else str(dtype)
