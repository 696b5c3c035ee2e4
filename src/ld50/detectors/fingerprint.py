"""A detector's name for people, and its fingerprint for `verify`."""

import dis
import hashlib
import re
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator

from ld50.estimators.steps import split

_digits = "{:.10g}".format  # a fit's last digits differ between machines


def describe(detector: Any) -> str:
    """
    >>> from sklearn.cluster import DBSCAN
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import MinMaxScaler
    >>> describe(make_pipeline(MinMaxScaler(), DBSCAN(eps=0.4)))
    'MinMaxScaler, then DBSCAN(eps=0.4)'
    """
    steps, last = split(detector)
    names = [_step_name(step) for _, step in steps.steps] if steps else []
    one_line = re.sub(r"\s+", " ", re.sub(r" at 0x[0-9a-f]+", "", _short_name(last)))
    return ", then ".join([*names, one_line])


def _short_name(last: Any) -> str:
    """PyOD's and River's own `repr` list every parameter."""
    if isinstance(last, BaseEstimator):
        return str(BaseEstimator.__repr__(last))
    return str(last) if type(last).__module__.startswith("river.") else repr(last)


def _step_name(step: Any) -> str:
    if isinstance(step, FrozenEstimator):
        return f"frozen {_step_name(step.estimator)}"
    parts = [part for _, part, _ in getattr(step, "transformers", ()) if not isinstance(part, str)]
    return " and ".join(map(_step_name, parts)) or type(step).__name__


def fingerprint(detector: Any) -> str:
    return hashlib.sha256(repr(_essence(detector, learned=False)).encode()).hexdigest()


def _essence(value: Any, learned: bool) -> Any:
    """Nested lists of plain values. What a step has learned counts only if it is frozen."""
    if sparse.issparse(value) or hasattr(value, "to_numpy"):
        return _essence(value.toarray() if sparse.issparse(value) else value.to_numpy(), learned)
    if isinstance(value, np.ndarray) and value.ndim == 2 and value.dtype == float:
        return [list(map(_digits, row)) for row in value.tolist()]  # trusted rows are many
    if isinstance(value, np.ndarray | np.generic):
        return _essence(value.tolist(), learned)
    if isinstance(value, float):
        return _digits(value)
    if isinstance(value, dict):
        return sorted([str(key), _essence(item, learned)] for key, item in value.items())
    if isinstance(value, list | tuple):
        return [_essence(item, learned) for item in value]
    if value is None or isinstance(value, str | int | slice):
        return value
    if hasattr(value, "__name__"):
        code = getattr(value, "__code__", None)
        return [value.__name__, code and _steps_of(code)]
    if isinstance(value, FrozenEstimator):
        return ["frozen", _essence(value.estimator, learned=True)]
    state = getattr(value, "__dict__", {})
    if hasattr(value, "get_params") and not learned:
        state = value.get_params(deep=False)
    elif type(value).__module__.startswith("river.") and hasattr(value, "_get_params"):
        state = value._get_params()
    public = {name: item for name, item in state.items() if not name.startswith("_")}
    return [type(value).__name__, _essence(public, learned)]


def _steps_of(code: Any) -> list[Any]:
    """A function's names, constants and operators, which outlast a change of Python version."""
    operators = [i.argrepr for i in dis.get_instructions(code) if i.opname == "BINARY_OP"]
    constants = [c for c in code.co_consts if isinstance(c, int | float | str)]
    return [code.co_names, constants, operators]
