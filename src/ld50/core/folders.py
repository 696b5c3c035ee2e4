"""Folders for what ld50 keeps between runs. No other user may read or plant files there."""

import os
import stat
import tempfile
from contextlib import suppress
from pathlib import Path


def state_folder() -> Path | None:
    """In the user's home or, if that cannot be written, among the temporary files."""
    with suppress(RuntimeError):  # there is no home
        base = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
        if folder := _private(Path(base, "ld50")):
            return folder
    return temporary_folder()


def temporary_folder() -> Path | None:
    with suppress(OSError):
        return _private(Path(tempfile.gettempdir(), f"ld50-{_user()}"))
    return None


def _private(folder: Path) -> Path | None:
    with suppress(OSError):
        folder.mkdir(0o700, parents=True, exist_ok=True)
        status = folder.lstat()
        closed = os.name != "posix" or stat.S_IMODE(status.st_mode) & 0o077 == 0
        if closed and status.st_uid == _user() and os.access(folder, os.W_OK):
            return folder
    return None


def _user() -> int:
    return os.getuid() if os.name == "posix" else 0
