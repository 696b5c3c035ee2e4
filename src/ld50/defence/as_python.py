"""A built-in detector as Python, for those who so far know it only by name."""

import inspect
from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline


def source_of(detector: Any) -> str:
    """
    >>> from sklearn.cluster import DBSCAN
    >>> print(source_of(DBSCAN(eps=0.4)))
    from sklearn.cluster import DBSCAN
    detector = DBSCAN(eps=0.4)
    """
    imports: set[str] = set()
    expression = _expression(detector, imports)
    return "\n".join([*sorted(imports), f"detector = {expression}"])


def with_preamble(preamble: str, code: str) -> str:
    """One program, with the imports of both at its top."""
    lines = [line for line in f"{preamble}\n{code}".splitlines() if line]
    imports = {line for line in lines if line.startswith(("import ", "from "))}
    ordered = sorted(imports, key=lambda line: (line.startswith("from"), line))
    return "\n".join([*ordered, "", *(line for line in lines if line not in imports)]).strip()


def _expression(value: Any, imports: set[str]) -> str:
    if isinstance(value, list | tuple):
        items = ", ".join(_expression(item, imports) for item in value)
        return f"[{items}]" if isinstance(value, list) else f"({items})"
    if not hasattr(value, "get_params"):
        return repr(value)
    if isinstance(value, Pipeline):
        imports.add("from sklearn.pipeline import make_pipeline")
        return f"make_pipeline({', '.join(_expression(step, imports) for step in value)})"
    kind = type(value)
    home = "ld50" if kind.__module__.startswith("ld50.") else kind.__module__.split("._")[0]
    imports.add(f"from {home} import {kind.__name__}")
    if isinstance(value, FrozenEstimator):
        return f"FrozenEstimator({_expression(value.estimator, imports)}.fit(trusted))"
    defaults = inspect.signature(kind).parameters
    given = value.get_params(deep=False).items()
    changed = [(name, item) for name, item in given if repr(item) != repr(defaults[name].default)]
    return f"{kind.__name__}({', '.join(f'{n}={_expression(v, imports)}' for n, v in changed)})"
