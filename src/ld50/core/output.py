"""Writing files so that a failure never leaves one half written."""

import os
import uuid
from pathlib import Path

from ld50.core.errors import InputError


def write_atomically(path: str | os.PathLike[str], content: str | bytes) -> None:
    destination = Path(path).resolve()
    draft = destination.with_name(f".{uuid.uuid4().hex}.part")
    try:
        try:
            with draft.open("xb") as file:
                file.write(content.encode() if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(destination)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
