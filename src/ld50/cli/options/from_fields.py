"""Making a flag of each field of one of the library's options classes.

The field gives the flag its name, type, default, limits and help.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import UnionType
from typing import TYPE_CHECKING, Annotated, Any, Literal, Union, get_args, get_origin

from ld50.cli.options.groups import Group, option
from ld50.cli.options.parsing import after_settings, as_flag
from ld50.core.errors import InputError

if TYPE_CHECKING:
    from pydantic.fields import FieldInfo

    from ld50.core.base_models import Settings

_METAVARS = {int: "N", float: "SHARE", Path: "FILE"}


@dataclass(frozen=True)
class Flag:
    """What a flag needs beyond its field. Most need nothing."""

    metavar: str = ""
    parse: Callable[[Any], Any] | None = None
    """Turns the text, or a repeated flag's list of texts, into the field's value."""
    section: str = ""
    note: str = ""
    """Follows the help, in place of the default."""
    name: str = ""
    """For a name that holds in one command only. Other names go in `FLAG_NAMES`."""
    merges: bool = False
    """Whether what is typed adds to the values of the settings file."""


def flags_of(
    options: "type[Settings]",
    section: str,
    constants: Mapping[str, Any] | None = None,
    /,
    **flags: Flag,
) -> Group:
    """Make the group that builds `options`, with a flag for each field but the `constants`."""
    fields = {n: f for n, f in options.model_fields.items() if n not in (constants or {})}
    flags = dict.fromkeys(fields, Flag()) | flags
    parameters = {name: _parameter(name, fields[name], flags[name], section) for name in flags}

    def spelling(name: str, value: str) -> str:
        return as_flag(flags.get(name, Flag()).name or name, value)

    def build(values: Mapping[str, Any]) -> "Settings":
        given = dict(constants or {})
        for name, parameter in parameters.items():
            if (value := values.get(parameter.name)) not in (None, [], parameter.default):
                given[name] = parse(value) if (parse := flags[name].parse) else value
        try:
            return options(**given)
        except InputError as error:
            raise InputError(error.worded(spelling)) from None

    return Group(list(parameters.values()), build)


def _parameter(name: str, field: "FieldInfo", flag: Flag, section: str) -> inspect.Parameter:
    """Declare one flag. All but switches default to None, which leaves the field unset."""
    kind, long = _typed_as(field.annotation, flag), as_flag(flag.name or name, "")
    has_default = kind is not bool and isinstance(field.default, int | float | str)
    note = flag.note or f"[default: {field.default}]" * has_default
    declared = option(
        flag.section or section,
        f"{' '.join((field.description or '').split())}  {note}".strip(),
        f"{long}/--no-{long[2:]}" if kind is bool else long,
        metavar=flag.metavar or _METAVARS.get(kind, "TEXT"),
        callback=after_settings if flag.merges else None,
    )
    return inspect.Parameter(
        long[2:].replace("-", "_"),
        inspect.Parameter.KEYWORD_ONLY,
        default=field.default if kind is bool else None,
        annotation=Annotated[kind, declared],
    )


def _typed_as(annotation: Any, flag: Flag) -> Any:
    """Give the type that Typer reads. A collection is a flag that may be repeated."""
    if get_origin(annotation) in (Union, UnionType):
        annotation = get_args(annotation)[0]
    if get_origin(annotation) in (tuple, dict):
        return list[str]
    if flag.metavar == "FILE":
        return Path
    is_known = annotation in (bool, *_METAVARS) or get_origin(annotation) is Literal
    return annotation if is_known and not flag.parse else str
