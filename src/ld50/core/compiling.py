"""Keeping compiled kernels between runs, wherever ld50 is installed."""

import logging
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from pickle import UnpicklingError
from typing import Any

from numba import njit
from numba.core import caching, config, event

from ld50.core.folders import temporary_folder

_VERSION = version("ld50")
# Numba unpickles an index before it checks its age, and an upgrade may rename a type in it.
_STALE = (AttributeError, EOFError, ImportError, UnpicklingError)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(*_STALE):
            return super().load_overload(signature, context)
        with suppress(OSError):
            self.flush()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError, *_STALE):  # a full disk only costs the next run its time
            super().save_overload(signature, compiled)

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        # Numba sees a change in a kernel's own file, but not in the kernels that it calls.
        return (*super()._index_key(signature, codegen), _VERSION)


class _Compilations(event.Listener):  # type: ignore[misc]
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
    dispatcher = njit(**options)(function)
    dispatcher._cache = _cache_for(function)
    return dispatcher


def _cache_for(function: Callable[..., Any]) -> Any:
    with suppress(RuntimeError):  # Numba tries its setting, the installation and the user's home
        return _Cache(function)
    setting, config.CACHE_DIR = config.CACHE_DIR, str(temporary_folder() or "")
    try:
        return _Cache(function)
    except RuntimeError:
        return caching.NullCache()
    finally:
        config.CACHE_DIR = setting
