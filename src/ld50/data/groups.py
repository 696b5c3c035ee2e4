"""The group of each candidate, from a column or a sequence."""

from collections.abc import Mapping, Set
from typing import Any

import numpy as np
import pandas as pd

from ld50.core.errors import InputError
from ld50.core.schema import Cell, Container
from ld50.data.labels import plain

_GIVE = "Give {groups} as a column's name, or as one value for each row."


def is_column(groups: Any) -> bool:
    """Tell whether `groups` names a column, and is no sequence."""
    return isinstance(groups, str | int | np.integer) and not isinstance(groups, bool)


def split_off_groups(table: Any, groups: Any, label: Any, container: Container) -> tuple[Any, Any]:
    """Return a table without its column of groups, and that column if it has one.

    The label stays, since it is split off by itself.
    """
    named = isinstance(table, pd.DataFrame) and container != "array"
    if not (named and is_column(groups) and groups != label and groups in table.columns):
        return table, None
    return table.drop(columns=groups), table[groups]


def group_names(groups: Any, column: Any, count: int, table: str) -> np.ndarray[Any, Any]:
    """Give the group of each of a table's `count` rows, or None for a row that has none.

    `column` holds the cells of the column that `groups` names, if the table has it.
    """
    if is_column(groups) and column is None:
        cause = f"There is no column {groups!r} in the {table} to take the groups from."
        raise InputError(cause, mend=_GIVE)
    given = groups if column is None else column
    if isinstance(given, Mapping | Set | bytes) or not hasattr(given, "__len__"):
        raise InputError(f"The groups cannot be a {type(given).__name__}.", mend=_GIVE)
    cells = np.array(list(given) if np.ndim(given) == 1 else given, dtype=object)
    if cells.shape != (count,):
        shape = " × ".join(f"{side:,}" for side in cells.shape)
        cause = f"There are {count:,} rows in the {table}, but {shape} values for their groups."
        raise InputError(cause, mend=_GIVE)
    codes, names = pd.factorize(cells)
    return np.asarray(np.array([*map(_name, names), None], dtype=object)[codes])


def stated(groups: Any) -> Cell | tuple[Cell | None, ...] | None:
    """Give `groups` as a report stores it."""
    if groups is None or is_column(groups):
        return None if groups is None else plain(groups)
    return tuple(group_names(groups, None, len(groups), ""))


def _name(cell: Any) -> Cell | None:
    """Name a group by its cell, whatever its spacing. Blanks turn whole numbers into floats."""
    name = plain(cell)
    if isinstance(name, float):
        return int(name) if name.is_integer() else name if np.isfinite(name) else str(name)
    return " ".join(name.split()) or None if isinstance(name, str) else name
