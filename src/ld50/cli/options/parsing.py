"""Between the command line and the library: lists, pairs and the names of options."""

import csv
from collections.abc import Iterable
from typing import Any

import typer

from ld50.core.errors import InputError

FLAG_NAMES = {
    "headers": "with-headers",
    "labels": "nab-labels",
    "outliers": "trim-outliers",
    "parameters": "param",
    "periods": "period",
    "ranges": "range",
    "schedule": "retrain-every",
    "types": "type",
}
"""The keywords whose flags have other names."""


def names(values: Iterable[str] | None) -> tuple[str, ...]:
    """Parse a flag that may be repeated, or hold several names between commas.

    >>> names(["a, b", '"c, d"'])
    ('a', 'b', 'c, d')
    """
    rows = csv.reader((value.replace("\n", " ") for value in values or ()), skipinitialspace=True)
    return tuple(name.strip() for row in rows for name in row if name.strip())


def pairs(option: str, example: str, values: Iterable[str] | None) -> dict[str, str]:
    """Parse repeated NAME=VALUE. The last value of a name holds."""
    found = {}
    for text in values or ():
        name, _, value = text.partition("=")
        if not name.strip() or not value.strip():
            raise InputError(f'{option} "{text}" needs a name and a value, as in {example}.')
        found[name.strip()] = value.strip()
    return found


def conditions(values: Iterable[str]) -> dict[str, list[str]]:
    """Parse the NAME=VALUE of --where, keeping every value of a name."""
    found: dict[str, list[str]] = {}
    for text in values:
        for name, value in pairs("--where", "event_type=flow", [text]).items():
            found.setdefault(name, []).append(value)
    return found


def ranges(values: Iterable[str]) -> dict[str, tuple[float | None, float | None]]:
    """Parse NAME=LOW:HIGH, or a settings file's NAME=[LOW, HIGH].

    >>> ranges(["port=0:", "x=[-1, 1]"])
    {'port': (0.0, None), 'x': (-1.0, 1.0)}
    """
    found = {}
    for name, text in pairs("--range", "port=0:65535", values).items():
        sides = text.strip("[]").split("," if text.startswith("[") else ":")
        try:
            low, high = (float(side) if side.strip() else None for side in sides)
        except ValueError:
            cause = 'give two limits, as in "0:65535" or "0:".'
            raise InputError(cause, place=f"--range {name}={text}") from None
        found[name] = low, high
    return found


def after_settings(ctx: typer.Context, param: typer.CallbackParam, value: Any) -> Any:
    """Put the typed pairs after those of the settings file, so that they add or replace."""
    return [*(ctx.default_map or {}).get(param.name or "", ()), *(value or ())]


def as_flag(option: str, value: str) -> str:
    """Write a keyword of the library as a flag of the command.

    >>> as_flag("periods", "24"), as_flag("compare", "False"), as_flag("max_targets", "None")
    ('--period 24', '--no-compare', '--max-targets all')
    """
    name = FLAG_NAMES.get(option, option).replace("_", "-")
    if value in ("", "True", "False"):
        return f"--no-{name}" if value == "False" else f"--{name}"
    return f"--{name} {'all' if (option, value) == ('max_targets', 'None') else value}"
