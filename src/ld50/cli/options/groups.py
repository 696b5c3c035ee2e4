"""Groups of options that commands share: a dataclass whose fields are Typer parameters."""

import dataclasses
import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

import typer
from typer.core import TyperCommand


def option(section: str, help: str, *names: str, metavar: str | None = None, **more: Any) -> Any:
    """An option that `--help` lists under `section`."""
    return typer.Option(
        *names or [...], help=help, metavar=metavar, rich_help_panel=section, **more
    )


def with_groups(command: Callable[..., Any]) -> Callable[..., Any]:
    """The command as Typer needs it, with each dataclass parameter spread into its fields."""
    declared = inspect.signature(command).parameters
    groups = {
        name: inspect.signature(parameter.annotation).parameters
        for name, parameter in declared.items()
        if isinstance(parameter.annotation, type) and dataclasses.is_dataclass(parameter.annotation)
    }
    spread = [
        field.replace(kind=field.KEYWORD_ONLY)
        for name, parameter in declared.items()
        for field in (groups[name].values() if name in groups else [parameter])
    ]

    @wraps(command)
    def gathered(**values: Any) -> Any:
        built = {
            name: declared[name].annotation(**{field: values.pop(field) for field in fields})
            for name, fields in groups.items()
        }
        return command(**values, **built)

    gathered.__signature__ = inspect.Signature(spread)  # type: ignore[attr-defined]
    gathered.__annotations__ = {field.name: field.annotation for field in spread}
    return gathered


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
    """Of --x and --no-x, the one that changes the default. The other undoes a settings file."""
    if not parameter.secondary_opts or parameter.hidden:
        return None
    return (parameter.secondary_opts if parameter.default else parameter.opts)[0], parameter.help
