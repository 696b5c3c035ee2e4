"""Who may read what ld50 writes.

An output is closed to all who cannot read the files that it was made from. The folders for what is
kept between runs are closed to every other user.
"""

import os
import stat
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal

OWNER, GROUP, EVERYONE = 0o700, 0o770, 0o777
"""Masks of a file's mode, by the widest audience that they leave."""

_READ, _ENTER = 4, 1


def allowed_mode(output: Path, group: int, inputs: Iterable[Path]) -> int:
    """Return the permission bits that an output of this group may have, given its inputs."""
    allowed = EVERYONE
    for path in map(Path, map(os.path.realpath, inputs)):
        allowed &= _audience(path, _READ, group)
        # A folder that holds the output too guards both alike.
        for folder in set(path.parents) - set(output.parents):
            allowed &= _audience(folder, _ENTER, group)
    # A folder's default ACL would hand the group's rights on to the users that it names.
    return OWNER if allowed == GROUP and _has_acl(output.parent, "default") else allowed


def _audience(path: Path, right: int, group: int) -> int:
    """Tell who is sure to have this right: everyone, the members of `group`, or the owner."""
    try:
        status = path.stat()
    except OSError:
        return OWNER
    if not status.st_mode >> 3 & right or _has_acl(path, "access"):
        return OWNER
    if status.st_mode & right:
        return EVERYONE
    return GROUP if status.st_gid == group else OWNER


def _has_acl(path: Path, kind: Literal["access", "default"]) -> bool:
    """Tell whether an access control list, and not the mode alone, says who has a right."""
    with suppress(OSError):
        return hasattr(os, "listxattr") and f"system.posix_acl_{kind}" in os.listxattr(path)
    return False


def state_folder() -> Path | None:
    """Return a private folder in the user's home or, failing that, a temporary one."""
    with suppress(RuntimeError):  # there is no home
        base = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
        if folder := _private(Path(base, "ld50")):
            return folder
    return temporary_folder()


def temporary_folder() -> Path | None:
    """Return this user's private folder among the temporary files, if one can be had."""
    with suppress(OSError):
        return _private(Path(tempfile.gettempdir(), f"ld50-{_user()}"))
    return None


def _private(folder: Path) -> Path | None:
    """Make the folder, and return it only if no other user can read or plant files there."""
    with suppress(OSError):
        folder.mkdir(0o700, parents=True, exist_ok=True)
        status = folder.lstat()
        closed = os.name != "posix" or stat.S_IMODE(status.st_mode) & 0o077 == 0
        if closed and status.st_uid == _user() and os.access(folder, os.W_OK):
            return folder
    return None


def _user() -> int:
    return os.getuid() if os.name == "posix" else 0
