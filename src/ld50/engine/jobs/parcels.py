"""A job packed for another process, and a digest of all that its result depends on."""

import hashlib
import io
import pickle
import re
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

_LARGE = 2**16
_LIBRARIES = ("ld50", "numba", "numpy", "scikit-learn", "scipy")
_CLASS_ID = re.compile("[0-9a-f]{32}")


def pack(value: Any) -> list[memoryview]:
    """The pickle, then the memory of each large array, which is not copied."""
    large: list[memoryview] = []

    def is_small(buffer: pickle.PickleBuffer) -> bool:
        if small := buffer.raw().nbytes < _LARGE:
            return small
        large.append(buffer.raw())
        return False

    with _own_code_by_value():
        return [memoryview(cloudpickle.dumps(value, 5, is_small)), *large]


def unpack(parts: list[Any]) -> Any:
    """Arrays use the parts' memory. It must be writable, or Numba would compile for them anew."""
    return pickle.loads(parts[0], buffers=parts[1:])


def digest(value: Any) -> str:
    """Changes with the value, the user's code, ld50's code and any installed package."""
    stream, total = io.BytesIO(), hashlib.sha256(repr(installation()).encode())
    with _own_code_by_value():
        _SteadyPickler(stream, 5, lambda buffer: total.update(buffer.raw())).dump(value)
    total.update(stream.getbuffer())
    sources = [Path(str(module.__file__)) for module in _own_modules()]
    manifests = [path for folder in sys.path for path in Path(folder).glob("*.dist-info/RECORD")]
    total.update(_contents({*sources, *manifests}).encode())
    return total.hexdigest()


@cache
def installation() -> dict[str, str]:
    """What two machines must share to give the same results."""
    python = ".".join(map(str, sys.version_info[:2]))
    code = _contents(set(Path(__file__).parents[2].rglob("*.py")))[:12]
    return {"Python": python, **{name: version(name) for name in _LIBRARIES}, "ld50's code": code}


def _contents(paths: set[Path]) -> str:
    digests = (hashlib.sha256(path.read_bytes()).digest() for path in paths if path.is_file())
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()


def _own_modules() -> list[ModuleType]:
    """The user's modules: those that were imported from outside any installation."""
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    installed = (*folders, str(Path(__file__).parents[2]))
    return [
        module
        for name, module in list(sys.modules.items())
        if isinstance(module, ModuleType)
        and name == vars(module).get("__name__") != "__main__"
        and (file := str(vars(module).get("__file__"))).endswith(".py")
        and not file.startswith(installed)
        and "-packages" not in file
    ]


@contextmanager
def _own_code_by_value() -> Iterator[None]:
    """A worker may lack the user's modules, and an import would miss what was set in them since."""
    with ExitStack() as undo:
        for module in _own_modules():
            if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                undo.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


class _SteadyPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Without what differs from run to run: the order of sets, and cloudpickle's ids of classes."""

    def persistent_id(self, value: Any) -> Any:
        return sorted(value, key=repr) if type(value) in (set, frozenset) else None

    def reducer_override(self, value: Any) -> Any:
        reduced = super().reducer_override(value)
        if not isinstance(value, type) or reduced is NotImplemented:
            return reduced
        steady = (a for a in reduced[1] if not (isinstance(a, str) and _CLASS_ID.fullmatch(a)))
        return (reduced[0], tuple(steady), *reduced[2:])
