"""CSV and its kin. Arrow reads files with one record a line, and `csv` reads all others."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from ld50.core.errors import InputError
from ld50.data.files.grid import Grid, Request
from ld50.data.files.layout import (
    Layout,
    Record,
    decimal_mark,
    find_layout,
    head_of,
    lower_rows,
    usual_width,
)
from ld50.data.files.rows import gather, mark_total
from ld50.data.files.spelling import MISSING, NUMBER, NUMERIC, WHOLE, looks, matching, quoted

# In order of preference: a tab or a semicolon on every line is seldom there by chance.
_DELIMITERS = "\t;|, "
_WORDS = pa.dictionary(pa.int32(), pa.string())


@dataclass(frozen=True, eq=False)
class Text:
    """UTF-8 bytes, and how they divide into cells."""

    path: str
    data: bytes
    delimiter: str
    quote: str | None = '"'

    def records(self, strict: bool = False) -> Iterator[Record]:
        reader = csv.reader(
            io.TextIOWrapper(io.BytesIO(self.data), "utf-8", newline=""),
            delimiter=self.delimiter,
            quotechar=self.quote,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=strict,
        )
        line = 1
        try:
            for row in reader:
                yield line, row
                line = reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f"{self.path}, line {line}: a quote is left open or out of place, or a cell is "
                f"too long ({' '.join(str(error).split())}). Mend the line."
            ) from None

    def from_line(self, line: int) -> "Text":
        """The same text with blank lines in place of those above `line`."""
        data = b"\n" * (line - 1) + self.data[self.offset(line) :]
        return Text(self.path, data, self.delimiter, self.quote)

    def offset(self, line: int) -> int:
        ends = islice(re.finditer(rb"\r\n?|\n", self.data), line - 1)
        return max((end.end() for end in ends), default=0)


def read_delimited(request: Request, data: bytes) -> Grid:
    text, head = _divided(request, data)
    layout = find_layout(request, head)
    decimal = decimal_mark(request, layout.sample)
    as_written = request.as_written or decimal != "." or request.options.thousands is not None
    grid = read_cells(text, layout, as_written)
    grid.decimal = decimal
    mark_total(grid)
    return grid


def read_cells(text: Text, layout: Layout, as_written: bool) -> Grid:
    body = _plain_body(text, layout)
    if body is not None:
        buffer, lines = body
        attempts = [[pa.string()] * layout.width]
        if not as_written:
            attempts.insert(0, _likely_types(layout))
        for types in attempts:
            columns = _arrow_columns(buffer, text, types)
            if columns and len(columns[0]) == lines and not _may_have_empty_rows(columns):
                return Grid(layout.names, columns, layout.first_line + np.arange(lines))
    return gather(text.from_line(layout.first_line).records(strict=True), layout)


def column_at(request: Request, data: bytes, line_so_far: str) -> str:
    """The column in which the beginning of a line ends."""
    text, head = _divided(request, data)
    names = find_layout(request, head).names or []
    *_, (_, cells) = Text(text.path, f"{line_so_far}.".encode(), text.delimiter).records()
    return quoted(names[len(cells) - 1]) if len(cells) <= len(names) else str(len(cells))


def _divided(request: Request, data: bytes) -> tuple[Text, list[Record]]:
    given = request.options.delimiter
    # The data's delimiter need not be that of a file beside it.
    if given and (not request.expected or given.encode() in data):
        text = Text(request.path, data, given)
    else:
        texts = [Text(request.path, data, mark) for mark in _DELIMITERS]
        text = max([Text(request.path, data, ","), *texts], key=_fit)
    return text, head_of(text.records())


def _fit(text: Text) -> tuple[bool, float, int]:
    """Whether a delimiter lays numbers bare, and how evenly it divides the lines."""
    nothing = (False, 0.0, 0)
    if text.delimiter.encode() not in text.data[: 1 << 20]:
        return nothing
    try:
        head = head_of(text.records())
    except InputError:
        return nothing
    lower = lower_rows(head)
    width = usual_width(lower)
    numbers = any(looks(cell, NUMERIC) for row in lower for cell in row)
    if width < 2 or (text.delimiter == " " and not numbers):
        return nothing
    evenness = sum(len(row) == width for _, row in head) / len(head)
    return numbers, evenness, -_DELIMITERS.index(text.delimiter)


def _plain_body(text: Text, layout: Layout) -> tuple[Any, int] | None:
    """The bytes of the data and their lines, unless Arrow would take a quote for text."""
    data, quote = text.data, (text.quote or "").encode()
    if (
        quote
        and quote in data
        and re.search(b"(^|[\n%s]) +%s" % (re.escape(text.delimiter.encode()), quote), data)
    ):
        return None
    start, tail = text.offset(layout.first_line), data[-4096:]
    end = len(data) - len(tail) + len(re.sub(rb"(\n#close\t.*)?[\r\n]*\Z", b"", tail))
    return pa.py_buffer(data)[start:end], data.count(b"\n", start, end) + 1


def _likely_types(layout: Layout) -> list[Any]:
    """A guess that saves time and nothing else: Arrow refuses every cell that does not fit it."""
    rows = [row for row in layout.sample if len(row) == layout.width]
    return [_likely_type({row[place] for row in rows}) for place in range(layout.width)]


def _likely_type(cells: set[str]) -> Any:
    if cells and all(looks(cell, NUMBER) for cell in cells):
        return pa.int64() if all(looks(cell, WHOLE) for cell in cells) else pa.float64()
    return pa.string() if any(looks(cell, f"{NUMBER}|{MISSING}") for cell in cells) else _WORDS


def _arrow_columns(buffer: Any, text: Text, types: list[Any]) -> list[Any]:
    names = [str(place) for place in range(len(types))]
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(buffer),
            arrow_csv.ReadOptions(column_names=names, block_size=max(1 << 20, len(types) << 13)),
            arrow_csv.ParseOptions(delimiter=text.delimiter, quote_char=text.quote or False),
            arrow_csv.ConvertOptions(
                column_types=dict(zip(names, types, strict=True)), null_values=[], check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        return []
    return list(table.columns)


def _may_have_empty_rows(columns: list[Any]) -> bool:
    """Spreadsheets save an empty row as bare separators."""
    blank = np.ones(len(columns[0]), dtype=bool)
    for column in columns:
        if column.type in (pa.int64(), pa.float64()):
            return False
        blank &= matching(column.cast(pa.string()), r"\s*")
        if not blank.any():
            return False
    return True
