"""Private temporary folders, which are removed even if the process that made them is killed."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from joblib.externals.loky.backend import resource_tracker

_outer: Path | None = None


@contextmanager
def private_folder(prefix: str) -> Iterator[Path]:
    """Make a folder that only its owner can open. If this process is killed, loky removes it."""
    with ExitStack() as undo:
        folder = tempfile.TemporaryDirectory(prefix=prefix, dir=_outer, ignore_cleanup_errors=True)
        with folder:
            if _outer is None:
                with suppress(UnicodeEncodeError):  # loky tracks only paths in ASCII
                    resource_tracker.register(folder.name, "folder")
                    undo.callback(resource_tracker.unregister, folder.name, "folder")
            yield Path(folder.name)


def keep_folders_in(outer: Path) -> None:
    """Make a worker's folders inside its parent's, which goes as soon as the workers are ended."""
    global _outer
    _outer = outer
