"""Choose the reader for a file by what it holds. Its name is never consulted."""

import codecs
import io
import re
import zipfile
from collections.abc import Callable
from contextlib import suppress

from ld50.core.errors import InputError
from ld50.data.files.arff import ARFF, read_arff
from ld50.data.files.binary import read_feather, read_mat, read_npy, read_npz, read_parquet
from ld50.data.files.content import ZIP, parsing, zip_kind
from ld50.data.files.delimited import ZEEK, column_at, read_delimited, read_zeek
from ld50.data.files.excel import read_workbook
from ld50.data.files.json_records import JSON, read_json
from ld50.data.files.raw import (
    RawTable,
    ReadRequest,
    check_bytes,
    check_lines,
    check_shape,
    no_rows,
)

Reader = Callable[[ReadRequest, bytes], RawTable]


def read_raw(request: ReadRequest, data: bytes) -> RawTable:
    """Split a file's bytes into cells."""
    reader = next((read for magic, read in _BINARY.items() if re.match(magic, data)), _read_text)
    table = reader(request, data)
    if not table.columns or not len(table.starts):
        raise no_rows(request.path)
    check_shape(request.path, len(table.starts), len(table.columns))
    return table


def _read_zip(request: ReadRequest, data: bytes) -> RawTable:
    with parsing(request.path, "an archive"):
        archive = zipfile.ZipFile(io.BytesIO(data))
    check_bytes(request.path, sum(entry.file_size for entry in archive.infolist()))
    if (kind := zip_kind(archive)) == "files":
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
