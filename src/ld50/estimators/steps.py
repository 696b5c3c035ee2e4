"""Running a pipeline step by step, whichever library its last step comes from."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from ld50.core.arrays import Floats, Ints, Mask
from ld50.estimators.conventions import (
    comes_from,
    deciding_step,
    fitted_labels,
    predicted_flags,
    predicted_margins,
)


@dataclass(frozen=True, eq=False)
class SplitPipeline:
    """A detector's preprocessing and last step, apart: a `Pipeline` forwards only some methods."""

    steps: Pipeline | None
    model: Any

    @classmethod
    def of(cls, detector: Any) -> Self:
        """Split an unfitted copy of the detector."""
        return cls(*split(clone(detector, safe=False)))

    def fit(self, table: Any) -> Self:
        """Fit the preprocessing and the last step, unless that is frozen."""
        features = self.prepared(table)
        if not isinstance(self.model, FrozenEstimator):
            self.model.fit(features)
        return self

    def fit_labels(self, table: Any) -> Ints:
        """Fit, and give each row a label that is negative if it is flagged."""
        return fitted_labels(self.model, self.prepared(table))

    def features(self, table: Any) -> Any:
        """Apply the fitted preprocessing."""
        return transformed(self.steps, table)

    def flags(self, table: Any) -> Mask:
        """Say which new rows are flagged."""
        return predicted_flags(self.model, self.features(table))

    def decisions(self, table: Any) -> Floats:
        """Give each row's distance from the threshold, negative if flagged. With no score, ±1."""
        features = self.features(table)
        margins = predicted_margins(self.model, features)
        if margins is None:
            return np.where(predicted_flags(self.model, features), -1.0, 1.0)
        return -margins

    def scores(self, table: Any) -> Floats:
        """Score new rows so that higher is more normal, whatever the library."""
        if comes_from("pyod", deciding_step(self.model)):
            return -np.asarray(self.model.decision_function(self.features(table)), float)
        return np.asarray(self.model.score_samples(self.features(table)), float)

    def prepared(self, table: Any) -> Any:
        """Fit the preprocessing, and give the features."""
        return table if self.steps is None else self.steps.fit_transform(table)


def split(detector: Any) -> tuple[Pipeline | None, Any]:
    """Give a detector's preprocessing, or None if it has none, and its last step."""
    *steps, last = flat_steps(detector)
    steps = [step for step in steps if not passes_through(step)]
    return Pipeline([(f"step{i}", step) for i, step in enumerate(steps)]) if steps else None, last


def transformed(steps: Pipeline | None, table: Any) -> Any:
    """Apply fitted steps one by one, since a `Pipeline` refuses unless its last looks fitted."""
    for _, step in steps.steps if steps else ():
        table = step.transform(table)
    return table


def flat_steps(detector: Any) -> Iterator[Any]:
    """Yield the steps of a pipeline and of those nested in it, or else the detector itself."""
    if type(detector) is Pipeline and detector.steps:
        for _, step in detector.steps:
            yield from flat_steps(step)
    else:
        yield detector


def passes_through(step: Any) -> bool:
    """Say whether a pipeline's step is None or "passthrough"."""
    return step is None or isinstance(step, str)
