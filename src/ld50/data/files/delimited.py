"""CSV and its kin. Arrow reads files with one record a line, and `csv` reads all others."""

import numpy as np

from ld50.core.errors import InputError
from ld50.data.files.header import (
    Layout,
    Record,
    find_layout,
    head_of,
    lower_rows,
    usual_width,
)
from ld50.data.files.marks import decimal_mark
from ld50.data.files.patterns import NUMERIC, looks, quoted
from ld50.data.files.plain import read_plain
from ld50.data.files.raw import Grid, Request
from ld50.data.files.rows import gather, mark_total
from ld50.data.files.text import Text

# In order of preference: a tab or a semicolon on every line is seldom there by chance.
_DELIMITERS = "\t;|, "


def read_delimited(request: Request, data: bytes) -> Grid:
    text, head = _divided(request, data)
    layout = find_layout(request, head)
    decimal = decimal_mark(request, layout.sample, text.delimiter)
    as_written = request.as_written or decimal != "." or request.options.thousands is not None
    grid = read_cells(text, layout, as_written)
    grid.decimal = decimal
    mark_total(grid)
    return grid


def read_cells(text: Text, layout: Layout, as_written: bool) -> Grid:
    if columns := read_plain(text, layout, as_written):
        return Grid(layout.names, columns, layout.first_line + np.arange(len(columns[0])))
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
        start = data[: 1 << 20]
        marks = [",", *(m for m in _DELIMITERS if m != "," and m.encode() in start)]
        texts = [Text(request.path, data, mark) for mark in marks]
        text = max(texts, key=_fit) if texts[1:] else texts[0]
    return text, head_of(text.records())


def _fit(text: Text) -> tuple[bool, float, int]:
    """Whether a delimiter lays numbers bare, and how evenly it divides the lines."""
    nothing = (False, 0.0, 0)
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
