"""Checks of an estimator's parameters, which raise an `InputError` that names the bad one."""

import math
from numbers import Integral, Real
from typing import Any

from ld50.core.errors import InputError


def check_parameter(owner: Any, name: str, valid: bool, expected: str) -> None:
    """Raise unless the parameter is `valid`, and say what was `expected` of it."""
    if not valid:
        given = getattr(owner, name)
        raise InputError(f"{type(owner).__name__}: {name} must be {expected}, not {given!r}.")


def check_count(owner: Any, name: str) -> None:
    """Raise unless the parameter is a whole number of at least 1."""
    value = getattr(owner, name)
    valid = isinstance(value, Integral) and int(value) >= 1
    check_parameter(owner, name, valid, "a whole number of at least 1")


def is_between(value: Any, low: float, high: float = math.inf) -> bool:
    """Say whether the value is a number strictly between the limits."""
    return isinstance(value, Real) and low < float(value) < high
