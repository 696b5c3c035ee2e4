"""Detectors that are fitted on the data and the poison, and then asked about the target."""

import copy
import warnings
from abc import abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from ld50.core.arrays import Floats, Mask, thinned
from ld50.core.contract import Question
from ld50.core.isolation import isolated
from ld50.core.recent import Recent
from ld50.core.records import Records, Training
from ld50.core.schema import Schema
from ld50.detectors.asking import (
    BATCH_ROWS,
    PROBED_ROWS,
    InBatch,
    OnCopy,
    Trained,
    changes_when_asked,
    check_same_answers,
    check_scores,
    depends_on_batch,
    why_not_alone,
)
from ld50.detectors.refits import OTHER_SEEDS, RefitSubject, on_clean_data, poison_key
from ld50.estimators.conventions import (
    fresh_copy,
    predicted_flags,
    predicted_margins,
    seed_attributes,
    seeds_of,
)
from ld50.estimators.steps import split, transformed
from ld50.routes.forecast import Forecast, forecast_for

# A fitted model may hold several copies of the data, so this many cells stay within about 300 MB.
CACHED_CELLS = 5_000_000
ON_COPIES = " Asking changes the detector, so each question goes to a fresh copy of it."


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
    asking_note = ""
    """Why the detector is not simply asked about a row alone, if it is not."""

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
    why_in_batch = ""
    """What goes wrong when it is asked about a row alone. If nothing does, it is asked so."""

    def __init__(self, detector: Any, training: Training, seed: int) -> None:
        super().__init__(detector, training, seed)
        self._poisoned = Recent[Fitted](min(128, 1 + CACHED_CELLS // training.rows.size))
        self._unpoisoned = Recent[Fitted](OTHER_SEEDS + 1)
        self._probe = thinned(training.rows, PROBED_ROWS)
        with on_clean_data(detector):
            self.asking_changes_it = changes_when_asked(self.fitted(self.nothing), training)
            if self.asking_changes_it:
                self._unpoisoned = Recent[Fitted](OTHER_SEEDS + 1)
            self.clean = self.fitted(self.nothing)
            clean = self._unchanging(self.clean)
            self._false_alarms, margins = clean.flags(training.rows), clean.margins(self._probe)
            check_scores(margins, type(self.clean.model).__name__)
            check_same_answers(clean.flags, training, type(self.clean.model).__name__)
            self.is_random = self._varies_with_seed(margins)
            self.flags_cheaply = not depends_on_batch(clean, training, self._false_alarms)
            if not self.flags_cheaply:
                self.why_in_batch = why_not_alone(clean, training, self._false_alarms)
        self._batch = thinned(training.rows, BATCH_ROWS)
        seeds = seeds_of(detector)
        self.is_seeded = not self.is_random or (bool(seeds) and None not in seeds)
        self.differs_from_fitted = self._differs_from_fitted()
        method = "flags" if hasattr(self.clean.model, "flags") else "predict"
        alone = f" It needs a batch: asked about one row alone, {self.why_in_batch}."
        self.asking_note = alone * bool(self.why_in_batch) + ON_COPIES * self.asking_changes_it
        where = f"in a batch of {len(self._batch):,} clean rows" if self.why_in_batch else "alone"
        self.question_asked = (
            f"The detector is fitted on the data and the poison, and then its {method} is asked "
            f"about the target {where}. False alarms are its answers on the training rows."
        ) + self.asking_note

    def fitted(self, poison: Records, variant: int = 0) -> Fitted:
        """A fit does not depend on the target, so targets that try the same poison share it."""

        def fit() -> Fitted:
            rows, seed = np.vstack([self.training.rows, poison.expanded()]), self.seed_of(variant)
            return Fitted.on(self.detector, self.training.schema, rows, seed, variant > 0)

        cache = self._poisoned if len(poison) else self._unpoisoned
        return cache.get((variant, poison_key(poison)), fit)

    def hides_on(self, variant: int, question: Question, poison: Records) -> bool:
        return not self._asked(poison, variant).flags(question.target[None])[0]

    def margin(self, question: Question, poison: Records) -> float | None:
        margins = self._asked(poison).margins(question.target[None])
        return None if margins is None else float(margins[0])

    def margins(self, rows: Floats) -> Floats | None:
        return self._unchanging(self.clean).margins(rows)

    def flags_after(self, poison: Records, rows: Floats, variant: int = 0) -> Mask:
        return self._asked(poison, variant).flags(rows)

    def false_alarms(self, question: Question | None = None, poison: Records | None = None) -> Mask:
        if not poison:
            return self._false_alarms
        return self._unchanging(self.fitted(poison)).flags(self.training.rows)

    def why_unflagged(self, question: Question) -> str:
        cause, target = super().why_unflagged(question), question.target[None]
        if cause or self.why_in_batch:
            return cause
        flagged = InBatch(self._unchanging(self.clean), self._batch).flags(target)[0]
        return "It is missed when asked about alone, but flagged in a batch." if flagged else ""

    def _unchanging(self, fitted: Fitted) -> Trained:
        return OnCopy(partial(copy.deepcopy, fitted)) if self.asking_changes_it else fitted

    def _asked(self, poison: Records, variant: int = 0) -> Trained:
        """The fit, asked so that no row's verdict depends on the other rows or on earlier ones."""
        model = self._unchanging(self.fitted(poison, variant))
        if self.flags_cheaply and not self.asking_changes_it:
            return model
        return InBatch(model, self._batch if self.why_in_batch else None)

    def _varies_with_seed(self, own: Floats | None) -> bool:
        """Many detectors take a seed that they do not use, and some use one without taking it."""
        other = self._unchanging(self.fitted(self.nothing, variant=1))
        others = other.margins(self._probe)
        if own is not None and others is not None:
            return not np.allclose(own, others, equal_nan=True)
        has_seed = any(seed_attributes(self.detector))
        return has_seed or not np.array_equal(other.flags(self.training.rows), self._false_alarms)

    def _differs_from_fitted(self) -> bool:
        with suppress(Exception):  # asking an unfitted detector raises, in any library's own way
            steps, model = split(copy.deepcopy(self.detector))
            own = Fitted(steps, model, self.training.schema, self.seed).flags(self.training.rows)
            return not np.array_equal(own, self._false_alarms)
        return False
