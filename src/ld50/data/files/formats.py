"""Choosing a reader by what a file holds. Its name is never consulted."""

import codecs
import io
import re
import zipfile
from collections.abc import Callable
from contextlib import suppress

from ld50.core.errors import InputError
from ld50.data.files.arff import ARFF, ZEEK, read_arff, read_zeek
from ld50.data.files.arrays import read_mat, read_npy, read_npz
from ld50.data.files.binary import read_feather, read_parquet
from ld50.data.files.content import ZIP, parsing, zip_kind
from ld50.data.files.delimited import column_at, read_delimited
from ld50.data.files.excel import read_workbook
from ld50.data.files.json_records import JSON, read_json
from ld50.data.files.limits import check_bytes, check_shape
from ld50.data.files.raw import Grid, Request, no_rows

Reader = Callable[[Request, bytes], Grid]


def read_grid(request: Request, data: bytes) -> Grid:
    reader = next((read for magic, read in _BINARY.items() if re.match(magic, data)), _read_text)
    grid = reader(request, data)
    if not grid.columns or not len(grid.starts):
        raise no_rows(request.path)
    check_shape(request.path, len(grid.starts), len(grid.columns))
    return grid


def _read_zip(request: Request, data: bytes) -> Grid:
    with parsing(request.path, "an archive"):
        archive = zipfile.ZipFile(io.BytesIO(data))
    check_bytes(request.path, sum(entry.file_size for entry in archive.infolist()))
    if (kind := zip_kind(archive)) == "files":
        raise InputError(f"{request.path} holds another zip file. Unpack it first.")
    return (read_workbook if kind == "workbook" else read_npz)(request, data)


def _read_text(request: Request, data: bytes) -> Grid:
    is_wide = "a".encode(request.options.encoding).count(0) > 0
    if not is_wide and 20 * data[:1024].count(0) > len(data[:1024]):
        raise InputError(
            f"{request.path} is neither {request.options.encoding} text nor a known format. "
            "Save it as CSV or Parquet, or give --encoding utf-16 if it is such text."
        )
    data = _as_utf8(request, data).removeprefix(codecs.BOM_UTF8)
    return _text_reader(data)(request, data)


def _text_reader(data: bytes) -> Reader:
    return next((read for start, read in _TEXT.items() if re.match(start, data)), read_delimited)


def _as_utf8(request: Request, data: bytes) -> bytes:
    encoding = request.options.encoding
    if encoding == "utf-8" and data.isascii():
        return data
    try:
        return data.decode(encoding).encode()
    except UnicodeDecodeError as error:
        lines = re.split(r"\r\n?|\n", data[: error.start].decode(encoding, "replace"))
        place, readable = f"line {len(lines)}", data.decode(encoding, "replace").encode()
        if _text_reader(readable) is read_delimited:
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
