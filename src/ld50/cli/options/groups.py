"""Groups of flags that commands share, and the sections in which `--help` lists them.

A parameter of a command is one flag, or a dataclass of flags and other groups, or an options class
of the library: see `library.py`.
"""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import typer
from typer.core import TyperCommand


@dataclasses.dataclass(frozen=True)
class Group:
    """Flags as Typer's parameters, and how to make one object of their values."""

    parameters: list[inspect.Parameter]
    build: Callable[[Mapping[str, Any]], Any]
    """Takes the values by name. A flag that is left out has its default."""


def option(section: str, help: str, *names: str, metavar: str | None = None, **more: Any) -> Any:
    """Declare a flag that `--help` lists under `section`."""
    return typer.Option(
        *names or [...], help=help, metavar=metavar, rich_help_panel=section, **more
    )


def group_of(function: Callable[..., Any]) -> Group:
    """Gather all the flags of a command or a dataclass. Building the group calls it."""
    parts = {name: _part(p) for name, p in inspect.signature(function).parameters.items()}
    return Group(
        [parameter for part in parts.values() for parameter in part.parameters],
        lambda values: function(**{name: part.build(values) for name, part in parts.items()}),
    )


def _part(parameter: inspect.Parameter) -> Group:
    kind = parameter.annotation
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return group_of(kind)
    if inspect.isfunction(make_group := kind.__metadata__[0]):
        return make_group()  # type: ignore[no-any-return]
    return Group(
        [parameter.replace(kind=parameter.KEYWORD_ONLY)],
        lambda values: values.get(parameter.name, parameter.default),
    )


def as_callback(group: Group) -> Callable[..., Any]:
    """Make the function that Typer needs, with one parameter for each flag."""

    def callback(**values: Any) -> Any:
        return group.build(values)

    callback.__signature__ = inspect.Signature(group.parameters)  # type: ignore[attr-defined]
    callback.__annotations__ = {p.name: p.annotation for p in group.parameters}
    return callback


class SectionedCommand(TyperCommand):
    """Plain help, with the options under their sections."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            usual = "Arguments" if parameter.param_type_name == "argument" else "Options"
            section = getattr(parameter, "rich_help_panel", None) or usual
            if record := _flag_record(parameter) or parameter.get_help_record(ctx):
                sections.setdefault(section, []).append(record)
        for section, records in sections.items():
            with formatter.section(section):
                formatter.write_dl(records)


def _flag_record(parameter: Any) -> tuple[str, str] | None:
    """List the one of --x and --no-x that changes the default; the other undoes a setting."""
    if not parameter.secondary_opts or parameter.hidden:
        return None
    return (parameter.secondary_opts if parameter.default else parameter.opts)[0], parameter.help
