"""A job packed with its data and the user's code, so that another process can run it."""

import hashlib
import pickle
import site
import sys
import sysconfig
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import cloudpickle
import numpy as np
import sklearn
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from ld50.core.errors import InputError

Answer = tuple[int, bytes, list[tuple[str, type[Warning]]]]
"""What a worker sends back: the job's number, its result as JSON, and its warnings."""

_LARGE_BYTES = 2**20
_LIBRARIES = ("ld50", "numba", "numpy", "scikit-learn", "scipy")
_PACKAGE = Path(__file__).parents[2]


@dataclass(eq=False)
class PackedJob:
    """A pickled job, and the versions of what made it."""

    parts: list[NDArray[np.uint8]]
    """The pickle, then the memory of each large array, which local workers can share."""
    made_by: dict[str, str]

    @classmethod
    def of(cls, job: Callable[[int], bytes]) -> Self:
        """Pickle a function from a job's number to its result as JSON."""
        large: list[memoryview] = []

        def is_small(buffer: pickle.PickleBuffer) -> bool:
            if not (small := buffer.raw().nbytes < _LARGE_BYTES):
                large.append(buffer.raw())
            return small

        with _own_code_by_value():
            pickled = cloudpickle.dumps((job, sklearn.get_config()), 5, is_small)
        return cls([np.frombuffer(part, np.uint8) for part in (pickled, *large)], installation())

    def run(self, number: int) -> Answer:
        """Do one job as the sender would: on one thread, with its scikit-learn settings."""
        job, settings, threads = self.unpacked
        with (
            warnings.catch_warnings(record=True) as caught,
            sklearn.config_context(**settings),
            threads.limit(limits=1),
        ):
            result = job(number)
        return number, result, [(str(warning.message), warning.category) for warning in caught]

    @cached_property
    def unpacked(self) -> tuple[Callable[[int], bytes], dict[str, Any], Any]:
        """The job, scikit-learn's settings, and the thread pools of the libraries that it loads."""
        for name, own in installation().items():
            if own != self.made_by.get(name):
                raise InputError(
                    f"A worker has {name} {own}, and this machine {self.made_by.get(name)}. "
                    "Install the same on both."
                )
        # Arrays must be aligned and writable, or Numba would compile for them anew.
        self.parts = [part if isinstance(part, np.memmap) else part.copy() for part in self.parts]
        try:
            job, settings = pickle.loads(self.parts[0].data, buffers=self.parts[1:])
        except ImportError as error:
            raise InputError(f"A worker lacks a package: {error}. Install it.") from None
        return job, settings, ThreadpoolController()

    def __reduce__(self) -> tuple[Any, ...]:
        return PackedJob, (self.parts, self.made_by)

    def __sizeof__(self) -> int:
        return sum(part.nbytes for part in self.parts)


@cache
def installation() -> dict[str, str]:
    """List the versions that two runs must share to give the same results."""
    python = ".".join(map(str, sys.version_info[:2]))
    sources = b"".join(sorted(path.read_bytes() for path in _PACKAGE.rglob("*.py")))
    code = hashlib.sha256(sources).hexdigest()[:12]
    return {"Python": python, **{name: version(name) for name in _LIBRARIES}, "ld50's code": code}


@contextmanager
def _own_code_by_value() -> Iterator[None]:
    """Pickle the user's modules whole. A worker may lack them, or what was set in them since."""
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    with ExitStack() as undo:
        for name, module in list(sys.modules.items()):
            if (
                isinstance(module, ModuleType)
                and name == vars(module).get("__name__") != "__main__"
                and (file := str(vars(module).get("__file__"))).endswith(".py")
                and not file.startswith((*folders, str(_PACKAGE)))
                and "-packages" not in file
                and name not in cloudpickle.list_registry_pickle_by_value()
            ):
                cloudpickle.register_pickle_by_value(module)
                undo.callback(cloudpickle.unregister_pickle_by_value, module)
        yield
