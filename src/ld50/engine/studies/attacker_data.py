"""The rows that an attacker with limited knowledge plans on."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ld50.core.errors import InputError
from ld50.core.records import Training
from ld50.core.schema import Cell
from ld50.data.encoding import TableNames
from ld50.data.split import prepare

_NAME = "attacker's data"


def attacker_rows(
    table: Any, training: Training, label: int | str | None, normal: Sequence[Cell]
) -> Training | None:
    """Encode the attacker's table like the training data, leaving out rows that are not normal."""
    if table is None:
        return None
    schema = training.schema
    names = getattr(table, "columns", None)
    labelled = np.shape(table)[-1:] != (len(schema.columns),) if names is None else label in names
    if label is not None and labelled:
        own = prepare(table, None, label, normal, TableNames(_NAME, "targets")).training
        table = own.schema.decode(own.rows)
    # Reading it as targets of the training data matches its columns and codes its categories.
    read = prepare(schema.decode(training.rows), table, called=TableNames("data", _NAME))
    rows, usable = read.candidates.rows.copy(), np.ones(len(read.candidates.rows), bool)
    for place in np.flatnonzero(schema.categorical):
        cells = read.training.schema.columns[place].decode(rows[:, place])
        rows[:, place] = schema.columns[place].codes(cells)
        usable &= rows[:, place] >= 0  # the real detector has no column for a new category
    usable &= ~np.isnan(rows[:, ~schema.gaps]).any(axis=1)
    if not usable.any():
        raise InputError(
            "Every row of the attacker's data has a category or a gap that the data lacks."
        )
    return Training(schema, rows[usable])
