"""Compiling kernels with Numba, and keeping them between runs wherever ld50 is installed."""

import hashlib
import logging
import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from numba import config, njit
from numba.core import event

from ld50.core.errors import InputError
from ld50.core.folders import temporary_folder
from ld50.core.output import check_folder

_PACKAGE = Path(__file__).parents[1]
_KERNEL = re.compile(rb"@\w*kernel|from numba")
_FREE_BYTES = 50 * 2**20
"""Numba fails if it cannot save a kernel, so a nearly full disk is not used."""


class _Compilations(event.Listener):  # type: ignore[misc]
    """Counts the kernels that this process compiled, and announces the first."""

    count = 0

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("ld50."):
            self.count += 1
            if self.count == 1:
                logging.getLogger(__name__).info("Compiling for this machine, on first use only.")

    def on_end(self, ended: Any) -> None:
        pass


compilations = _Compilations()
event.register("numba:compile", compilations)


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """Wrap a function in `numba.njit`, with a cache on disk if there is a place for one."""
    folder = _cache_folder()
    setting, config.CACHE_DIR = config.CACHE_DIR, str(folder or "")
    try:
        return njit(cache=folder is not None, **options)(function)
    except RuntimeError:  # there is no source file for Numba to watch
        return njit(**options)(function)
    finally:
        config.CACHE_DIR = setting


@cache
def _cache_folder() -> Path | None:
    """Find a folder for this version of the kernels, in the first place that can be written."""
    places = [config.CACHE_DIR, _PACKAGE / "__pycache__"]
    with suppress(RuntimeError):  # there is no home
        places.append(Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "numba"))
    name = f"ld50-{_kernels_digest()}"
    for place in filter(None, places):
        if _is_usable(folder := Path(place, name)):
            return folder
    private = temporary_folder()
    return private / name if private and _is_usable(private / name) else None


def _is_usable(folder: Path) -> bool:
    with suppress(InputError):
        check_folder(folder)
        return shutil.disk_usage(folder).free > _FREE_BYTES
    return False


def _kernels_digest() -> str:
    """Hash the kernels' files. Numba sees a change in a kernel, but not in those that it calls."""
    sources = (path.read_bytes() for path in _PACKAGE.rglob("*.py"))
    kernels = sorted(text for text in sources if _KERNEL.search(text))
    return hashlib.sha256(b"".join([version("ld50").encode(), *kernels])).hexdigest()[:12]
