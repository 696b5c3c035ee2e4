"""Read JSON Lines, or one JSON array of records. Nested objects are flattened."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, repeat
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic_core import from_json, to_json

from ld50.core.errors import InputError
from ld50.data.files.raw_table import TEXT, InputFile, RawTable, check_lines, check_shape

JSON = rb'\s*+(//[^\n]*\n\s*|```\w*\s*)?(\{\s*["\'}]|\[\s*[\[{\]]|\[[-0-9][^\]\n]*,[^\]\n]*\]\s*\n)'
MOST_DOCUMENT_VALUES = 30_000_000
_ONE_DOCUMENT = rb"\s*+(\[\s*[\[{\]]|\{\s*[\r\n]|\{[^\r\n]*+\s*\Z)"
_SURROGATE = rb"(?i)\\(?:\\|ud[89ab]..\\ud[c-f]..|(ud[89a-f]..))"
_BATCH_BYTES = 1 << 18
_LONGEST_NAME = 1000
_MEND = "Give one object a line, or one array of objects."

Batch = dict[int, Any]
"""Records by their line, or by their position in an array."""


def read_json(file: InputFile) -> RawTable:
    """Read the records a batch at a time. A field that only holds strings is text."""
    path, data = file.path, file.data
    if b"\\" in data:  # half of a surrogate pair is valid JSON but no text, so it stays an escape
        data = re.sub(_SURROGATE, lambda found: b"\\" * bool(found[1]) + found[0], data)
    file = replace(file, data=data, unit="record" if re.match(_ONE_DOCUMENT, data) else "line")
    chunks: dict[str, dict[int, Any]] = defaultdict(dict)
    starts: list[int] = []
    sizes: list[int] = []
    named, mixed = False, set()
    for batch in _document(file) if file.unit == "record" else _lines(path, data):
        records = list(batch.values())
        named |= dict in (forms := set(map(type, records)))
        if forms != {dict} or file.options.where:
            records = [_fields(file, record, start) for start, record in batch.items()]
        starts.extend(batch)
        for name, cells, kinds in _flattened(path, records, "", len(data)):
            if (twin := chunks[name].get(len(sizes))) is not None:  # "a.b" and {"a": {"b"}}
                cells = [b if a is None else a for a, b in zip(cells, twin.tolist(), strict=True)]
                kinds = set(map(type, cells)) - {type(None)}
            chunks[name][len(sizes)] = _array(cells, kinds)
            mixed |= {name} if kinds - {str} else set()
            check_shape(path, len(starts), len(chunks), len(data))
        sizes.append(len(batch))
    columns = [_joined(parts, sizes) for parts in chunks.values()]
    names = list(chunks) if named else None
    table = RawTable(names, columns, np.array(starts, np.int64), file.unit)
    table.dtypes = {place: TEXT for place, name in enumerate(chunks) if name not in mixed}
    return table


def parse_document(file: InputFile) -> Any:
    """Parse a file that is one JSON document, unless it would take too much memory."""
    if sum(map(file.data.count, (b",", b"[", b"{"))) > MOST_DOCUMENT_VALUES:
        raise InputError(
            f"{file.path} is one JSON document with more than the limit of "
            f"{MOST_DOCUMENT_VALUES:,} values. Give one object a line."
        )
    return _parsed(file.path, file.data, 1)


def _document(file: InputFile) -> Iterator[Batch]:
    whole = parse_document(file)
    if isinstance(whole, dict) and not file.expected:
        raise InputError(
            f"{file.path} holds one JSON object, not a table. {_MEND} "
            'In pandas, that is orient="records".'
        )
    yield dict(enumerate(whole if isinstance(whole, list) else [whole], 1))


def _lines(path: str, data: bytes) -> Iterator[Batch]:
    check_lines(path, data)
    stream, first = io.BytesIO(data), 1
    while lines := stream.readlines(_BATCH_BYTES):
        lines = b"".join(lines).splitlines() if b"\r" in lines[0] else lines
        numbered = enumerate(lines, first)
        yield {at: _parsed(path, line, at) for at, line in numbered if line and not line.isspace()}
        first += len(lines)


def _parsed(path: str, text: bytes, first_line: int) -> Any:
    try:
        return from_json(text.rstrip())
    except ValueError as error:
        cause, line, column = re.split(r" at line | column ", str(error))
        cause = "it nests too deeply" if "recursion" in cause else cause
        raise InputError(
            f"{path}, line {first_line + int(line) - 1}, character {column}: this is not JSON "
            f"that can be read ({cause}). {_MEND}"
        ) from None


def _fields(file: InputFile, record: Any, start: int) -> dict[Any, Any]:
    """Return a record's fields. Of one that `where` rules out, only the field that shows it."""
    if isinstance(record, list):
        return dict(enumerate(record, 1))
    if not isinstance(record, dict):
        raise InputError("a record must be a JSON object.", place=file.place(start))
    # The other kinds of record in a log can have thousands of fields between them.
    for name, wanted in file.options.where.items():
        value = record.get(name)
        is_word = isinstance(value, str) and value.isidentifier()
        if is_word and value not in wanted and all(map(str.isidentifier, wanted)):
            return {key: record[key] for key in file.options.where if key in record}
    return record


def _flattened(
    path: str, records: list[dict[Any, Any]], prefix: str, text_bytes: int
) -> Iterator[tuple[str, list[Any], set[type]]]:
    """Yield each field's dotted name, its value in every record, and the types of those values."""
    keys = dict.fromkeys(chain.from_iterable(records))
    check_shape(path, len(records), len(keys), text_bytes)
    for key in keys:
        if len(name := f"{prefix}{key}") > _LONGEST_NAME:
            raise InputError(
                f"{path} has a field whose name, with those that it nests in, is longer than "
                f"the limit of {_LONGEST_NAME:,} characters. Flatten or rename it."
            )
        cells = list(map(dict.get, records, repeat(key)))
        kinds = set(map(type, cells)) - {type(None)}
        if dict in kinds:
            objects = [cell if isinstance(cell, dict) else {} for cell in cells]
            yield from _flattened(path, objects, f"{name}.", text_bytes)
            cells = [None if isinstance(cell, dict) else cell for cell in cells]
        if kinds != {dict}:
            yield name, cells, kinds - {dict}


def _array(cells: list[Any], kinds: set[type]) -> Any:
    """Make an Arrow array. Lists become bytes, and values of several types become text."""
    if kinds == {list}:
        return pa.array([None if cell is None else to_json(cell) for cell in cells], pa.binary())
    if len(kinds) < 2 or kinds == {int, float}:
        with suppress(OverflowError, pa.ArrowInvalid):
            return pa.array(cells)
    return _as_text(cells)


def _as_text(cells: list[Any]) -> Any:
    written = [c if c is None or isinstance(c, str | bytes) else to_json(c) for c in cells]
    return pa.array(written, pa.string())


def _joined(parts: dict[int, Any], sizes: list[int]) -> Any:
    """Join a field's arrays, by batch, into a column of one type."""
    kinds = {part.type for part in parts.values()} - {pa.null()}
    if len(kinds) > 1 and kinds != {pa.int64(), pa.float64()}:
        parts, kinds = {at: _as_text(part.tolist()) for at, part in parts.items()}, {pa.string()}
    kind = pa.float64() if len(kinds) > 1 else next(iter(kinds), pa.string())
    filled = (parts.get(at, pa.nulls(size)) for at, size in enumerate(sizes))
    return pa.chunked_array([part.cast(kind, safe=False) for part in filled], kind)
