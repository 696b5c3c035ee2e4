"""What the adapters of the hardened estimators share."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd

from ld50.core.arrays import Floats
from ld50.core.contract import Detector
from ld50.core.errors import InputError
from ld50.core.records import Training
from ld50.core.schema import Schema
from ld50.data.from_memory import as_table
from ld50.estimators.steps import split


class Defence(Detector):
    """An adapter for an estimator that wraps the user's whole pipeline."""

    wrapper: ClassVar[type]

    @classmethod
    def handles(cls, estimator: Any, data: Training) -> bool:
        steps, last = split(estimator)
        if type(last) is cls.wrapper and steps is not None:
            # General routes would not know the defence, and it would look stronger than it is.
            name = cls.wrapper.__name__
            raise InputError(
                f"Steps before {name} are outside its protection. "
                f"Move them inside: {name}(make_pipeline(steps, detector), ...)."
            )
        return type(last) is cls.wrapper

    def adapt_inner(self, estimator: Any, data: Training, seed: int) -> Detector:
        """Give the adapter of the batch detector inside the defence."""
        inner = self.plugins.adapt(estimator, data, seed)
        if inner.mode == "stream":
            raise InputError(
                f"{self.wrapper.__name__} takes a batch detector. For a stream, state its ranges "
                "in a Threat, or use a LeashedCentroid."
            )
        return inner


def has_every_category(part: Training, whole: Training) -> bool:
    """Say whether some of the rows hold all the categories of the whole.

    A proof takes the categories of its own rows for all that an attacker can send.
    """
    seen = part.seen_categories
    return all(
        np.isin(codes, seen[column]).all() for column, codes in whole.seen_categories.items()
    )


def trusted_rows(schema: Schema, trusted: Any) -> Floats:
    """Encode an estimator's trusted rows as the audit's rows are."""
    table = pd.DataFrame(as_table(trusted, "trusted rows")[0])
    rows = np.empty(table.shape)
    for place, column in enumerate(schema.columns):
        cells = table.iloc[:, place]
        if column.kind == "category":
            rows[:, place] = column.codes(cells)
            fits = bool((rows[:, place] >= 0).all())
        else:
            rows[:, place] = cells.to_numpy(np.float64, na_value=np.nan)
            fits = np.array_equal(column.decode(rows[:, place]), rows[:, place], column.gaps)
        if not fits:
            raise InputError(
                f'The trusted rows hold values that the data\'s column "{column.name}" cannot. '
                "Give both the same types and categories, or add the trusted rows to the data."
            )
    return rows
