"""How much poisoned training data defeats your anomaly detector?"""

import ast
from importlib import import_module
from pkgutil import get_data
from typing import Any

from ld50.core.results.base import Result, View

# The stub declares the public names. Each is imported on first use, so that `import ld50` and
# `ld50 --help` do not load the numeric stack.
_MODULES = {
    alias.name: statement.module
    for statement in ast.parse(get_data(__name__, "__init__.pyi") or b"").body
    if isinstance(statement, ast.ImportFrom)
    for alias in statement.names
}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'ld50' has no attribute {name!r}")
    return getattr(import_module(f"ld50.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__


def _render(result: Result, view: View) -> Any:
    from ld50.render.views import render

    return render(result, view)


Result.renderer = _render
