"""An opened file, and the table that its chosen columns make."""

import unicodedata
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ld50.core.errors import InputError
from ld50.core.output import FilePath
from ld50.core.source import DropCause, ReadOptions, Source
from ld50.data.files.columns import Cells, Values
from ld50.data.files.content import load
from ld50.data.files.formats import read_grid
from ld50.data.files.names import unique_names
from ld50.data.files.patterns import quoted
from ld50.data.files.raw import Grid, Request


@dataclass(frozen=True, eq=False)
class FileTable:
    frame: Any
    """The features and the label. The index numbers the file's rows of data from 1."""
    source: Source
    label: str | None
    left_out: dict[str, str]
    """Every other column, with the reason."""
    skipped: tuple[int, ...]
    """The rows that `skip_invalid` left out."""
    columns: tuple[str, ...] = ()
    """All of the file's columns, in its order."""
    expected: tuple[str, ...] = ()
    """The data's features, if this file was read beside the data."""
    dropped: dict[DropCause, list[Any]] = field(default_factory=dict)
    """The label of each row that was left out, or None where it has none, by cause."""


@dataclass(frozen=True, eq=False)
class OpenFile:
    """A file's cells, before any column is chosen."""

    source: Source
    grid: Grid
    names: list[str]

    def cells(self, place: int, name: str | None = None) -> Cells:
        """Hands a column over, so that its text is freed once it is converted."""
        column, self.grid.columns[place] = self.grid.columns[place], None
        return Cells(
            name or self.names[place],
            column,
            self.grid.decimal,
            self.source.options.thousands,
            declared_text=place in self.grid.categories,
        )

    def table(
        self, columns: dict[str, Values], label: str | None, left_out: dict[str, str]
    ) -> FileTable:
        invalid = np.zeros(len(self.grid.starts), dtype=bool)
        invalid[list(self.grid.broken)] = True
        for name, values in columns.items():
            if values.misspelt is not None:
                raise self.refusal(values.misspelt, {name: values}, 1)
            invalid |= values.invalid
        if invalid.any() and (invalid.all() or not self.source.options.skip_invalid):
            raise self.refusal(int(invalid.argmax()), columns, int(invalid.sum()))
        index = pd.RangeIndex(1, len(invalid) + 1)
        kept = ~invalid if invalid.any() else slice(None)
        labels = np.full(invalid.sum(), None)
        if label is not None:
            unsure = columns[label].invalid | np.isin(index - 1, list(self.grid.broken))
            labels = np.where(unsure[invalid], None, np.asarray(columns[label].cells[invalid]))
        # Each column is freed as soon as its valid rows are copied.
        cells = {name: columns.pop(name).cells[kept] for name in list(columns)}
        frame = pd.DataFrame(cells, index[kept], copy=False)
        for name in frame.select_dtypes("category"):
            frame[name] = _without_unused(frame[name])
        skipped = tuple(index[invalid].tolist())
        source = self.source.model_copy(update={"skipped": len(skipped)})
        table = FileTable(frame, source, label, left_out, skipped, tuple(self.names))
        table.dropped["invalid"] = labels.tolist()
        return table

    def refusal(self, row: int, columns: dict[str, Values], count: int) -> InputError:
        place = f"{self.source.path}, {self.grid.place(row)}"
        tally = ""
        if count > 1:
            rows = len(self.grid.starts)
            tally = f" {count:,} of {rows:,} rows are invalid."
        if row in self.grid.broken:
            return InputError(
                f"{place}: {self.grid.broken[row]}. Mend the row, or leave it out with "
                f"--skip-invalid.{tally}"
            )
        numbers = [name for name, values in columns.items() if values.cells.dtype.kind in "if"]
        name = next(name for name in (*numbers, *columns) if columns[name].invalid[row])
        if row < 3 and len(numbers) > 1 and all(columns[name].invalid[row] for name in numbers):
            line, unit = self.grid.starts[row], self.grid.unit
            tally += f" Skip the {unit} if it holds units; give --header {line} if it holds names."
        return InputError(f"{place}, column {quoted(name)}: {columns[name].explain(row)}{tally}")


def open_file(path: FilePath, options: ReadOptions, expected: tuple[str, ...] = ()) -> OpenFile:
    content = load(path, options.sheet)
    grid = read_grid(Request(content.path, options, expected), content.data)
    source = Source(path=content.path, sha256=content.sha256, options=options)
    file = OpenFile(source, grid, unique_names(grid.names, len(grid.columns)))
    if len(grid.broken) == len(grid.starts):
        raise file.refusal(0, {}, len(grid.broken))
    return file


def check_flat(file: OpenFile, cells: Cells) -> None:
    if cells.kind == "nested":
        raise InputError(
            f"{file.source.path}, column {quoted(cells.name)}: lists and binary values cannot be "
            "features or labels. Save each value as a column of its own."
        )


def warn_of_twins(table: FileTable, data: FileTable) -> None:
    """tcp and TCP stay two categories, as they are to a detector, but that is seldom meant."""
    for name in table.frame.select_dtypes("category").columns.difference([table.label]):
        known = data.frame[name].cat.categories
        words = table.frame[name].cat.categories
        first = {_bare(word): word for word in known}
        for word in words if table is data else words.difference(known):
            if (twin := first.get(_bare(word), word)) != word:
                warnings.warn(
                    f"{table.source.path}, column {quoted(name)}: {quoted(word)} and "
                    f"{quoted(twin)} count as different categories. If they are one, spell "
                    "them alike.",
                    stacklevel=3,
                )
                break


def _bare(word: str) -> str:
    return unicodedata.normalize("NFKC", word).casefold().rstrip(".")


def _without_unused(column: Any) -> Any:
    """pandas sorts all the codes to find the unused ones, which counting does sooner."""
    categories = column.cat.categories
    unused = np.bincount(column.cat.codes, minlength=len(categories)) == 0
    return column.cat.remove_categories(categories[unused]) if unused.any() else column
