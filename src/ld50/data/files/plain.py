"""The fast way through delimited text that has exactly one record on each line.

Arrow parses the text in pieces, and numbers go straight to their final place, so that memory
holds them once. At any surprise this gives up, and the careful reader says what is wrong.
"""

import re
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from ld50.data.files.header import Layout
from ld50.data.files.patterns import MISSING, NUMBER, WHOLE, looks, matching
from ld50.data.files.text import Text

PIECE_BYTES = 1 << 18
_WORDS = pa.dictionary(pa.int32(), pa.string())
_NUMBERS = {pa.int64(): np.int64, pa.float64(): np.float64}


def read_plain(text: Text, layout: Layout, as_written: bool) -> list[Any] | None:
    if _has_space_before_quote(text):
        return None
    pieces = _pieces(text, layout)
    attempts = [[pa.string()] * layout.width]
    for types in attempts if as_written else [_likely_types(layout), *attempts]:
        try:
            columns = _columns(pieces, text, types)
        except pa.ArrowInvalid:
            continue
        return None if _has_empty_rows(columns) else columns
    return None


def _has_space_before_quote(text: Text) -> bool:
    """Arrow would take such a quote for text."""
    if text.quote is None or text.quote.encode() not in text.data:
        return False
    return f" {text.quote}".encode() in text.data


def _pieces(text: Text, layout: Layout) -> list[Any]:
    """Runs of whole lines, each without its last line end."""
    data, tail = text.data, text.data[-4096:]
    # Zeek ends a log with the time at which it closed it.
    tail_kept = re.sub(rb"\n#close\t.*\Z", b"", tail.rstrip(b"\r\n"))
    end = len(data) - len(tail) + len(tail_kept)
    cuts = [text.offset(layout.first_line) - 1]
    while (cut := data.find(b"\n", cuts[-1] + max(PIECE_BYTES, layout.width << 12), end)) >= 0:
        cuts.append(cut)
    view = np.frombuffer(data, np.uint8)
    return [view[start + 1 : stop] for start, stop in pairwise([*cuts, end])]


def _likely_types(layout: Layout) -> list[Any]:
    """A guess that saves time and nothing else: Arrow refuses every cell that does not fit it."""
    rows = [row for row in layout.sample if len(row) == layout.width]
    return [_likely_type({row[place] for row in rows}) for place in range(layout.width)]


def _likely_type(cells: set[str]) -> Any:
    if cells and all(looks(cell, NUMBER) for cell in cells):
        return pa.int64() if all(looks(cell, WHOLE) for cell in cells) else pa.float64()
    return pa.string() if any(looks(cell, f"{NUMBER}|{MISSING}") for cell in cells) else _WORDS


def _columns(pieces: list[Any], text: Text, types: list[Any]) -> list[Any]:
    schema = pa.schema((str(place), kind) for place, kind in enumerate(types))
    dialect = csv.ParseOptions(delimiter=text.delimiter, quote_char=text.quote or False)
    convert = csv.ConvertOptions(column_types=schema, null_values=[], check_utf8=False)
    starts = np.cumsum([0, *(np.count_nonzero(piece == ord("\n")) + 1 for piece in pieces)])
    columns: list[Any] = [
        np.empty(starts[-1], _NUMBERS[kind]) if kind in _NUMBERS else [None] * len(pieces)
        for kind in types
    ]

    def parse(number: int) -> None:
        piece, start, stop = pieces[number], starts[number], starts[number + 1]
        read = csv.ReadOptions(
            column_names=schema.names, use_threads=False, block_size=len(piece) + 1
        )
        table = csv.read_csv(pa.BufferReader(pa.py_buffer(piece)), read, dialect, convert)
        if len(table) != stop - start:
            raise pa.ArrowInvalid("a line is blank, or a record spans lines")
        for column, cells in zip(columns, table.columns, strict=True):
            if isinstance(column, list):
                column[number] = cells.combine_chunks()
            else:
                column[start:stop] = cells.to_numpy()

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        list(pool.map(parse, range(len(pieces))))
    return [pa.chunked_array(cells if isinstance(cells, list) else [cells]) for cells in columns]


def _has_empty_rows(columns: list[Any]) -> bool:
    """Spreadsheets save an empty row as bare separators."""
    if any(column.type in _NUMBERS for column in columns):
        return False
    blank = np.ones(len(columns[0]), dtype=bool)
    for column in columns:
        blank &= matching(column.cast(pa.string()), r"\s*")
        if not blank.any():
            return False
    return True
