"""Column types, and the user's rows as a float matrix with categories as codes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from ld50.core.arrays import Floats
from ld50.core.errors import InputError
from ld50.core.schema import LARGEST_VALUE, Column, Container, Schema
from ld50.data.labels import plain


def encode(data: Any, others: Any, container: Container) -> tuple[Schema, Floats, Floats]:
    """The schema, `data`'s rows and `others`' rows. Both are frames or both arrays, alike."""
    if container in ("array", "sparse"):
        dtype = _number_type(data.dtype, others)
        columns = [_number_column(place, dtype) for place in range(data.shape[1])]
        rows = np.ascontiguousarray(data, dtype=np.float64)
        extra = np.ascontiguousarray(others, dtype=np.float64)
        row_names: Sequence[Any] = (range(len(rows)), range(len(extra)))
    else:
        rows, extra = np.empty(data.shape), np.empty(others.shape)
        columns = []
        for place, name in enumerate(data.columns):
            column, rows[:, place], extra[:, place] = _encode_column(
                name, data.iloc[:, place], others.iloc[:, place]
            )
            columns.append(column)
        row_names = (data.index, others.index)
    schema = Schema(container=container, columns=tuple(columns))
    _check_finite(rows, row_names[0], schema, "The data")
    _check_finite(extra, row_names[1], schema, "The targets")
    if (single := schema.single_precision).any():
        extra = extra.copy()
        with np.errstate(over="ignore"):
            extra[:, single] = extra[:, single].astype(np.float32)
        _check_finite(extra, row_names[1], schema, "The targets, as float32 like the data")
    return schema, rows, extra


def _encode_column(name: Any, cells: Any, others: Any) -> tuple[Column, Any, Any]:
    name = name if isinstance(name, str) else plain(name)
    if not isinstance(name, str | int):
        raise InputError(f"The column name {name!r} is neither text nor a whole number. Rename it.")
    stored_as_objects, cells = cells.dtype == object, cells.infer_objects()
    if cells.dtype.kind in "biuf":
        values = pd.to_numeric(others.astype(object), errors="coerce")
        if (text := values.isna() & others.notna()).any():
            raise InputError(
                f'The targets, row {others.index[text.argmax()]}, column "{name}": '
                f"{others[text].iloc[0]!r} is not a number, but the data's column holds numbers."
            )
        values = values.to_numpy(np.float64, na_value=np.nan)
        dtype = _number_type(getattr(cells.dtype, "numpy_dtype", cells.dtype), values)
        return _number_column(name, dtype), cells.to_numpy(np.float64, na_value=np.nan), values
    is_categorical = isinstance(cells.dtype, pd.CategoricalDtype)
    if not is_categorical and infer_dtype(cells) not in ("string", "empty"):
        raise InputError(
            f'Column "{name}" holds {infer_dtype(cells)} values, not only numbers or only text. '
            "Convert it or drop it."
        )
    known = pd.Index(cells.astype("category").cat.categories.tolist(), dtype=object)
    new = pd.Index(others.dropna().unique().tolist(), dtype=object).difference(known, sort=False)
    if len(new) and infer_dtype(known.append(new)) != infer_dtype(known):
        raise InputError(
            f'Column "{name}" holds categories such as {known[0]!r} in the data, '
            f"but {new[0]!r} in the targets. Give both the same type."
        )
    categories = known.append(new)
    column = Column(
        name=name,
        kind="category",
        dtype="category" if is_categorical else "object" if stored_as_objects else "str",
        categories=tuple(plain(category) for category in categories),
    )
    return column, _codes(cells, categories), _codes(others, categories)


def _codes(cells: Any, categories: Any) -> Floats:
    codes, found = pd.factorize(cells)
    return np.asarray(np.r_[categories.get_indexer(found.tolist()), np.nan][codes])


def _number_type(dtype: Any, others: Any) -> np.dtype[Any]:
    """The data's type, widened if a target shows that the column holds more than it allows."""
    dtype = np.dtype(getattr(dtype, "subtype", dtype))
    if dtype.kind == "f":
        return np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    with np.errstate(invalid="ignore"):
        fitting = (t for t in (dtype, np.int64) if np.array_equal(others.astype(t), others))
        return np.dtype(next(fitting, np.float64))


def _number_column(name: int | str, dtype: np.dtype[Any]) -> Column:
    return Column(name=name, kind="float" if dtype.kind == "f" else "integer", dtype=dtype.name)


def _check_finite(rows: Floats, names: Sequence[Any], schema: Schema, what: str) -> None:
    if not rows.size or (rows.min() >= -LARGEST_VALUE and rows.max() <= LARGEST_VALUE):
        return
    row, column = np.argwhere(~(np.abs(rows) <= LARGEST_VALUE))[0]
    value = rows[row, column]
    problem = "the value is missing" if np.isnan(value) else f"{value} is not a finite number"
    if np.isfinite(value):
        problem = f"{value:g} is too large to measure distances with"
    raise InputError(
        f'{what}, row {names[row]}, column "{schema.columns[column].name}": {problem}. '
        "Drop the row or the column, or fill the value in."
    )
