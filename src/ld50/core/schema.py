"""The user's columns, and the way back from ld50's matrices to the user's own kind of table."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Literal

import numpy as np

from ld50.core.arrays import Floats, Mask
from ld50.core.errors import InputError
from ld50.core.model import Model

Cell = bool | int | float | str
Container = Literal["array", "sparse", "pandas", "polars"]

MOST_CATEGORIES = 1000
"""One-hot features are dense, and a column with more different texts is an identifier."""
LARGEST_VALUE = 1e150
"""Of any valid record. Squared distances between larger values overflow."""


class Column(Model):
    name: int | str
    kind: Literal["float", "integer", "category"]
    dtype: str
    """A NumPy type for numbers and booleans. For categories: "category", "object" or "str"."""
    categories: tuple[Cell, ...] = ()
    """In a matrix, a category is its position in this list."""

    def decode(self, values: Floats) -> np.ndarray[Any, Any]:
        if self.kind == "category":
            return np.array(self.categories, dtype=object)[values.astype(np.int64)]
        return values.astype(self.dtype)


class Schema(Model):
    container: Container
    columns: tuple[Column, ...]

    @cached_property
    def categorical(self) -> Mask:
        return np.array([column.kind == "category" for column in self.columns])

    @cached_property
    def whole(self) -> Mask:
        """Columns that hold whole numbers: integers, and the codes of categories."""
        return np.array([column.kind != "float" for column in self.columns])

    @cached_property
    def single_precision(self) -> Mask:
        return np.array([column.dtype == "float32" for column in self.columns])

    @cached_property
    def limits(self) -> tuple[Floats, Floats]:
        """The least and the greatest value that each column's type can hold."""
        low, high = np.array([_type_limits(column) for column in self.columns]).T
        return low, high

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {str(column.name): place for place, column in enumerate(self.columns)}

    def position(self, name: str) -> int:
        if name not in self._positions:
            known = ", ".join(list(self._positions)[:12])
            raise InputError(f'There is no feature "{name}". The features begin: {known}.')
        return self._positions[name]

    def decode(self, values: Floats) -> Any:
        """Rows in the type, columns and units of the user's data.

        Always a copy: a step with copy=False would otherwise overwrite the user's data.
        """
        if self.container in ("array", "sparse"):
            array = values.astype(self.columns[0].dtype)
            if self.container == "array":
                return array
            from scipy.sparse import csr_matrix

            return csr_matrix(array)
        return self._to_polars(values) if self.container == "polars" else self.to_pandas(values)

    def cells(self, values: Floats) -> Iterator[tuple[Cell, ...]]:
        """Each row as plain Python values, in the user's units."""
        columns = zip(self.columns, values.T, strict=True)
        return zip(*(column.decode(cells).tolist() for column, cells in columns), strict=True)

    def to_pandas(self, values: Floats) -> Any:
        import pandas as pd

        def series(column: Column, cells: Floats) -> Any:
            if column.dtype == "category":
                return pd.Categorical.from_codes(cells.astype(np.int64), column.categories)
            if column.kind == "category":
                return pd.Series(column.decode(cells), dtype=column.dtype)
            return column.decode(cells)

        return pd.DataFrame(
            {c.name: series(c, cells) for c, cells in zip(self.columns, values.T, strict=True)}
        )

    def _to_polars(self, values: Floats) -> Any:
        import narwhals as nw

        def series(column: Column, cells: Floats) -> Any:
            decoded = column.decode(cells)
            if column.kind != "category":
                return nw.new_series("", decoded, backend="polars")
            dtype = nw.Categorical() if column.dtype == "category" else nw.String()
            return nw.new_series("", decoded.tolist(), dtype, backend="polars")

        return nw.from_dict(
            {str(c.name): series(c, cells) for c, cells in zip(self.columns, values.T, strict=True)}
        ).to_native()

    def __eq__(self, other: object) -> bool:
        # The default would compare the cached arrays too.
        return isinstance(other, Schema) and self.model_dump() == other.model_dump()

    def __hash__(self) -> int:
        return hash(self.columns)


def _type_limits(column: Column) -> tuple[float, float]:
    if column.kind == "category":
        return 0, len(column.categories) - 1
    if column.dtype == "bool":
        return 0, 1
    if column.kind == "float":
        largest = min(float(np.finfo(column.dtype).max), LARGEST_VALUE)
        return -largest, largest
    # The largest 64-bit integers round up as floats, and would overflow on the way back.
    info = np.iinfo(column.dtype)
    return float(info.min), float(np.floor(np.nextafter(float(info.max + 1), 0)))
