"""Excel and OpenDocument workbooks."""

import io
import re
import zipfile
from collections.abc import Iterator
from functools import partial
from typing import Any

from ld50.core.errors import InputError
from ld50.data.files.content import ZIP, parsing, pick
from ld50.data.files.header import Record, find_layout, head_of
from ld50.data.files.limits import MOST_SHEET_CELLS, check_shape
from ld50.data.files.marks import given_decimal
from ld50.data.files.raw import Grid, Request
from ld50.data.files.rows import gather, mark_total


def read_workbook(request: Request, data: bytes) -> Grid:
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with parsing(request.path, "a workbook"):
        if data.startswith(ZIP):
            _check_extents(request.path, zipfile.ZipFile(io.BytesIO(data)))
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        open_sheet = partial(book.get_sheet_by_name, load_merged_cells=False)
        likely = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        if len(likely) > 1 and request.options.sheet is None:
            likely = [name for name in likely if _has_numbers(open_sheet(name))]
        name = pick(request.path, "sheet", book.sheet_names, likely, request.options.sheet)
        sheet = open_sheet(name)
        check_shape(request.path, sheet.height, sheet.width)
        rows = sheet.to_python(skip_empty_area=False)
    decimal = given_decimal(request.options) or "."

    def records() -> Iterator[Record]:
        for number, row in enumerate(rows, 1):
            yield number, [_written(cell, decimal) for cell in row]

    grid = gather(records(), find_layout(request, head_of(records()), "row"), "row")
    grid.decimal = decimal
    mark_total(grid)
    return grid


def _check_extents(path: str, archive: zipfile.ZipFile) -> None:
    """The library lays a sheet out in full, so one stray cell far away would exhaust memory."""
    for name in archive.namelist():
        start = archive.open(name).read(4096) if name.startswith("xl/worksheets/") else b""
        if corner := re.search(rb'dimension ref="\w+:([A-Z]{1,3})(\d{1,7})"', start):
            width = sum((letter - 64) * 26**i for i, letter in enumerate(reversed(corner[1])))
            if width * int(corner[2]) > MOST_SHEET_CELLS:
                raise InputError(
                    f"{path} has a sheet that reaches to {(corner[1] + corner[2]).decode()}, and "
                    f"the limit is {MOST_SHEET_CELLS:,} cells. Delete stray cells, or save as CSV."
                )


def _has_numbers(sheet: Any) -> bool:
    """A sheet of notes has none."""
    return any(type(cell) in (int, float) for row in sheet.to_python(nrows=200) for cell in row)


def _written(cell: Any, decimal: str) -> str:
    """A workbook has one type of number, so a whole one counts as an integer."""
    if isinstance(cell, float):
        is_whole = cell.is_integer() and abs(cell) < 2**53
        return str(int(cell)) if is_whole else repr(cell).replace(".", decimal)
    return str(cell)
