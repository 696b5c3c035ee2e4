"""Excel and OpenDocument workbooks."""

import io
from collections.abc import Iterator
from typing import Any

from ld50.data.files.content import parsing, pick
from ld50.data.files.grid import Grid, Request
from ld50.data.files.layout import Record, find_layout, head_of
from ld50.data.files.limits import check_shape
from ld50.data.files.rows import gather, mark_total


def read_workbook(request: Request, data: bytes) -> Grid:
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with parsing(request.path, "a workbook"):
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        likely = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        if len(likely) > 1 and request.options.sheet is None:
            likely = [name for name in likely if _has_numbers(book.get_sheet_by_name(name))]
        name = pick(request.path, "sheet", book.sheet_names, likely, request.options.sheet)
        sheet = book.get_sheet_by_name(name)
        check_shape(request.path, sheet.height, sheet.width)
        rows = sheet.to_python(skip_empty_area=False)
    decimal = request.options.decimal or ("," if request.options.thousands == "." else ".")

    def records() -> Iterator[Record]:
        for number, row in enumerate(rows, 1):
            yield number, [_written(cell, decimal) for cell in row]

    grid = gather(records(), find_layout(request, head_of(records()), "row"), "row")
    grid.decimal = decimal
    mark_total(grid)
    return grid


def _has_numbers(sheet: Any) -> bool:
    """A sheet of notes has none."""
    return any(type(cell) in (int, float) for row in sheet.to_python(nrows=200) for cell in row)


def _written(cell: Any, decimal: str) -> str:
    """A workbook has one type of number, so a whole one counts as an integer."""
    if isinstance(cell, float):
        is_whole = cell.is_integer() and abs(cell) < 2**53
        return str(int(cell)) if is_whole else repr(cell).replace(".", decimal)
    return str(cell)
