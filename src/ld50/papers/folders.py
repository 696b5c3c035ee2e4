"""Finding public data sets in the user's folder, under the names that they are published with."""

from pathlib import Path

from ld50.core.errors import InputError


def find_files(folder: Path, pattern: str) -> list[Path]:
    """At any depth, in the order of their names."""
    found = (path for path in folder.rglob(pattern) if path.is_file())
    return sorted(found, key=lambda path: (path.name, path))


def find_file(folder: Path, what: str, *patterns: str) -> Path:
    """The first file that fits the first pattern that any file fits."""
    for pattern in patterns:
        if found := find_files(folder, pattern):
            return found[0]
    raise InputError(f"{folder} holds no file called {patterns[0]}, which is {what}.")
