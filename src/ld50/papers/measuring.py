"""What the experiments of both papers share: finding the data, running cases, and averaging."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ld50.core.errors import InputError
from ld50.core.progress import Progress

Case = TypeVar("Case", bound=tuple[Any, ...])


def find_files(folder: Path | None, pattern: str) -> list[Path]:
    """List the files that fit the pattern, at any depth, in the order of their names."""
    found = filter(Path.is_file, folder.rglob(pattern) if folder else ())
    return sorted(found, key=lambda path: (path.name, path))


def find_file(folder: Path, what: str, *patterns: str) -> Path:
    """Find a public data set by the names that it is published with, the preferred one first."""
    for pattern in patterns:
        if found := find_files(folder, pattern):
            return found[0]
    raise InputError(f"{folder} holds no file called {patterns[0]}, which is {what}.")


def with_progress(progress: Progress, stage: str, cases: Sequence[Case]) -> Iterator[Case]:
    """Yield each case, after reporting `stage` formatted with its fields."""
    for done, case in enumerate(cases):
        progress(stage.format(*case), done, len(cases))
        yield case


def bounds_of(bracket: Any, prefix: str = "") -> dict[str, float]:
    """Give both ends of a dose as table columns. With no attack found, the upper one is NaN."""
    at_most = np.nan if bracket.at_most is None else bracket.at_most
    return {f"{prefix}at_least": bracket.at_least, f"{prefix}at_most": at_most}


def mean_of_all(values: Any) -> float:
    """Give the mean, or NaN if any value is, so that a target with no attack never drops out."""
    return float(values.to_numpy(np.float64).mean())


def mean_and_spread(groups: Any) -> Any:
    """Give each group's `mean_of_all`, and its standard deviations in columns that end in _sd."""
    return groups.agg(mean_of_all).join(groups.std().add_suffix("_sd"))
