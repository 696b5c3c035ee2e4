"""The user's own code, named as file.py:name."""

import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ld50.core.errors import InputError, first_line

if TYPE_CHECKING:
    from ld50.core.validity_function import ValidityFunction


def defined_in_file(flag: str, text: str) -> Any:
    """Run the file of "file.py:name", and give what it defines under that name."""
    file, _, name = text.rpartition(":")
    if not file.endswith(".py") or not name.isidentifier():
        raise InputError(
            f'{flag} {text}: name a Python file and its function, as in "my.py:build".'
        )
    if not Path(file).is_file():
        raise InputError(f"{flag} {text}: there is no file {file}.")
    sys.path.insert(0, str(Path(file).resolve().parent))  # as when Python runs the file
    with errors_by_line(file):
        found = runpy.run_path(file, run_name=Path(file).stem).get(name)
    if found is None:
        raise InputError(f'{file} defines no "{name}".')
    return found


@contextmanager
def errors_by_line(file: str) -> Iterator[None]:
    """Turn an error of the user's code into an InputError that names its line in the file."""
    try:
        yield
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == file]
        raise InputError(f"{file}{''.join(lines[-1:])}: {first_line(error)}") from None


def validity_function(text: str) -> "ValidityFunction":
    """Load the function of --valid."""
    from ld50.core.validity_function import ValidityFunction

    if not callable(found := defined_in_file("--valid", text)):
        raise InputError(f"--valid {text} is not a function.")
    return replace(ValidityFunction.of(found), file=Path(text.rpartition(":")[0]))
