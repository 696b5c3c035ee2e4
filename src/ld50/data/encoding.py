"""Encode the user's rows as a float matrix, with categories as codes, and work out the schema."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from ld50.core.arrays import Floats
from ld50.core.errors import InputError
from ld50.core.records import Gap, Training
from ld50.core.schema import LARGEST_VALUE, Cell, Column, Container, Schema
from ld50.core.source import CATEGORY_ORDER
from ld50.data.column_storage import column_storage, number_dtype, polars_columns, table_storage
from ld50.data.labels import plain

_TIMES = ("datetime64", "datetime", "date", "time", "timedelta64", "timedelta", "period")
_CATEGORIES = ("string", "bytes", "categorical", "interval", "empty", *_TIMES)


class TableNames(NamedTuple):
    """What messages call the training table and the other one."""

    data: str
    others: str


def encode(
    data: Any, others: Any, container: Container, given: Any, called: TableNames
) -> tuple[Training, Floats]:
    """Encode the training rows and the `others`. Both are frames, or arrays, made from `given`."""
    if isinstance(data, pd.DataFrame):
        rows, extra = np.empty(data.shape), np.empty(others.shape)
        columns, originals = [], polars_columns(given)
        for place, name in enumerate(data.columns):
            column, rows[:, place], extra[:, place] = _encode_column(
                name, data.iloc[:, place], others.iloc[:, place], originals.get(name or ""), called
            )
            columns.append(column)
        names: Sequence[Any] = (data.index, others.index)
    else:
        rows = np.ascontiguousarray(data, dtype=np.float64)
        extra = np.ascontiguousarray(others, dtype=np.float64)
        dtype = _number_type(data.dtype, extra)
        gaps = np.isnan(rows).any(axis=0) | np.isnan(extra).any(axis=0)
        columns = [_number_column(place, dtype, gap) for place, gap in enumerate(gaps.tolist())]
        names = (range(len(rows)), range(len(extra)))
    storage = table_storage(given, data, container, columns[0].dtype)
    schema = Schema(container=container, columns=tuple(columns), storage=storage)
    _check_finite(rows, names[0], schema, f"The {called.data}")
    _check_finite(extra, names[1], schema, f"The {called.others}")
    if schema.single_precision.any():
        extra = schema.rounded(extra)
        _check_finite(extra, names[1], schema, f"The {called.others}, as float32 like the data")
    if schema.gaps.any():  # NaN has many bit patterns, and the digest must not depend on which
        rows, extra = (np.where(np.isnan(matrix), np.nan, matrix) for matrix in (rows, extra))
    first_gaps = (
        *_first_gaps(rows, names[0], schema, called, in_data=True),
        *_first_gaps(extra, names[1], schema, called, in_data=False),
    )
    return Training(schema, rows, first_gaps), extra


def encode_under(schema: Schema, table: Any) -> Floats:
    """Encode more rows of the data's own table, leaving out those that the schema cannot hold."""
    if not isinstance(table, pd.DataFrame):
        rows = np.asarray(table, np.float64)
        return np.asarray(rows[~(np.abs(rows) > LARGEST_VALUE).any(axis=1)])
    rows, held = np.empty((len(table), len(schema.columns))), np.ones(len(table), bool)
    for place, column in enumerate(schema.columns):
        cells = table.iloc[:, place] if place < table.shape[1] else pd.Series([None] * len(table))
        if column.kind == "category":
            rows[:, place] = column.codes(cells)
            held &= rows[:, place] >= 0
        else:
            numbers = pd.to_numeric(cells, errors="coerce")
            rows[:, place] = numbers.to_numpy(np.float64, na_value=np.nan)
            held &= cells.isna().to_numpy() | (np.abs(rows[:, place]) <= LARGEST_VALUE)
    return np.asarray(rows[held])


def _encode_column(
    name: Any, cells: Any, others: Any, original: Any, called: TableNames
) -> tuple[Column, Any, Any]:
    """Describe one column, and encode its cells in the data and in the other rows."""
    name = name if isinstance(name, str) else plain(name)
    if not isinstance(name, str | int):
        raise InputError(f"The column name {name!r} is neither text nor a whole number. Rename it.")
    if isinstance(cells.dtype, pd.ArrowDtype) and infer_dtype(cells.dropna()) == "decimal":
        cells = cells.astype(float)
    own = number_dtype(cells.dtype)
    if cells.dtype == object:
        # If all its values are missing, only the targets can say what the column holds.
        present = (cells if cells.notna().any() else others).dropna()
        is_decimal = infer_dtype(present) == "decimal"  # as databases give their NUMERIC columns
        own = np.dtype(float) if is_decimal else number_dtype(present.infer_objects().dtype)
    if own is None:
        return _encode_categories(name, cells, others, original, called)
    values = cells.to_numpy(np.float64, na_value=np.nan)
    extra = _target_numbers(name, others, called)
    dtype, gaps = _number_type(own, extra), bool(np.isnan(values).any() or np.isnan(extra).any())
    storage = column_storage(cells, original, numbers=own)
    is_plain = storage.name == dtype.name
    column = _number_column(name, dtype, gaps, storage=None if is_plain else storage)
    return column, values, extra


def _target_numbers(name: int | str, cells: Any, called: TableNames) -> Floats:
    numbers = cells
    if number_dtype(cells.dtype) is None:
        numbers = pd.to_numeric(cells.astype(object).where(cells.notna(), np.nan), errors="coerce")
        if (text := numbers.isna() & cells.notna()).any():
            raise InputError(
                f'The {called.others}, row {cells.index[text.argmax()]}, column "{name}": '
                f"{cells[text].iloc[0]!r} is not a number, but the data's column holds numbers."
            )
    return np.asarray(numbers.to_numpy(np.float64, na_value=np.nan))


def _encode_categories(
    name: int | str, cells: Any, others: Any, original: Any, called: TableNames
) -> tuple[Column, Any, Any]:
    """Number a column's categories: first the data's, then new ones, then missing values."""
    is_categorical = isinstance(cells.dtype, pd.CategoricalDtype)
    listed = is_categorical or isinstance(cells.dtype, pd.ArrowDtype)
    present = (cells if cells.dtype == object else cells.drop_duplicates()).dropna().astype(object)
    if (kind := infer_dtype(present)) not in _CATEGORIES and not listed:
        raise InputError(
            f'Column "{name}" holds {kind} values, not only numbers, only text or only times. '
            "Convert it or drop it."
        )
    known = _index((cells if is_categorical else present).astype("category").cat)
    if kind == "string" and not is_categorical:
        in_file = json.loads(cells.attrs.get(CATEGORY_ORDER, "{}")).get(name, ())
        known = _index(dict.fromkeys([*in_file, *known]))
    new = _index(others.dropna().drop_duplicates().tolist())
    new = new[known.get_indexer(new) < 0]
    values, markers = _index([*known, *new]), dict[str, Any]()
    if len(known) and infer_dtype(values) != infer_dtype(known):
        raise InputError(
            f'Column "{name}" holds categories such as {known[0]!r} in the {called.data}, '
            f"but {new[0]!r} in the {called.others}. Give both the same type."
        )
    # An imputer or an encoder tells None from NaN, where the column's type keeps both.
    keeps_markers = cells.dtype == object and original is None
    codes, extra = (_codes(part, values, markers, keeps_markers) for part in (cells, others))
    names: list[Cell | None] = [plain(value) for value in values]
    names += [None, *list(markers)[1:]][: len(markers)]
    column = Column(
        name=name,
        kind="category",
        dtype="category" if is_categorical else "object" if cells.dtype == object else "str",
        categories=tuple(names),
        gaps=bool(markers),
        storage=column_storage(cells, original, [*values, *markers.values()]),
    )
    return column, codes, extra


def _index(values: Any) -> Any:
    return pd.Index(list(getattr(values, "categories", values)), dtype=object, tupleize_cols=False)


def _codes(cells: Any, values: Any, markers: dict[str, Any], keeps_markers: bool) -> Floats:
    """Code cells by position in `values`, then in `markers`, which gains each new kind of gap."""
    found, distinct = pd.factorize(cells)
    codes = np.r_[values.get_indexer(_index(distinct.tolist())), np.nan][found]
    gaps = np.flatnonzero(found < 0)
    for row, marker in zip(gaps, cells.iloc[gaps] if keeps_markers else gaps * np.nan, strict=True):
        markers.setdefault(str(marker), marker)
        codes[row] = len(values) + list(markers).index(str(marker))
    return np.asarray(codes)


def _number_type(dtype: np.dtype[Any], others: Floats) -> np.dtype[Any]:
    """Return the data's type, widened if a target holds a value that does not fit it."""
    if dtype.kind == "f" and dtype.itemsize > 2:
        return np.dtype(np.float32 if dtype.itemsize == 4 else np.float64)
    others = others[~np.isnan(others)]
    choices = (dtype, np.float32) if dtype.kind == "f" else (dtype, np.int64, np.float64)
    with np.errstate(all="ignore"):
        fitting = (t for t in choices if np.array_equal(others.astype(t), others))
        return np.dtype(next(fitting, choices[-1]))


def _number_column(name: int | str, dtype: np.dtype[Any], gaps: bool, **more: Any) -> Column:
    is_float = dtype.kind == "f"
    return Column(
        name=name, kind="float" if is_float else "integer", dtype=dtype.name, gaps=gaps, **more
    )


def _check_finite(rows: Floats, names: Sequence[Any], schema: Schema, what: str) -> None:
    if not rows.size or (rows.min() >= -LARGEST_VALUE and rows.max() <= LARGEST_VALUE):
        return
    for row, column in np.argwhere(np.abs(rows) > LARGEST_VALUE)[:1]:
        value = rows[row, column]
        problem = (
            "too large to measure distances with" if np.isfinite(value) else "not a finite number"
        )
        raise InputError(
            f'{what}, row {names[row]}, column "{schema.columns[column].name}": {value:g} is '
            f"{problem}. Drop the row or the column, or replace the value."
        )


def _first_gaps(
    rows: Floats, names: Sequence[Any], schema: Schema, called: TableNames, in_data: bool
) -> Iterator[Gap]:
    """Yield the first missing value of each column that has one."""
    for place in np.flatnonzero(schema.gaps).tolist():
        column, cells = schema.columns[place], rows[:, place]
        is_category = column.kind == "category"
        missing = cells >= column.categories.index(None) if is_category else np.isnan(cells)
        for row in np.flatnonzero(missing)[:1].tolist():
            table = called.data if in_data else called.others
            where = f'The {table}, row {names[row]}, column "{column.name}"'
            yield Gap(where, place, float(cells[row]), in_data)
