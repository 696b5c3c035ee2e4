"""What every format's reader is given, and what it gives back."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ld50.core.arrays import Ints
from ld50.core.errors import InputError
from ld50.core.source import ReadOptions


@dataclass(frozen=True)
class Request:
    path: str
    options: ReadOptions
    expected: tuple[str, ...] = ()
    """The data's features, when this file is read beside the data."""

    @property
    def as_written(self) -> bool:
        """Whether digits may turn out to be text, so that 007 must not become 7 yet."""
        return bool(self.expected) or "text" in self.options.types.values()


@dataclass(eq=False)
class Grid:
    """A file's cells as Arrow columns: typed where the format has types, else text."""

    names: list[str] | None
    columns: list[Any]
    starts: Ints
    """Where in the file each row begins, counted in `unit`."""
    unit: str = "line"
    decimal: str = "."
    broken: dict[int, str] = field(default_factory=dict)
    """Rows that are no records, by position, with the cause."""
    categories: set[int] = field(default_factory=set)
    """Columns that the file declares as categories, even if they hold digits."""
    indexes: set[int] = field(default_factory=set)
    """Columns that the file declares as a saved index."""

    def place(self, row: int) -> str:
        return f"{self.unit} {self.starts[row]}"


def numbered(names: list[str] | None, columns: list[Any]) -> Grid:
    """The grid of a format without lines."""
    return Grid(names, columns, np.arange(1, len(columns[0]) + 1 if columns else 1), "row")


def no_rows(path: str) -> InputError:
    return InputError(f"{path} has no rows of data.")
