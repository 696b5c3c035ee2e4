"""Options from a TOML file, so that an audit can live in a repository."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from ld50.cli.options.detector import split_rival
from ld50.cli.options.saved_model import is_saved_model
from ld50.core.errors import InputError
from ld50.core.files import read_limited

_MOST_BYTES = 2**20
# tomllib needs memory that grows with the square of the parts of a key such as a.b.c.
_DEEP_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){32}""")


def _load(ctx: typer.Context, path: Path | None) -> Path | None:
    """Make the file's settings the defaults. A command's own table overrides keys at the top."""
    if path is None or ctx.resilient_parsing:
        return path
    settings = _read(path)
    commands: dict[str, Any] = getattr(ctx.find_root().command, "commands", {})
    takers = {name: _parameters(command) for name, command in commands.items()}
    takers = {name: known for name, known in takers.items() if "config" in known}
    tables = {name: settings.pop(name) for name in takers if isinstance(settings.get(name), dict)}
    _check_keys(settings, {key for known in takers.values() for key in known}, f"{path}")
    for name, table in tables.items():
        _check_keys(table, set(takers[name]), f"{path}, [{name}]")
    known = _parameters(ctx.command)
    chosen = {_key(k): v for k, v in (settings | tables.get(ctx.command.name or "", {})).items()}
    if "train-command" in chosen:  # like a path, a command starts from the file's folder
        chosen.setdefault("command-folder", ".")
    ctx.default_map = {
        known[key].name: _as_typed(key, value, known[key], path)
        for key, value in chosen.items()
        if key in known
    }
    return path


Config = Annotated[
    Path | None,
    typer.Option(
        "--config",
        "-c",
        metavar="FILE",
        help="Read options from a TOML file. Those typed here take precedence.",
        callback=_load,
        is_eager=True,
    ),
]


def _read(path: Path) -> dict[str, Any]:
    import tomllib

    content = read_limited(path, _MOST_BYTES, "a settings file")
    try:
        text = content.decode("utf-8-sig")
        if _DEEP_KEY.search(text):
            raise RecursionError
        return tomllib.loads(text)
    except RecursionError:
        raise InputError(f"{path} is nested too deeply. Settings are options by name.") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error!s:.200}.") from None


def _parameters(command: Any) -> dict[str, Any]:
    """Index a command's parameters by their keys: the long flag, or an argument's name."""
    return {_key(max(parameter.opts, key=len)): parameter for parameter in command.params}


def _key(name: str) -> str:
    return name.lstrip("-").replace("_", "-")


def _check_keys(settings: dict[str, Any], known: set[str], place: str) -> None:
    """Raise an InputError for an unknown key, and suggest a close one."""
    from difflib import get_close_matches

    known = known - {"config"}
    for key in settings:
        if _key(key) not in known:
            close = get_close_matches(key[:80], sorted(known), n=1)
            mend = f'Did you mean "{close[0]}"?' if close else "Keys are the long options."
            raise InputError(f'{place}: there is no setting "{key:.80}". {mend}')


def _as_typed(key: str, value: Any, parameter: Any, path: Path) -> Any:
    """Give the value as if it were typed, with paths starting from the file's folder."""
    if parameter.multiple:
        if isinstance(value, dict):
            return [f"{name}={item}" for name, item in value.items()]
        items = value if isinstance(value, list) else [value]
        return [_placed(key, str(item), parameter, path.parent) for item in items]
    if isinstance(value, dict | list):
        raise InputError(f'{path}: "{key}" takes one value, not a list or a table.')
    return _placed(key, str(value), parameter, path.parent)


def _placed(key: str, text: str, parameter: Any, folder: Path) -> str:
    is_code = key in ("detector", "versus", "valid") and ".py" in text.partition("=")[0]
    is_code |= key in ("detector", "versus") and is_saved_model(split_rival(text)[0])
    is_path = is_code or parameter.metavar in ("FILE", "FOLDER", "DATA", "BATCH")
    return str(folder / text) if is_path and text != "-" else text
