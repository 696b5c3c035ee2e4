"""Reading a file that should be small, whatever was given in its place."""

from pathlib import Path

from ld50.core.errors import InputError
from ld50.core.files import FilePath

_BLOCK_BYTES = 2**20


def read_limited(path: FilePath, most_bytes: int, kind: str) -> bytearray:
    """The bytes of a file or a pipe, which is refused if it holds more than `most_bytes`."""
    content = bytearray()
    try:
        size = Path(path).stat().st_size
        with Path(path).open("rb") as file:
            while size <= most_bytes and (block := file.read(_BLOCK_BYTES)):
                content += block
                size = max(size, len(content))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    if size > most_bytes:
        raise InputError(f"{path} is too large for {kind}: the limit is {most_bytes:,} bytes.")
    return content
