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
import shutil
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ld50.core.errors import InputError
from ld50.core.files import FilePath
from ld50.data.files.binary import read_feather, read_mat, read_npy, read_npz, read_parquet
from ld50.data.files.delimited import ARFF, ZEEK, column_at, read_arff, read_delimited, read_zeek
from ld50.data.files.excel import read_workbook
from ld50.data.files.json_records import JSON, read_json
from ld50.data.files.raw_table import (
    ZIP,
    RawTable,
    ReadRequest,
    check_bytes,
    check_lines,
    check_shape,
    no_rows,
    parsing,
    pick,
)

Reader = Callable[[ReadRequest, bytes], RawTable]

_PACKINGS: dict[bytes, Callable[[io.BytesIO], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_CHUNK = 1 << 20
_UNMEASURED_BYTES = 1 << 27


@dataclass(frozen=True, eq=False)
class Content:
    path: str
    sha256: str
    data: bytes


def load(path: FilePath, member: str | None) -> Content:
    """Read and unpack a file. `member` picks one of a zip file's."""
    name = os.fspath(path)
    stored = _stored_bytes(name)
    with parsing(name, "an archive"):
        data = _unpacked(name, stored, member)
    return Content(name, hashlib.sha256(stored).hexdigest(), data)


def read_raw(request: ReadRequest, data: bytes) -> RawTable:
    """Split a file's bytes into cells."""
    reader = next((read for magic, read in _BINARY.items() if re.match(magic, data)), _read_text)
    table = reader(request, data)
    if not table.columns or not len(table.starts):
        raise no_rows(request.path)
    check_shape(request.path, len(table.starts), len(table.columns))
    return table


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


def _unpacked(path: str, data: bytes, member: str | None) -> bytes:
    if data.startswith(ZIP):
        archive = zipfile.ZipFile(io.BytesIO(data))
        if _zip_kind(archive) != "files":
            return data
        names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)\.[^/]*$", name)]
        tables = [name for name in names if not re.search(r"(?i)readme|licen[cs]e", name)]
        entry = archive.getinfo(pick(path, "member", names, tables, member))
        check_bytes(path, entry.file_size)
        data = archive.open(entry).read(entry.file_size)
    for magic, opener in _PACKINGS.items():
        if re.match(magic, data):
            return _decompressed(path, opener(io.BytesIO(data)))
    return data


def _decompressed(path: str, stream: Any) -> bytes:
    """Unpack a stream. A large one is measured first, so that a refusal takes no memory."""
    unpacked = io.BytesIO()
    while unpacked.tell() < _UNMEASURED_BYTES and (chunk := stream.read(_CHUNK)):
        unpacked.write(chunk)
    while stream.read(_CHUNK):
        check_bytes(path, stream.tell())
    check_bytes(path, stream.tell())
    if stream.tell() > unpacked.tell():
        stream.seek(unpacked.tell())
        shutil.copyfileobj(stream, unpacked, _CHUNK)
    return unpacked.getvalue()


def _read_zip(request: ReadRequest, data: bytes) -> RawTable:
    with parsing(request.path, "an archive"):
        archive = zipfile.ZipFile(io.BytesIO(data))
    check_bytes(request.path, sum(entry.file_size for entry in archive.infolist()))
    if (kind := _zip_kind(archive)) == "files":
        raise InputError(f"{request.path} holds another zip file. Unpack it first.")
    return (read_workbook if kind == "workbook" else read_npz)(request, data)


def _read_text(request: ReadRequest, data: bytes) -> RawTable:
    is_wide = "a".encode(request.options.encoding).count(0) > 0
    if not is_wide and 20 * data[:1024].count(0) > len(data[:1024]):
        raise InputError(
            f"{request.path} is neither {request.options.encoding} text nor a known format. "
            "Save it as CSV or Parquet, or give --encoding utf-16 if it is such text."
        )
    data = _as_utf8(request, data).removeprefix(codecs.BOM_UTF8)
    if (reader := _text_reader(data)) is not read_json:  # whose one line may hold all the records
        check_lines(request.path, data)
    return reader(request, data)


def _text_reader(data: bytes) -> Reader:
    return next((read for start, read in _TEXT.items() if re.match(start, data)), read_delimited)


def _as_utf8(request: ReadRequest, data: bytes) -> bytes:
    encoding = request.options.encoding
    if encoding == "utf-8" and data.isascii():
        return data
    try:
        return data.decode(encoding).encode()
    except UnicodeDecodeError as error:
        lines = re.split(r"\r\n?|\n", data[: error.start].decode(encoding, "replace"))
        place, readable = f"line {len(lines)}", data.decode(encoding, "replace").encode()
        if _text_reader(readable) is read_delimited:
            check_lines(request.path, readable)
            with suppress(InputError):
                place += f", column {column_at(request, readable, lines[-1])}"
        raise InputError(
            f"{request.path}, {place}: the byte 0x{data[error.start]:02x} is not {encoding} text. "
            "Name the file's encoding with --encoding, such as cp1252 or utf-16."
        ) from None
    except UnicodeError as error:
        raise InputError(f"{request.path} is not {encoding} text: {error}.") from None


_BINARY: dict[bytes, Reader] = {
    rb"PAR1[\x00-\x08\x0e-\x1f]": read_parquet,
    rb"ARROW1\0": read_feather,
    rb"\x93NUMPY": read_npy,
    rb"MATLAB \d\.\d MAT-file": read_mat,
    rb"\xd0\xcf\x11\xe0": read_workbook,
    ZIP: _read_zip,
}
_TEXT: dict[bytes, Reader] = {ZEEK: read_zeek, ARFF: read_arff, JSON: read_json}
