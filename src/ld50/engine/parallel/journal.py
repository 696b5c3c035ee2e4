"""Finished jobs on disk, one line of JSON each, so that a stopped run can be resumed."""

import hashlib
import inspect
import io
import json
import logging
import os
import pickle
import sys
import time
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import sklearn

from ld50.engine.parallel.pickling import installation

KEPT_DAYS = 30
_SUFFIX = ".ld50-journal"
# Objects of these packages compute from their parameters and the rows alone.
_KNOWN_PACKAGES = frozenset(
    {"ld50", "numpy", "pandas", "pyarrow", "pyod", "river", "scipy", "sklearn"}
    | {"builtins", "collections", "copyreg", "datetime", "functools", "math", "operator", "random"}
)
_READ_OTHER_INPUTS = (
    *("ld50.estimators.program", "pyod.models.embedding", "pyod.utils.encoders"),
    *("pandas.io", "scipy.io"),
)


class NotResumableError(Exception):
    """The results may depend on something that the journal's digest cannot cover."""


class Journal:
    """One run's file. It is named by a digest of the run's inputs, so no other run reads it."""

    def __init__(self, folder: Path, inputs: Any) -> None:
        self.path = folder / f"{digest(inputs)}{_SUFFIX}"
        self._done: dict[str, dict[int, Any]] = {}
        self._writable = True
        _remove_abandoned(folder)
        with suppress(FileNotFoundError), self.path.open("rb") as lines:
            for line in lines:
                with suppress(ValueError, TypeError):  # torn by a kill or a full disk
                    name, number, result = json.loads(line)
                    self._done.setdefault(name, {})[number] = result
        if jobs := sum(map(len, self._done.values())):
            logging.getLogger(__name__).info(f"Resuming from {self.path}. Jobs done: {jobs:,}.")

    def take(self, name: str) -> dict[int, Any]:
        """Take the results that earlier runs stored under this name, by the job's number."""
        return self._done.pop(name, {})

    def add(self, name: str, number: int, result: bytes) -> None:
        """Append a job's result. A failed write gives a warning, and the run goes on."""
        # The line break comes first, to close a line that an earlier run left torn.
        line = b"\n[%b,%d,%b]" % (json.dumps(name).encode(), number, result)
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


def digest(inputs: Any) -> str:
    """Hash the inputs, ld50's code, scikit-learn's settings and every installed package.

    Raises NotResumableError if the inputs hold other code than that of the known packages. Such
    code may read files, the clock or a database, and replaying a stored attack would not show
    that no cheaper one has become possible.
    """
    stream, total = io.BytesIO(), hashlib.sha256(repr(installation()).encode())
    pickler = _KnownCodePickler(stream, 5, buffer_callback=lambda data: total.update(data.raw()))
    pickler.dump((inputs, sklearn.get_config()))
    total.update(stream.getbuffer())
    installed = {path for folder in sys.path for path in Path(folder).glob("*.*-info")}
    for path in sorted(installed):
        total.update(path.name.encode())
        with suppress(OSError):
            total.update((path / "RECORD").read_bytes())
    return total.hexdigest()


class _KnownCodePickler(pickle.Pickler):
    """Refuses unknown code, and writes sets in the same order in every run."""

    def persistent_id(self, value: Any) -> Any:
        return sorted(value, key=repr) if type(value) in (set, frozenset) else None

    def reducer_override(self, value: Any) -> Any:
        code = value if inspect.isclass(value) or inspect.isroutine(value) else type(value)
        module = getattr(code, "__module__", None) or "builtins"
        if module == "torch.nn.modules.loss" or (module, code.__name__) == ("torch", "device"):
            return NotImplemented  # all that PyOD's networks hold of torch before a fit
        if (
            _package(module) not in _KNOWN_PACKAGES
            or module.startswith(_READ_OTHER_INPUTS)
            or (inspect.isclass(value) and _is_patched(value))
            or (hasattr(code, "build_analyzer") and getattr(value, "input", "") == "filename")
        ):
            raise NotResumableError(f"ld50 cannot know what {code.__name__} reads")
        return NotImplemented


def _is_patched(kind: type) -> bool:
    """Say whether a method of this library class was replaced by a function from elsewhere."""
    members = (member for base in kind.__mro__ for member in vars(base).values())
    homes = {_package(m.__globals__.get("__name__", "")) for m in members if inspect.isfunction(m)}
    return bool(homes - _KNOWN_PACKAGES - sys.stdlib_module_names - {"", "pydantic"})


def _package(module: str) -> str:
    return module.partition(".")[0].removeprefix("_")


def _privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _remove_abandoned(folder: Path) -> None:
    for path in folder.glob(f"*{_SUFFIX}"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > KEPT_DAYS * 86_400:
                path.unlink()
