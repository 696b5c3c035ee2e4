"""Writing files so that a failure never leaves one half written, and no input is overwritten."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from ld50.core.errors import InputError

FilePath = str | os.PathLike[str]


def write_atomically(path: FilePath, content: str | bytes) -> None:
    payload = content.encode() if isinstance(content, str) else content
    with _blaming(path):
        if _is_stream(Path(path)):
            Path(path).write_bytes(payload)
            return
        destination = Path(os.path.realpath(path))
        with _draft_of(destination) as draft:
            if destination.is_file():
                shutil.copymode(destination, draft)  # a private file stays private
            with draft.open("wb") as file:
                file.write(payload)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(destination)


def check_outputs(outputs: Mapping[str, FilePath], inputs: Iterable[FilePath]) -> None:
    """Refuse, before any work, outputs that cannot be written or would replace something needed.

    `outputs` are by the option that names each.
    """
    taken = {_identity(Path(path)): f"the input {path}" for path in inputs}
    for option, path in outputs.items():
        with _blaming(path):
            if _is_stream(Path(path)):
                continue
            identity = _identity(Path(path))
            if identity in taken:
                raise InputError(
                    f"{option} {path} would overwrite {taken[identity]}. Choose another path."
                )
            taken[identity] = f"the output of {option}"
            if Path(path).is_dir():
                raise InputError(f"{option} {path} is a folder. Give the path of a file.")
            with _draft_of(Path(os.path.realpath(path))):
                pass


def check_folder(folder: Path, private: bool = False) -> None:
    """Make it if need be, and refuse it if it cannot be written."""
    with _blaming(f"to the folder {folder}"):
        folder.mkdir(0o700 if private else 0o777, parents=True, exist_ok=True)
        with _draft_of(folder / "any"):
            pass


def _identity(path: Path) -> object:
    """Equal for two names of one file, whether or not it exists yet."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return os.path.normcase(os.path.realpath(path))
    return status.st_dev, status.st_ino


def _is_stream(path: Path) -> bool:
    """A device or pipe, such as /dev/null, is written into and never replaced."""
    return path.is_char_device() or path.is_fifo()


@contextmanager
def _draft_of(destination: Path) -> Iterator[Path]:
    draft = destination.parent / f".{uuid.uuid4().hex}.part"
    draft.touch(exist_ok=False)
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _blaming(path: FilePath) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"Cannot write {path}: its folder does not exist.") from None
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
