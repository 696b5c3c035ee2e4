"""Who may read an output: nobody who cannot read the files that it was made from."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal

OWNER, GROUP, EVERYONE = 0o700, 0o770, 0o777
"""Masks of a file's mode, by the widest audience that they leave."""

_READ, _ENTER = 4, 1


def allowed_mode(output: Path, group: int, inputs: Iterable[Path]) -> int:
    """The permission bits that an output of this group may have, given its inputs."""
    allowed = EVERYONE
    for path in map(Path, map(os.path.realpath, inputs)):
        allowed &= _audience(path, _READ, group)
        # A folder that holds the output too guards both alike.
        for folder in set(path.parents) - set(output.parents):
            allowed &= _audience(folder, _ENTER, group)
    # A folder's default ACL would hand the group's rights on to the users that it names.
    return OWNER if allowed == GROUP and _has_acl(output.parent, "default") else allowed


def _audience(path: Path, right: int, group: int) -> int:
    """Who is sure to have this right: everyone, the members of `group`, or only the owner."""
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
    """With an access control list, the mode's bits no longer say who has a right."""
    with suppress(OSError):
        return hasattr(os, "listxattr") and f"system.posix_acl_{kind}" in os.listxattr(path)
    return False
