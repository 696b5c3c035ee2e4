"""Finished jobs on disk, one line of JSON each, so that a stopped run can be resumed."""

import json
import logging
import os
import time
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

KEPT_DAYS = 30
_SUFFIX = ".ld50-journal"


class Journal:
    """Its name is the digest of the run, so that no other run reads it."""

    def __init__(self, folder: Path, digest: str) -> None:
        self.path = folder / f"{digest}{_SUFFIX}"
        self._stages: dict[str, dict[int, Any]] = {}
        self._writable = True
        _remove_abandoned(folder)
        with suppress(FileNotFoundError), self.path.open("rb") as lines:
            for line in lines:
                with suppress(ValueError, TypeError):  # torn by a kill or a full disk
                    stage, number, result = json.loads(line)
                    self._stages.setdefault(stage, {})[number] = result
        if jobs := sum(map(len, self._stages.values())):
            logging.getLogger(__name__).info(f"Resuming from {self.path}. Jobs done: {jobs:,}.")

    def take(self, stage: str) -> dict[int, Any]:
        """What earlier runs finished, by the job's number."""
        return self._stages.pop(stage, {})

    def add(self, stage: str, number: int, result: bytes) -> None:
        # The line break comes first, to close a line that an earlier run left torn.
        line = b"\n[%b,%d,%b]" % (json.dumps(stage).encode(), number, result)
        try:
            if self._writable:
                with open(self.path, "ab", opener=_privately) as file:
                    file.write(line)
        except OSError as error:
            self._writable = False
            warnings.warn(
                f"Cannot write {self.path}: {error.strerror}. The run goes on, but a resume would "
                "repeat the work from here.",
                stacklevel=1,
            )

    def remove(self) -> None:
        with suppress(OSError):
            self.path.unlink()


def _privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _remove_abandoned(folder: Path) -> None:
    for path in folder.glob(f"*{_SUFFIX}"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > KEPT_DAYS * 86_400:
                path.unlink()
