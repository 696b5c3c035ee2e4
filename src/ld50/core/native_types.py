"""The exact types in which the user's table holds its values, so that a detector gets the same."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal, Self

import numpy as np
from pydantic import PrivateAttr

from ld50.core.arrays import Floats, Ints
from ld50.core.base_models import Stored

Cell = bool | int | float | str
Array = np.ndarray[Any, Any]


class Storage(Stored):
    """How a column, or a whole matrix, is stored where a plain NumPy type does not say it."""

    name: str
    """The library's own name for the type: "Int64", "string[pyarrow]", "Enum" or "csc_array"."""
    numbers: str | None = None
    """For numbers, the NumPy type with the same range."""
    levels: tuple[Cell, ...] | None = None
    """The categories that the type lists, where they are not the column's own."""
    ordered: bool = False
    missing: Literal["nan", "None", "<NA>"] = "nan"
    """What stands for a missing number, where the type leaves a choice."""
    # A report is plain data, so one that was loaded has only the names of these two.
    _dtype: Any = PrivateAttr(None)
    _objects: Array | None = PrivateAttr(None)
    # Every category in the pandas type, by the new ones that the type lists. Converting is slow.
    _tables: dict[tuple[int, ...], Any] = PrivateAttr(default_factory=dict)

    def holding(self, dtype: Any, categories: Sequence[Any] | None = None) -> Self:
        """Attach the type itself, and the objects that the column's categories stand for."""
        self._dtype, self._objects = dtype, None if categories is None else objects_of(categories)
        return self

    def categories(self, names: Sequence[Cell | None]) -> Array:
        """Return the user's own objects, such as times, for which a report has these names."""
        if self._objects is not None:
            return self._objects
        return objects_of([np.nan if name is None else name for name in names])

    def holds(self, values: Floats) -> bool:
        """Tell whether the type holds these numbers exactly."""
        if self.name == "object":
            return True
        if self.name != self.numbers and not self.name.endswith(("_matrix", "_array")):
            values = values[~np.isnan(values)]  # a nullable type
        with np.errstate(all="ignore"):
            return np.array_equal(values.astype(self.numbers), values, equal_nan=True)

    def pandas_numbers(self, values: Floats, wider: Array) -> Any:
        """Build a pandas column of this type or, as `pandas.concat` would, of the `wider` one."""
        import pandas as pd

        if not self.holds(values):
            return wider if self.name == self.numbers else pd.array(wider)
        if self.name == self.numbers:
            return values.astype(self.numbers)
        gaps = np.isnan(values)
        if self.name == "object":
            cells = _narrowest(np.where(gaps, 0, values), self.numbers).astype(object)
            cells[gaps] = {"nan": np.nan, "None": None, "<NA>": pd.NA}[self.missing]
            return pd.Series(cells, dtype=object)
        known = pd.Series(np.where(gaps, 0, values).astype(self.numbers), dtype=self._pandas_type())
        return known.mask(gaps) if gaps.any() else known

    def pandas_categories(self, codes: Ints, names: Sequence[Cell | None]) -> Any:
        """Build a pandas column from codes. Its type lists a new category only if it occurs."""
        import pandas as pd

        first_new = len(self.levels) if self.levels else len(names)
        new = tuple(np.unique(codes[codes >= first_new]).tolist())
        if new not in self._tables:
            cells, dtype = self.categories(names), self._pandas_type() or object
            if self.name == "category":
                known = pd.Series(cells[[*range(first_new), *new]]).dropna().tolist()
                if self._dtype is None or len(known) > len(self._dtype.categories):
                    dtype = pd.CategoricalDtype(known, self.ordered)
                cells = np.where(pd.Index(cells, tupleize_cols=False).isin(known), cells, np.nan)
            self._tables[new] = pd.Series(cells, dtype=object).astype(dtype)
        return self._tables[new].take(codes).reset_index(drop=True)

    def polars_numbers(self, values: Floats, wider: Array) -> Any:
        """Build a Polars column of this type or, if that loses digits, of the `wider` one."""
        import polars as pl

        gaps = np.isnan(values) & (self.missing != "nan")
        known = np.where(gaps, 0, values)
        series = pl.Series(_narrowest(known, self.numbers, wider.dtype))
        if self.name == "Decimal" and self._dtype is not None:
            exact = series.cast(self._dtype, strict=False)
            series = exact if exact.cast(pl.Float64).equals(series) else series
        return series.scatter(np.flatnonzero(gaps), None) if gaps.any() else series

    def polars_categories(self, cells: Array) -> Any:
        """Build a Polars column of this type from the categories' own objects."""
        import pandas as pd
        import polars as pl

        values = np.where(pd.isna(cells), np.array(None), cells).tolist()
        if self.name == "Enum":
            levels = dict.fromkeys([*(self.levels or ()), *values])
            return pl.Series(values, dtype=pl.Enum([str(v) for v in levels if v is not None]))
        if self._dtype is not None:
            return pl.Series(values).cast(self._dtype)
        if self.name in ("Datetime", "Date"):
            return pl.Series(pd.to_datetime(values, format="ISO8601")).cast(getattr(pl, self.name))
        return pl.Series(values, dtype=pl.Categorical if self.name == "Categorical" else pl.String)

    def _pandas_type(self) -> Any:
        from pandas.api.types import pandas_dtype

        if self._dtype is None:
            with suppress(TypeError, ValueError, NotImplementedError):
                return pandas_dtype(self.name)
        return self._dtype

    def __eq__(self, other: object) -> bool:
        # The default would compare the private attributes too.
        return isinstance(other, Storage) and self.model_dump() == other.model_dump()

    def __hash__(self) -> int:
        return hash(self.name)


def objects_of(items: Sequence[Any]) -> Array:
    """Build an array with one element for each item, even if that is a tuple."""
    return np.fromiter(items, object, len(items))


def _narrowest(values: Floats, *dtypes: Any) -> Array:
    """Cast to the first of the types that holds the values exactly."""
    with np.errstate(all="ignore"):
        casts = (values.astype(dtype) for dtype in dtypes)
        return next((c for c in casts if np.array_equal(c, values, equal_nan=True)), values)
