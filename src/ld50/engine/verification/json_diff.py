"""Compare two pieces of JSON."""

from collections.abc import Container, Iterator
from math import isclose
from typing import Any


def differences(stated: Any, found: Any, ignored: Container[str]) -> Iterator[str]:
    """List the differences, one line each.

    `ignored` holds paths without their indices, such as "findings.name".

    >>> list(differences({"a": [1, 2], "b": 0}, {"a": [1, 3], "b": 1}, {"b"}))
    ['a[1] is 2, but should be 3.']
    """
    return _walk(stated, found, ignored, "", "")


def _walk(stated: Any, found: Any, ignored: Container[str], path: str, field: str) -> Iterator[str]:
    if field in ignored or stated == found:
        return
    if isinstance(stated, dict) and isinstance(found, dict):
        for key in {**stated, **found}:
            inner = f"{path}.{key}".lstrip("."), f"{field}.{key}".lstrip(".")
            yield from _walk(stated.get(key), found.get(key), ignored, *inner)
    elif isinstance(stated, list) and isinstance(found, list):
        if len(stated) != len(found):
            yield f"{path} has {len(stated):,} entries, but should have {len(found):,}."
            return
        for place, pair in enumerate(zip(stated, found, strict=True)):
            yield from _walk(pair[0], pair[1], ignored, f"{path}[{place}]", field)
    # The last digits of a float differ between processors.
    elif not (type(stated) is type(found) is float and isclose(stated, found, abs_tol=1e-12)):
        yield f"{path} is {_shown(stated)}, but should be {_shown(found)}."


def _shown(value: Any) -> str:
    text = "empty" if value is None else repr(value)
    return text if len(text) <= 70 else f"{text[:67]}..."
