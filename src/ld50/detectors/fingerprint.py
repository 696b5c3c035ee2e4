"""A detector's name for people, and its fingerprint for `verify`."""

import dis
import hashlib
import re
from functools import partial
from inspect import isroutine
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator

from ld50.data.from_memory import count_of
from ld50.estimators.autoencoder import TorchAutoencoder
from ld50.estimators.conventions import comes_from
from ld50.estimators.partitioned import Partitioned
from ld50.estimators.program import Program
from ld50.estimators.quota import QuotaScorer
from ld50.estimators.recall_checked import RecallChecked
from ld50.estimators.retrained import Retrained
from ld50.estimators.steps import split

_digits = "{:.10g}".format  # a fit's last digits differ between machines
_SELF_NAMED = (Program, TorchAutoencoder)


def describe(detector: Any) -> str:
    """Name a detector's steps in one line.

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
    """Name an estimator with only the parameters that were set."""
    if isroutine(function := last.func if isinstance(last, partial) else last):
        return f"the function {function.__name__}"
    if isinstance(last, _SELF_NAMED):
        return repr(last)
    if isinstance(last, BaseEstimator):
        is_wrapper = type(last).__module__.startswith("ld50.")
        return str(BaseEstimator.__repr__(_abridged(last) if is_wrapper else last))
    return str(last) if type(last).__module__.startswith("river.") else repr(last)


class _Name(str):
    """A text that is shown without quotes."""

    __repr__ = str.__str__


def _abridged(estimator: Any) -> Any:
    """Put a name in place of each program or network inside, which scikit-learn would spell out."""
    names = {
        key: _Name(repr(part) if isinstance(part, _SELF_NAMED) else type(part).__name__)
        for key, part in estimator.get_params().items()
        if isinstance(part, _SELF_NAMED) or comes_from("torch", part)
    }
    if isinstance(estimator, RecallChecked):
        names["attacks"] = _Name(f"<{count_of(estimator.attacks):,} rows>")
    outermost = {k: v for k, v in names.items() if not k.startswith(tuple(f"{n}__" for n in names))}
    return clone(estimator).set_params(**outermost) if names else estimator


def _step_name(step: Any) -> str:
    if isinstance(step, FrozenEstimator):
        return f"frozen {_step_name(step.estimator)}"
    parts = [part for _, part, _ in getattr(step, "transformers", ()) if not isinstance(part, str)]
    return " and ".join(map(_step_name, parts)) or type(step).__name__


def fingerprint(detector: Any) -> str:
    """Hash a detector's classes and parameters, and what its frozen steps have learned."""
    return hashlib.sha256(repr(_plain(detector, learned=False)).encode()).hexdigest()


def _plain(value: Any, learned: bool) -> Any:
    """Turn a value into nested lists of plain values. With `learned`, fitted state counts too."""
    if sparse.issparse(value) or hasattr(value, "to_numpy"):
        return _plain(value.toarray() if sparse.issparse(value) else value.to_numpy(), learned)
    if isinstance(value, np.ndarray) and value.ndim == 2 and value.dtype == float:
        return [list(map(_digits, row)) for row in value.tolist()]  # trusted rows are many
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist(), learned)
    if isinstance(value, float):
        return _digits(value)
    if isinstance(value, dict):
        return sorted([str(key), _plain(item, learned)] for key, item in value.items())
    if isinstance(value, list | tuple):
        return [_plain(item, learned) for item in value]
    if value is None or isinstance(value, str | int | slice):
        return value
    if isinstance(value, partial):
        return _plain([value.func, value.args, value.keywords], learned)
    if hasattr(value, "__name__"):
        code = getattr(value, "__code__", None)
        return [value.__name__, code and _code_summary(code)]
    if isinstance(value, FrozenEstimator):
        return ["frozen", _plain(value.estimator, learned=True)]
    state = getattr(value, "__dict__", {})
    if isinstance(value, QuotaScorer) and not learned:
        state = value.identity()
    elif hasattr(value, "get_params") and not learned:
        state = value.get_params(deep=False)
        if isinstance(value, Retrained) and value.window is None:
            del state["window"]  # reports of format 1 were hashed without it
        if isinstance(value, Partitioned) and value.by is None:
            del state["by"], state["period"]  # and without these
        if isinstance(value, Partitioned) and not value.reseed:
            del state["reseed"]
    elif type(value).__module__.startswith("river.") and hasattr(value, "_get_params"):
        state = value._get_params()
    public = {name: item for name, item in state.items() if not name.startswith("_")}
    return [type(value).__name__, _plain(public, learned)]


def _code_summary(code: Any) -> list[Any]:
    """List a function's names, constants and operators, which no version of Python changes."""
    operators = [i.argrepr for i in dis.get_instructions(code) if i.opname == "BINARY_OP"]
    constants = [c for c in code.co_consts if isinstance(c, int | float | str)]
    return [code.co_names, constants, operators]
