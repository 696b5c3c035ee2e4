"""What the families of the hardened estimators share."""

from typing import Any, ClassVar, cast

import numpy as np
import pandas as pd

from ld50.core.arrays import Floats
from ld50.core.contract import Family, Question, Trial
from ld50.core.errors import InputError
from ld50.core.records import Training
from ld50.core.schema import Schema
from ld50.core.threat import GoalName, Threat
from ld50.data.frames import as_table
from ld50.estimators.steps import split


class WrapperFamily(Family):
    """For an estimator that takes the user's whole pipeline."""

    wrapper: ClassVar[type]

    @classmethod
    def handles(cls, detector: Any, training: Training) -> bool:
        steps, last = split(detector)
        if type(last) is cls.wrapper and steps is not None:
            # General routes would not know the defence, and it would look stronger than it is.
            name = cls.wrapper.__name__
            raise InputError(
                f"Steps before {name} are outside its protection. "
                f"Move them inside: {name}(make_pipeline(steps, detector), ...)."
            )
        return type(last) is cls.wrapper

    def check(self, goal: GoalName, cluster: int | None, threat: Threat) -> None:
        if threat.share < 1:
            raise InputError("A share of the traffic applies to streams, and this takes a batch.")
        if cluster is not None:
            raise InputError("This detector has no clusters to choose from.")


def trusted_rows(schema: Schema, trusted: Any) -> Floats:
    """An estimator's trusted rows, encoded as the audit's are."""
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


def has_every_category(part: Training, whole: Training) -> bool:
    """A family's proofs take the categories of its own rows for all that an attacker can send."""
    seen = part.seen_categories
    return all(
        np.isin(codes, seen[column]).all() for column, codes in whole.seen_categories.items()
    )


class _Rephrased:
    def __init__(self, trial: Trial, question: Question) -> None:
        self._trial, self.question = trial, question

    def __getattr__(self, name: str) -> Any:
        return getattr(self._trial, name)


def rephrased(trial: Trial, question: Question) -> Trial:
    """Lets another family plan for `question`, while the hardened detector judges its plans."""
    return cast(Trial, _Rephrased(trial, question))
