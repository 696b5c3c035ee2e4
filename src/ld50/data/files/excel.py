"""Read Excel and OpenDocument workbooks."""

import io
import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from ld50.core.errors import InputError
from ld50.data.files.header import NumberedRow, find_layout, head_of, mark_total, table_of
from ld50.data.files.raw_table import (
    ZIP,
    InputFile,
    RawTable,
    check_bytes,
    check_shape,
    parsing,
    pick,
)

MOST_SHEET_CELLS = 50_000_000
_SHARED_TEXT = "xl/sharedStrings.xml"


def read_workbook(file: InputFile) -> RawTable:
    """Read the named sheet, or else the only visible one that holds numbers."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with parsing(file.path, "a workbook"):
        if file.data.startswith(ZIP):
            _check_size(file.path, zipfile.ZipFile(io.BytesIO(file.data)))
        book = CalamineWorkbook.from_filelike(io.BytesIO(file.data))
        open_sheet = partial(book.get_sheet_by_name, load_merged_cells=False)
        likely = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        if len(likely) > 1 and file.options.sheet is None:
            likely = [name for name in likely if _has_numbers(open_sheet(name))]
        sheet = open_sheet(pick(file, "sheet", book.sheet_names, likely))
        check_shape(file.path, sheet.height, sheet.width)
        rows = sheet.to_python(skip_empty_area=False)
    decimal = file.options.decimal_mark or "."

    def records() -> Iterator[NumberedRow]:
        for number, row in enumerate(rows, 1):
            yield number, [_written(cell, decimal) for cell in row]

    table = table_of(records(), find_layout(replace(file, unit="row"), head_of(records())))
    mark_total(table)
    return replace(table, unit="row", decimal=decimal)


def _check_size(path: str, archive: zipfile.ZipFile) -> None:
    """Refuse sheets that would exhaust memory: the library lays out every cell, and its text."""
    names = archive.namelist()
    shared = archive.read(_SHARED_TEXT) if _SHARED_TEXT in names else b""
    sizes = [len(text) for text in shared.split(b"</si>")]
    for name in names:
        if name == "content.xml":
            extents = [*map(_ods_extent, archive.read(name).split(b"</table:table>"))]
        else:
            extents = [_xlsx_extent(archive.read(name), sizes)] if "worksheets/" in name else []
        for rows, columns, size in extents:
            check_bytes(path, size)
            if rows * columns > MOST_SHEET_CELLS:
                raise InputError(
                    f"{path} has a sheet that reaches to row {rows:,} and column {columns:,}, and "
                    f"the limit is {MOST_SHEET_CELLS:,} cells. Delete stray cells, or save as CSV."
                )


def _xlsx_extent(xml: bytes, sizes: list[int]) -> tuple[int, int, int]:
    """Measure a sheet's rows, columns and bytes of text. `sizes` are those of the shared texts."""
    rows = max(map(int, re.findall(rb' r="[A-Z]+(\d+)"', xml)), default=0)
    last = max({*re.findall(rb' r="([A-Z]{1,3})\d', xml), b""}, key=lambda name: name.rjust(3))
    columns = sum((letter - 64) * 26**power for power, letter in enumerate(reversed(last)))
    return rows, columns, sum(sizes[int(at)] for at in re.findall(rb't="s"[^>]*>\s*<v>(\d+)', xml))


def _ods_extent(xml: bytes) -> tuple[int, int, int]:
    """Measure the same for OpenDocument, in which a row or a cell may say that it repeats."""
    rows = columns = size = down = 0
    for row in xml.split(b"<table:table-row")[1:]:
        down, across = down + (copies := _repeats(row, b"rows")), 0
        for cell in row.split(b"<table:table-cell")[1:]:
            across += (repeats := _repeats(cell, b"columns"))
            if b"value-type" in cell:
                rows, columns = down, max(columns, across)
                size += copies * repeats * len(cell)
    return rows, columns, size


def _repeats(xml: bytes, what: bytes) -> int:
    count = xml.partition(b'number-%s-repeated="' % what)[2].partition(b'"')[0]
    return int(count or 1)


def _has_numbers(sheet: Any) -> bool:
    """Tell a table from a sheet of notes."""
    return any(type(cell) in (int, float) for row in sheet.to_python(nrows=200) for cell in row)


def _written(cell: Any, decimal: str) -> str:
    """Write a cell as text. A workbook has one type of number, so a whole one is an integer."""
    if isinstance(cell, float):
        is_whole = cell.is_integer() and abs(cell) < 2**53
        return str(int(cell)) if is_whole else repr(cell).replace(".", decimal)
    return str(cell)
