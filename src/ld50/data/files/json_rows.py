"""JSON Lines, or one array of records. Arrow reads lines whose types agree, `json` the rest."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow.json import read_json as read_arrow_json

from ld50.core.errors import InputError
from ld50.data.files.columnar import grid_of
from ld50.data.files.grid import Grid, Request
from ld50.data.files.limits import check_shape

JSON = rb'\s*(//[^\n]*\n\s*|```\w*\s*)?(\{\s*["\'}]|\[\s*[\[{\]]|\[[-0-9][^\]\n]*,[^\]\n]*\]\s*\n)'

# Numbers stay as they are written, to be judged like the cells of a CSV file.
_decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode
_SAMPLE_BYTES = 1 << 18


def read_json(request: Request, data: bytes) -> Grid:
    try:
        return _by_arrow(request, data) or _by_python(request, data)
    except RecursionError:
        raise InputError(f"{request.path} nests too deeply to be a table. Flatten it.") from None


def _by_arrow(request: Request, data: bytes) -> Grid | None:
    sample = data[:_SAMPLE_BYTES].split(b"\n")[:-1]
    if not sample or not all(line.strip()[:1] + line.strip()[-1:] == b"{}" for line in sample):
        return None
    # Arrow would make a column of every key, however many there are.
    first = _by_python(request, b"\n".join(sample[:200]))
    try:
        table = read_arrow_json(pa.BufferReader(data))
    except pa.ArrowException:
        return None
    if len(table) != data.count(b"\n") + (not data.endswith(b"\n")):
        return None
    grid = grid_of(table)
    grid.unit = first.unit
    return grid


def _by_python(request: Request, data: bytes) -> Grid:
    unit, records = _records(request.path, data)
    columns: dict[str, list[Any]] = {}
    starts: list[int] = []
    named = False
    for start, record in records:
        if not isinstance(record, dict | list):
            raise InputError(f"{request.path}, {unit} {start}: a record must be a JSON object.")
        named |= isinstance(record, dict)
        fields = record if isinstance(record, dict) else dict(enumerate(record, 1))
        for name, cell in dict(_flattened(fields, "")).items():
            cells = columns.setdefault(name, [])
            cells.extend([None] * (len(starts) - len(cells)))
            cells.append(cell)
        starts.append(start)
        check_shape(request.path, len(starts), len(columns))
    arrays = [_column(cells + [None] * (len(starts) - len(cells))) for cells in columns.values()]
    return Grid(list(columns) if named else None, arrays, np.array(starts, dtype=np.int64), unit)


def _records(path: str, data: bytes) -> tuple[str, Iterator[tuple[int, Any]]]:
    lines = [(number, line) for number, line in enumerate(data.splitlines(), 1) if line.strip()]
    opening = b"".join(data[:1024].split())[:2]
    if opening in (b"[{", b"[[", b"[]") or lines[0][1].strip() == b"{":
        whole = _parsed(path, data, 1)
        return "record", enumerate(whole if isinstance(whole, list) else [whole], 1)
    return "line", ((number, _parsed(path, line, number)) for number, line in lines)


def _parsed(path: str, text: bytes, first_line: int) -> Any:
    try:
        return _decode(text.decode())
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {first_line + error.lineno - 1}, character {error.colno}: this is not "
            f"JSON ({error.msg}). Give one object a line, or one array of objects."
        ) from None


def _flattened(fields: dict[Any, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in fields.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _column(cells: list[Any]) -> Any:
    if {type(cell) for cell in cells} - {type(None)} == {list}:
        return pa.chunked_array([pa.nulls(len(cells), pa.list_(pa.string()))])
    written = [c if c is None or isinstance(c, str) else json.dumps(c) for c in cells]
    # A lone surrogate is valid JSON, but not valid UTF-8.
    encoded = [c and c.encode(errors="backslashreplace") for c in written]
    return pa.chunked_array([pa.array(encoded, pa.string())])
