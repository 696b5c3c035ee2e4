"""Load a local file's bytes: hash them, and unpack them.

This is the only place that opens a file for reading. The parsers are handed bytes and never a
path, so that nothing can be taken for a URL or a pattern, and the hash is of what was parsed.
"""

import bz2
import gzip
import hashlib
import io
import lzma
import os
import re
import shutil
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ld50.core.errors import InputError
from ld50.core.output import FilePath
from ld50.data.files.raw import check_bytes

ZIP = b"PK\x03\x04"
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


@contextmanager
def parsing(path: str, what: str) -> Iterator[None]:
    """Turn whatever a library's reader raises for a damaged file into an `InputError`."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = repr(" ".join(str(error).split())[:160] or type(error).__name__)[1:-1]
        raise InputError(
            f"{path} cannot be read as {what}: {cause.rstrip('.')}. Copy or export it again."
        ) from None


def pick(
    path: str, what: str, names: Sequence[str], likely: Sequence[str], wanted: str | None
) -> str:
    """Choose the sheet, array or member that holds the table."""
    if wanted is None and len(likely) == 1:
        return likely[0]
    if wanted is not None and wanted in names:
        return wanted
    if not names:
        raise InputError(f"{path} holds no {what}.")
    problem = f"has no {what} {wanted!r}" if wanted else f"has no single {what} with a table"
    raise InputError(
        f"{path} {problem}. Choose with --sheet or --targets-sheet from: "
        f"{', '.join(map(repr, names[:12]))}."
    )


def zip_kind(archive: zipfile.ZipFile) -> str:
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
        if zip_kind(archive) != "files":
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
