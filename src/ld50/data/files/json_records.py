"""JSON Lines, or one array of records. Arrow reads lines whose types agree, `json` the rest."""

import io
import json
import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow.json import ParseOptions
from pyarrow.json import read_json as read_arrow_json

from ld50.core.errors import InputError
from ld50.data.files.binary import grid_of
from ld50.data.files.limits import MOST_CELLS, MOST_COLUMNS, check_shape
from ld50.data.files.raw import Grid, Request

JSON = rb'\s*(//[^\n]*\n\s*|```\w*\s*)?(\{\s*["\'}]|\[\s*[\[{\]]|\[[-0-9][^\]\n]*,[^\]\n]*\]\s*\n)'

# Numbers stay as they are written, to be judged like the cells of a CSV file.
_decode = json.JSONDecoder(parse_float=sys.intern, parse_int=sys.intern, parse_constant=str).decode
_LONGEST_LINE = 1 << 14

Records = Iterator[tuple[int, Any]]


def read_json(request: Request, data: bytes) -> Grid:
    try:
        unit, records = _records(request, data)
        return _by_arrow(data) or _by_python(request, unit, records)
    except RecursionError:
        raise InputError(f"{request.path} nests too deeply to be a table. Flatten it.") from None


def _by_arrow(data: bytes) -> Grid | None:
    """Held to a sample's schema: left alone, Arrow makes a column of every key, however many."""
    sample, lines = _sample(data), data.count(b"\n") + (not data.endswith(b"\n"))
    try:
        if not sample or not all(isinstance(_decode(line.decode()), dict) for line in sample):
            return None
        found = read_arrow_json(pa.BufferReader(b"\n".join(sample))).schema
        schema = pa.schema(
            f.with_type(pa.string()) if f.type == pa.timestamp("s") else f for f in found
        )
        if len(schema) > MOST_COLUMNS or lines * len(schema) > MOST_CELLS:
            return None
        options = ParseOptions(explicit_schema=schema, unexpected_field_behavior="error")
        table = read_arrow_json(pa.BufferReader(data), parse_options=options)
        return replace(grid_of(table), unit="line") if len(table) == lines else None
    except (ValueError, pa.ArrowException):
        return None


def _sample(data: bytes) -> list[bytes]:
    """Whole lines from all over the file."""
    starts = {data.rfind(b"\n", 0, at) + 1 for at in range(0, len(data), len(data) // 256 + 1)}
    lines = [data[start : start + _LONGEST_LINE].partition(b"\n")[0] for start in sorted(starts)]
    return [line for line in lines if line.strip()]


def _by_python(request: Request, unit: str, records: Records) -> Grid:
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


def _records(request: Request, data: bytes) -> tuple[str, Records]:
    path = request.path
    if re.match(rb"\s*(\[\s*[\[{\]]|\{\s*[\r\n]|\{[^\r\n]*+\s*\Z)", data):
        whole = _parsed(path, data.decode(), 1)
        if isinstance(whole, dict) and not request.expected:
            raise InputError(
                f"{path} holds one JSON object, not a table. Give one object a line, or one array "
                'of objects, as pandas does with orient="records".'
            )
        return "record", enumerate(whole if isinstance(whole, list) else [whole], 1)
    lines = enumerate(io.TextIOWrapper(io.BytesIO(data), "utf-8"), 1)
    return "line", ((n, _parsed(path, line.rstrip(), n)) for n, line in lines if line.strip())


def _parsed(path: str, text: str, first_line: int) -> Any:
    try:
        return _decode(text)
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
