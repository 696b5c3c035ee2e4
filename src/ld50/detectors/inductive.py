"""Detectors that are fitted on the data and the poison, and then asked about the target alone."""

import copy
import warnings
from abc import abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from ld50.core.arrays import Floats, Mask, thinned
from ld50.core.contract import Question
from ld50.core.recent import Recent
from ld50.core.records import Records, Training
from ld50.core.schema import Schema
from ld50.detectors.conventions import (
    fresh_copy,
    predicted_flags,
    predicted_margins,
    seed_attributes,
    seeds_of,
)
from ld50.detectors.forecast import Forecast, forecast_for
from ld50.detectors.pipelines import split, transformed
from ld50.detectors.refits import OTHER_SEEDS, RefitSubject, isolated, on_clean_data, poison_key

# A fitted model may hold several copies of the data, so this many cells stay within about 300 MB.
CACHED_CELLS = 5_000_000
PROBED_ROWS = 200


@dataclass(frozen=True, eq=False)
class Fitted:
    """A fitted pipeline."""

    steps: Pipeline | None
    model: Any
    schema: Schema
    seed: int

    @classmethod
    def on(cls, detector: Any, schema: Schema, rows: Floats, seed: int, reseed: bool) -> "Fitted":
        with isolated(seed):
            steps, model = split(fresh_copy(detector, seed, reseed))
            table = schema.decode(rows)
            features = table if steps is None else steps.fit_transform(table)
            if not isinstance(model, FrozenEstimator):
                model.fit(features)
        return cls(steps, model, schema, seed)

    def features(self, rows: Floats) -> Any:
        return transformed(self.steps, self.schema.decode(rows))

    def flags(self, rows: Floats) -> Mask:
        with isolated(self.seed):
            return predicted_flags(self.model, self.features(rows))

    def margins(self, rows: Floats) -> Floats | None:
        with isolated(self.seed):
            return predicted_margins(self.model, self.features(rows))


class BatchSubject(RefitSubject):
    """A detector that is fitted on all its rows at once."""

    clean: Fitted
    """With no poison."""

    @abstractmethod
    def flags_after(self, poison: Records, rows: Floats, variant: int = 0) -> Mask: ...

    def flags(self, rows: Floats) -> Mask:
        with on_clean_data(self.detector):
            return self.flags_after(self.nothing, rows)

    def foreseen_failure(self, question: Question, poison: Records) -> float | None:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return None if self.forecast is None else self.forecast.failure(question, poison)

    @cached_property
    def forecast(self) -> Forecast | None:
        return forecast_for(self.detector, self.clean, self.training, self.mode)


class InductiveSubject(BatchSubject):
    mode = "inductive"

    def __init__(self, detector: Any, training: Training, seed: int) -> None:
        super().__init__(detector, training, seed)
        self._poisoned = Recent[Fitted](min(128, 1 + CACHED_CELLS // training.rows.size))
        self._unpoisoned = Recent[Fitted](OTHER_SEEDS + 1)
        self._probe = thinned(training.rows, PROBED_ROWS)
        with on_clean_data(detector):
            self.clean = self.fitted(self.nothing)
            self._false_alarms = self.clean.flags(training.rows)
            self.is_random = self._varies_with_seed()
            self.flags_cheaply = not self._depends_on_other_rows()
        seeds = seeds_of(detector)
        self.is_seeded = not self.is_random or (bool(seeds) and None not in seeds)
        self.differs_from_fitted = self._differs_from_fitted()
        method = "flags" if hasattr(self.clean.model, "flags") else "predict"
        self.question_asked = (
            f"The detector is fitted on the data and the poison, and then its {method} is asked "
            "about the target alone. False alarms are its answers on the training rows."
        )

    def fitted(self, poison: Records, variant: int = 0) -> Fitted:
        """A fit does not depend on the target, so targets that try the same poison share it."""

        def fit() -> Fitted:
            rows, seed = np.vstack([self.training.rows, poison.expanded()]), self.seed_of(variant)
            return Fitted.on(self.detector, self.training.schema, rows, seed, variant > 0)

        cache = self._poisoned if len(poison) else self._unpoisoned
        return cache.get((variant, poison_key(poison)), fit)

    def hides_on(self, variant: int, question: Question, poison: Records) -> bool:
        return not self.fitted(poison, variant).flags(question.target[None])[0]

    def margin(self, question: Question, poison: Records) -> float | None:
        margins = self.fitted(poison).margins(question.target[None])
        return None if margins is None else float(margins[0])

    def margins(self, rows: Floats) -> Floats | None:
        return self.clean.margins(rows)

    def flags_after(self, poison: Records, rows: Floats, variant: int = 0) -> Mask:
        fitted = self.fitted(poison, variant)
        if self.flags_cheaply:
            return fitted.flags(rows)
        return np.array([fitted.flags(row[None])[0] for row in rows], bool)

    def false_alarms(self, question: Question | None = None, poison: Records | None = None) -> Mask:
        return self.fitted(poison).flags(self.training.rows) if poison else self._false_alarms

    def _varies_with_seed(self) -> bool:
        """Many detectors take a seed that they do not use, and some use one without taking it."""
        other = self.fitted(self.nothing, variant=1)
        own, others = self.clean.margins(self._probe), other.margins(self._probe)
        if own is not None and others is not None:
            return not np.allclose(own, others, equal_nan=True)
        has_seed = any(seed_attributes(self.detector))
        return has_seed or not np.array_equal(other.flags(self.training.rows), self._false_alarms)

    def _depends_on_other_rows(self) -> bool:
        """ECOD and COPOD, for example, rank a row among all that they are asked about."""
        together = self.clean.margins(self._probe)
        if together is None:
            flagged = self.training.rows[self._false_alarms][:8]
            return not all(self.clean.flags(row[None])[0] for row in flagged)
        oddest = int(np.argmax(together))
        alone = self.clean.margins(self._probe[[oddest]])
        return alone is not None and not np.isclose(alone[0], together[oddest], 1e-6, 1e-6)

    def _differs_from_fitted(self) -> bool:
        with suppress(Exception):  # asking an unfitted detector raises, in any library's own way
            steps, model = split(copy.deepcopy(self.detector))
            own = Fitted(steps, model, self.training.schema, self.seed).flags(self.training.rows)
            return not np.array_equal(own, self._false_alarms)
        return False
