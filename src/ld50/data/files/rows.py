"""Rows of text, from a file or a sheet, gathered into a grid."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ld50.data.files.header import Layout, Record, Row, is_comment
from ld50.data.files.patterns import TOTAL, looks, quoted
from ld50.data.files.raw import Grid

_BATCH_CELLS = 200_000


def gather(records: Iterable[Record], layout: Layout, unit: str = "line") -> Grid:
    starts: list[int] = []
    broken: dict[int, str] = {}

    def rows() -> Iterator[Row]:
        for line, row in records:
            if line < layout.first_line or not any(map(str.strip, row)):
                continue
            if len(row) != layout.width:
                if is_comment(row):
                    continue
                if len(row) < layout.used or any(map(str.strip, row[layout.width :])):
                    broken[len(starts)] = f"expected {layout.used} cells, and found {len(row)}"
                    row = []
                row = (row + [""] * layout.width)[: layout.width]
            starts.append(line)
            yield row

    chunks: list[list[Any]] = [[] for _ in range(layout.width)]
    stream = rows()
    while batch := list(islice(stream, _BATCH_CELLS // layout.width + 1)):
        for column, cells in zip(chunks, zip(*batch, strict=True), strict=True):
            column.append(pa.array(cells, pa.string()))
    columns = [pa.chunked_array(column, pa.string()) for column in chunks]
    return Grid(layout.names, columns, np.array(starts, dtype=np.int64), unit, broken=broken)


def mark_total(grid: Grid) -> None:
    """A row of sums under the data would pass for one more record."""
    for column in grid.columns:
        cell = column[-1].as_py()
        if not isinstance(cell, str):
            return
        if looks(cell.strip(), TOTAL) and pc.sum(pc.equal(column, cell)).as_py() == 1:
            grid.broken[len(column) - 1] = f"{quoted(cell)} begins a row of totals, not a record"
        if cell.strip():
            return
