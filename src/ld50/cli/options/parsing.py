"""Lists and pairs as they are typed."""

import csv
from collections.abc import Iterable
from typing import Any

import typer

from ld50.core.errors import InputError


def names(values: Iterable[str] | None) -> tuple[str, ...]:
    """Of an option that may be repeated, or hold several names between commas.

    >>> names(["a, b", '"c, d"'])
    ('a', 'b', 'c, d')
    """
    rows = csv.reader((value.replace("\n", " ") for value in values or ()), skipinitialspace=True)
    return tuple(name.strip() for row in rows for name in row if name.strip())


def pairs(values: Iterable[str] | None, option: str, example: str) -> dict[str, str]:
    """Of repeated NAME=VALUE. The last value of a name holds."""
    found = {}
    for text in values or ():
        name, _, value = text.partition("=")
        if not name.strip() or not value.strip():
            raise InputError(f'{option} "{text}" needs a name and a value, as in {example}.')
        found[name.strip()] = value.strip()
    return found


def after_settings(ctx: typer.Context, param: typer.CallbackParam, value: Any) -> Any:
    """A callback for pairs: those typed add to those of the settings file, or replace one."""
    return [*(ctx.default_map or {}).get(param.name or "", ()), *(value or ())]


_FLAG_NAMES = {
    "labels": "nab-labels",
    "outliers": "trim-outliers",
    "ranges": "range",
    "types": "type",
}


def as_flag(option: str, value: str) -> str:
    """Write a keyword of the library as an option of the command."""
    flag = "--" + _FLAG_NAMES.get(option, option).replace("_", "-")
    value = "all" if (option, value) == ("max_targets", "None") else value
    return flag if value in ("", "True") else f"{flag} {value}"
