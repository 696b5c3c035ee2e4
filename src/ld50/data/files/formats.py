"""Load a local file: hash and unpack its bytes, and choose their reader by what they hold.

This is the only place that opens a file for reading. The readers are handed bytes and never a
path, so that nothing can be taken for a URL or a pattern, and the hash is of what was parsed.
"""

import bz2
import codecs
import gzip
import hashlib
import io
import lzma
import os
import re
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ld50.core.errors import InputError
from ld50.core.files import FilePath
from ld50.core.source import ReadOptions, Source
from ld50.data.files import raw_table
from ld50.data.files.binary import read_feather, read_mat, read_npy, read_npz, read_parquet
from ld50.data.files.delimited import ARFF, ZEEK, column_at, read_arff, read_delimited, read_zeek
from ld50.data.files.excel import read_workbook
from ld50.data.files.grafana import GRAFANA, as_metrics, read_grafana
from ld50.data.files.json_records import JSON, read_json
from ld50.data.files.range_query import RANGE_QUERY, read_range_query
from ld50.data.files.raw_table import ZIP, InputFile, RawTable, check_bytes, no_rows, parsing, pick

Reader = Callable[[InputFile], RawTable]

_PACKINGS: dict[bytes, Callable[[io.BytesIO], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_UNMEASURED_BYTES = 1 << 27


def load(path: FilePath, options: ReadOptions, expected: tuple[str, ...] = ()) -> InputFile:
    """Read, hash and unpack a file."""
    stored = _stored_bytes(name := os.fspath(path))
    source = Source(path=name, sha256=hashlib.sha256(stored).hexdigest(), options=options)
    with parsing(name, "an archive"):
        return InputFile(source, _unpacked(InputFile(source, stored)), expected)


def read_raw(file: InputFile) -> RawTable:
    """Split a file's bytes into cells, with the reader for their format."""
    table = _reader_for(file.data, _BINARY, _read_text)(file)
    if not table.columns or not len(table.starts):
        raise no_rows(file.path)
    raw_table.check_shape(file.path, len(table.starts), len(table.columns))
    return table if file.options.series is None else as_metrics(file, table, file.options.series)


def _reader_for(data: bytes, readers: dict[bytes, Reader], otherwise: Reader) -> Reader:
    return next((read for start, read in readers.items() if re.match(start, data)), otherwise)


def _zip_kind(archive: zipfile.ZipFile) -> str:
    """Tell a workbook and NumPy's .npz, which are zip files too, from zipped files."""
    names = archive.namelist()
    if {"[Content_Types].xml", "content.xml"} & set(names):
        return "workbook"
    return "arrays" if all(name.endswith(".npy") for name in names) else "files"


def _stored_bytes(name: str) -> bytes:
    path = Path(name)
    try:
        if path.is_file():
            check_bytes(name, path.stat().st_size)
            return path.read_bytes()
        if path.exists():
            raise InputError(f"{name} is a folder, a pipe or a device. Name a regular file.")
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}.") from None
    hint = " Name one local file, not a URL or a pattern." if re.search(r"://|\*", name) else ""
    raise InputError(f"There is no file {name}.{hint}")


def _unpacked(file: InputFile) -> bytes:
    """Take the table out of a zip file, and decompress it."""
    path, data = file.path, file.data
    if data.startswith(ZIP):
        archive = zipfile.ZipFile(io.BytesIO(data))
        if _zip_kind(archive) != "files":
            return data
        names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)\.[^/]*$", name)]
        tables = [name for name in names if not re.search(r"(?i)readme|licen[cs]e", name)]
        entry = archive.getinfo(pick(file, "member", names, tables))
        check_bytes(path, entry.file_size)
        data = archive.open(entry).read(entry.file_size)
    for magic, opener in _PACKINGS.items():
        if re.match(magic, data):
            return _decompressed(path, opener(io.BytesIO(data)))
    return data


def _decompressed(path: str, stream: Any) -> bytes:
    """Unpack a stream. A large one is measured first, so that a refusal takes no memory."""
    start = stream.read(_UNMEASURED_BYTES)
    check_bytes(path, stream.seek(raw_table.MOST_BYTES + 1))
    stream.seek(len(start))
    return bytes(start + stream.read())


def _read_zip(file: InputFile) -> RawTable:
    with parsing(file.path, "an archive"):
        archive = zipfile.ZipFile(io.BytesIO(file.data))
    check_bytes(file.path, sum(entry.file_size for entry in archive.infolist()))
    if (kind := _zip_kind(archive)) == "files":
        raise InputError(f"{file.path} holds another zip file. Unpack it first.")
    return read_workbook(file) if kind == "workbook" else read_npz(file)


def _read_text(file: InputFile) -> RawTable:
    encoding, start = file.options.encoding, file.data[:1024]
    if 0 not in "a".encode(encoding) and 20 * start.count(0) > len(start):
        mend = "Save it as CSV or Parquet, or give {encoding:utf-16} if it is such text."
        raise InputError(f"{file.path} is neither {encoding} text nor a known format.", mend=mend)
    file = replace(file, data=_as_utf8(file).removeprefix(codecs.BOM_UTF8))
    reader = _reader_for(file.data, _TEXT, read_delimited)
    if reader not in (read_json, read_range_query):  # whose one line may hold all the records
        raw_table.check_lines(file.path, file.data)
    return reader(file)


def _as_utf8(file: InputFile) -> bytes:
    """Recode text as UTF-8, or name the line and column of the first byte that does not fit."""
    data, encoding = file.data, file.options.encoding
    if encoding == "utf-8" and data.isascii():
        return data
    try:
        return data.decode(encoding).encode()
    except UnicodeDecodeError as error:
        lines = re.split(r"\r\n?|\n", data[: error.start].decode(encoding, "replace"))
        place, readable = file.place(len(lines)), data.decode(encoding, "replace").encode()
        if _reader_for(readable, _TEXT, read_delimited) in (read_delimited, read_grafana):
            raw_table.check_lines(file.path, readable)
            with suppress(InputError):
                place += f", column {column_at(replace(file, data=readable), lines[-1])}"
        cause = f"the byte 0x{data[error.start]:02x} is not {encoding} text."
        mend = "Name the file's encoding with {encoding}, such as cp1252 or utf-16."
        raise InputError(cause, place=place, mend=mend) from None
    except UnicodeError as error:
        raise InputError(f"{file.path} is not {encoding} text: {error}.") from None


_BINARY: dict[bytes, Reader] = {
    rb"PAR1[\x00-\x08\x0e-\x1f]": read_parquet,
    rb"ARROW1\0": read_feather,
    rb"\x93NUMPY": read_npy,
    rb"MATLAB \d\.\d MAT-file": read_mat,
    rb"\xd0\xcf\x11\xe0": read_workbook,
    ZIP: _read_zip,
}
_TEXT: dict[bytes, Reader] = {
    ZEEK: read_zeek,
    ARFF: read_arff,
    GRAFANA: read_grafana,
    RANGE_QUERY: read_range_query,
    JSON: read_json,
}
