"""Preprocessing on a series, where a step may look at earlier rows or drop the first few."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import FunctionTransformer

from ld50.core.arrays import Ints, Mask, dense
from ld50.core.isolation import isolated
from ld50.core.series import History
from ld50.data.from_memory import count_of
from ld50.data.series.features import SeriesFeatures
from ld50.detectors.pipelines import leaves
from ld50.estimators.steps import split

_PROBED_ROWS = 1000


def steps_of(estimator: Any) -> list[Any]:
    """List the steps before a detector's last."""
    steps = split(estimator)[0]
    return [] if steps is None else [step for _, step in steps.steps]


def feature_steps(history: History) -> list[Any]:
    """List the step that makes the features which the audit was asked for, if any."""
    options = history.features
    return [SeriesFeatures(options.periods, options.differences, options.window)] if options else []


def beside_values(features: Any, history: History) -> Any:
    """Leave out of those features the one with which each metric begins, its value."""
    width = features.shape[1]
    return features.iloc[:, np.arange(width) % (width // len(history.names)) > 0]


def rows_at(table: Any, places: Ints) -> Any:
    """Take rows out of a frame or a matrix."""
    return table.iloc[places] if hasattr(table, "iloc") else table[places]


@dataclass(frozen=True, eq=False)
class SeriesSteps:
    """Fitted steps. Each is given the whole series, and its output is aligned at the end."""

    steps: list[Any]

    @classmethod
    def fit(cls, steps: Sequence[Any], table: Any, learned: Mask) -> tuple[Self, Any]:
        """Fit the steps on the `learned` rows. Also give the features of all rows that have any."""
        for step in steps:
            step.fit(rows_at(table, np.flatnonzero(learned[-count_of(table) :])), None)
            table = _complete(step.transform(table))
        return cls(list(steps)), table

    def features(self, table: Any) -> Any:
        """Give the features of the last rows: all but those that lack a history."""
        for step in self.steps:
            table = _complete(step.transform(table))
        return table


def _complete(table: Any) -> Any:
    """Leave out the first rows while they have a gap, as differences and windows give them."""
    values = np.asarray(table) if not hasattr(table, "toarray") else np.zeros(0)
    if values.dtype.kind != "f" or not np.isnan(values[:1]).any():
        return table
    first = int(np.isnan(values.reshape(len(values), -1)).any(axis=1).argmin())
    return rows_at(table, np.arange(first, len(values)))


def steps_with_history(steps: Sequence[Any], table: Any) -> int:
    """Count the steps up to the last one whose output for a row depends on the rows' order."""
    unknown = [place for place, step in enumerate(steps) if any(map(_is_unknown, leaves(step)))]
    count = 0
    with suppress(Exception), isolated(0):  # a step that fails is reported by the audit's own fit
        table = rows_at(table, np.arange(count_of(table))[-_PROBED_ROWS:])
        for place, step in enumerate(steps[: max(unknown, default=-1) + 1]):
            if isinstance(step, SeriesFeatures):
                return unknown[-1] + 1
            fitted = clone(step, safe=False)
            fitted.fit(table, None)
            count = place + 1 if place in unknown and _depends_on_order(fitted, table) else count
            table = _complete(fitted.transform(table))
    return count


def _is_unknown(step: Any) -> bool:
    """Say whether a step runs code of which ld50 cannot know that it treats each row alone."""
    if isinstance(step, FrozenEstimator):
        return any(map(_is_unknown, leaves(step.estimator)))
    if isinstance(step, FunctionTransformer):
        return not (step.func is None or isinstance(step.func, np.ufunc))
    return not type(step).__module__.startswith("sklearn.")


def _depends_on_order(fitted: Any, table: Any) -> bool:
    """Say whether shuffling the rows changes their features in a way that repeating does not."""
    order = np.random.default_rng(0).permutation(count_of(table))
    shuffled = rows_at(table, order)
    shuffled = shuffled.set_axis(table.index) if hasattr(table, "iloc") else shuffled
    own, again, other = (dense(fitted.transform(rows), float) for rows in (table, table, shuffled))
    if len(own) < len(order):
        return True  # it drops the rows that lack a history
    scale = 1e-4 * np.nanstd(own, axis=0) + 1e-12
    same = np.array_equal(own, again, equal_nan=True)
    return same and not np.allclose(own[order], other, 1e-4, scale, equal_nan=True)
