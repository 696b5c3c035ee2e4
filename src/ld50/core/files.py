"""Safe file access: reads have a limit, writes are atomic, and no input is overwritten."""

import os
import stat
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from ld50.core.errors import InputError
from ld50.core.permissions import OWNER, allowed_mode

FilePath = str | os.PathLike[str]
Content = str | bytes | Iterable[str | bytes]
"""What a file holds, whole or in pieces. Text is written as UTF-8."""
_BLOCK_BYTES = 2**20


def read_limited(path: FilePath, most_bytes: int, kind: str) -> bytearray:
    """Read a file or a pipe that should be a small `kind`, and refuse more than `most_bytes`."""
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


def write_atomically(
    path: FilePath, content: Content, inputs: Iterable[FilePath] = (), private: bool = False
) -> None:
    """Write a file whole or not at all.

    At no moment can it be read by anyone who cannot read the `inputs`, or the file that it
    replaces. If it is `private`, only its owner can read it.
    """
    with blaming(path):
        if _is_stream(Path(path)):
            with Path(path).open("wb") as stream:
                stream.writelines(pieces_of(content))
            return
        destination = Path(os.path.realpath(path))
        with _draft_of(destination, 0o600) as draft, draft.open("wb") as file:
            _set_permissions(draft, destination, list(map(Path, inputs)), private)
            file.writelines(pieces_of(content))
            file.flush()
            os.fsync(file.fileno())
            file.close()
            draft.replace(destination)


def pieces_of(content: Content) -> Iterator[bytes]:
    """Yield the content as bytes, piece by piece."""
    for piece in [content] if isinstance(content, str | bytes) else content:
        yield piece.encode(errors="backslashreplace") if isinstance(piece, str) else piece


def _set_permissions(draft: Path, destination: Path, inputs: list[Path], private: bool) -> None:
    """Give the draft the mode of the file that it replaces, or of a new one, as far as allowed."""
    if destination.is_file():
        usual, inputs = destination.stat(), [*inputs, destination]
        with suppress(OSError):  # without its group, the group's rights are dropped below
            if hasattr(os, "chown"):
                os.chown(draft, -1, usual.st_gid)
    else:
        with _draft_of(destination) as empty:  # the umask cannot be read without changing it
            usual = empty.stat()
    allowed = OWNER if private else allowed_mode(destination, draft.stat().st_gid, inputs)
    with suppress(PermissionError):  # some file systems have no modes
        draft.chmod(stat.S_IMODE(usual.st_mode) & allowed)


def check_outputs(outputs: Mapping[str, FilePath], inputs: Iterable[FilePath]) -> None:
    """Refuse, before any work, outputs that cannot be written or would replace something needed.

    `outputs` are by the option that names each.
    """
    taken = {_identity(Path(path)): f"the input {path}" for path in inputs}
    for option, path in outputs.items():
        with blaming(path):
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
    """Make a folder if need be, and refuse it if it cannot be written."""
    with blaming(f"to the folder {folder}"):
        folder.mkdir(0o700 if private else 0o777, parents=True, exist_ok=True)
        with _draft_of(folder / "any"):
            pass


def _identity(path: Path) -> object:
    """Return a key that is equal for two names of one file, whether or not it exists yet."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return os.path.normcase(os.path.realpath(path))
    return status.st_dev, status.st_ino


def _is_stream(path: Path) -> bool:
    """Tell a device or a pipe, such as /dev/null, which is written into and never replaced."""
    return path.is_char_device() or path.is_fifo()


@contextmanager
def _draft_of(destination: Path, mode: int = 0o666) -> Iterator[Path]:
    """Make an empty file beside the destination, and remove it unless it was renamed."""
    draft = destination.parent / f".{uuid.uuid4().hex}.part"
    draft.touch(mode, exist_ok=False)
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def blaming(path: FilePath) -> Iterator[None]:
    """Turn a failure to write into one line that names the path."""
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"Cannot write {path}: its folder does not exist.") from None
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
