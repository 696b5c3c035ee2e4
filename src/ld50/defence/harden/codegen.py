"""Writing estimators as Python source, for the code that comes with each option."""

import inspect
from math import isfinite
from typing import Any

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from ld50.core.records import Training

_CATEGORIES, _KNOWN = "categories = ", "known = "


def source_of(detector: Any) -> str:
    """Write the Python that builds the detector, with any categories on a line of their own.

    >>> from sklearn.cluster import DBSCAN
    >>> print(source_of(DBSCAN(eps=0.4)))
    from sklearn.cluster import DBSCAN
    detector = DBSCAN(eps=0.4)
    """
    lines: set[str] = set()
    expression = _expression(detector, lines)
    return "\n".join([*sorted(lines), f"detector = {expression}"])


def listing_of(known: Any) -> str:
    """Write the Python that makes an array or a frame of known attacks, as `known`.

    >>> print(listing_of(pd.DataFrame({"size": [1.5, np.nan]})))
    import pandas as pd
    known = pd.DataFrame({'size': [1.5, float("nan")]})
    """
    lines: set[str] = set()
    if isinstance(known, np.ndarray):
        cells = _expression(known.tolist(), lines)
        home, table = "numpy as np", f"np.array({cells}, {known.dtype.name!r})"
    else:
        columns = (
            f"{name!r}: {_expression(known[name].to_list(), lines)}" for name in known.columns
        )
        home = "pandas as pd" if isinstance(known, pd.DataFrame) else "polars as pl"
        table = f"{home[-2:]}.DataFrame({{{', '.join(columns)}}})"
    return "\n".join([*sorted({*lines, f"import {home}"}), _KNOWN + table])


def without_values(code: str, trusted: Training) -> str:
    """Rewrite a program for a page, so that it takes categories and attacks from the rows."""
    lines = (f"{_KNOWN}targets" if n.startswith(_KNOWN) else n for n in code.splitlines())
    code = "\n".join(lines)
    listing = next((line for line in code.splitlines() if line.startswith(_CATEGORIES)), None)
    if listing is None:
        return code
    columns, seen = trusted.schema.columns, trusted.seen_categories
    rows = "np.asarray(trusted)"
    if any(len(codes) < len(columns[place].categories) for place, codes in seen.items()):
        rows = "np.vstack([trusted, targets])"
    reading = f"{_CATEGORIES}OneHotEncoder().fit({rows}[:, {list(seen)}]).categories_"
    return with_preamble("import numpy as np", code.replace(listing, reading))


def with_preamble(preamble: str, code: str) -> str:
    """Join two programs, with the imports of both at the top."""
    lines = [line for line in f"{preamble}\n{code}".splitlines() if line]
    imports = {line for line in lines if line.startswith(("import ", "from "))}
    ordered = sorted(imports, key=lambda line: (line.startswith("from"), line))
    return "\n".join([*ordered, "", *(line for line in lines if line not in imports)]).strip()


def keywords(parameters: dict[str, Any]) -> str:
    """Write values as keyword arguments. Estimators among them must be imported apart."""
    written = {name: _expression(value, set()) for name, value in parameters.items()}
    if all(name.isidentifier() for name in written):
        return ", ".join(map("=".join, written.items()))
    return f"**{{{', '.join(f'{name!r}: {value}' for name, value in written.items())}}}"


def _expression(value: Any, lines: set[str]) -> str:
    """Write the value as Python, and add the imports and assignments that it needs to `lines`."""
    if isinstance(value, list | tuple):
        items = ", ".join(_expression(item, lines) for item in value)
        return f"[{items}]" if isinstance(value, list) else f"({items})"
    if value is pd.NA:
        lines.add("import pandas as pd")
        return "pd.NA"
    if not hasattr(value, "get_params"):
        value = value.item() if isinstance(value, np.generic) else value
        is_odd = isinstance(value, float) and not isfinite(value)
        return f'float("{value}")' if is_odd else repr(value)
    if isinstance(value, Pipeline):
        lines.add("from sklearn.pipeline import make_pipeline")
        return f"make_pipeline({', '.join(_expression(step, lines) for step in value)})"
    kind = type(value)
    home = "ld50" if kind.__module__.startswith("ld50.") else kind.__module__.split("._")[0]
    lines.add(f"from {home} import {kind.__name__}")
    if isinstance(value, FrozenEstimator):
        return f"FrozenEstimator({_expression(value.estimator, lines)}.fit(trusted))"
    defaults = inspect.signature(kind).parameters
    arguments = {
        name: _expression(item, lines)
        for name, item in value.get_params(deep=False).items()
        if repr(item) != repr(defaults[name].default)
    }
    if "categories" in arguments:
        lines.add(_CATEGORIES + arguments["categories"])
        arguments["categories"] = "categories"
    return f"{kind.__name__}({', '.join(map('='.join, arguments.items()))})"
