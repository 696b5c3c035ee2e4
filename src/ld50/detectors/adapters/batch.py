"""What the adapters of batch detectors share: the fitted pipeline, and what poison moves in it."""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.pipeline import Pipeline

from ld50.core.arrays import Floats, Ints, Mask, thinned
from ld50.core.contract import Detector, Model
from ld50.core.errors import InputError
from ld50.core.isolation import isolated, muted, run_isolated, seed_globally
from ld50.core.problem import Problem
from ld50.core.records import Training
from ld50.core.schema import Schema
from ld50.detectors.pipelines import Traits, traits
from ld50.estimators.conventions import fresh_copy, libraries_of, predicted_margins, uses_torch
from ld50.estimators.steps import SplitPipeline, split


@dataclass(frozen=True, eq=False)
class PipelineModel(Model):
    """A fitted copy of the user's pipeline, asked about all rows at once."""

    pipeline: SplitPipeline
    schema: Schema
    seed: int

    @classmethod
    def fit(cls, estimator: Any, data: Training, seed: int, reseed: bool = False) -> Self:
        """Fit a copy. Seeds that the user left open are set; with `reseed`, all are."""

        def fitted() -> SplitPipeline:
            pipeline = SplitPipeline(*split(fresh_copy(estimator, seed, reseed)))
            if reseed:
                seed_globally(seed)  # a constructor may have set a seed of its own
            return pipeline.fit(data.decoded())

        # Networks print every epoch of every fit.
        with muted() if uses_torch(estimator) else nullcontext():
            return cls(run_isolated(fitted, seed), data.schema, seed)

    @property
    def steps(self) -> Pipeline | None:
        """The preprocessing."""
        return self.pipeline.steps

    @property
    def estimator(self) -> Any:
        """The last step."""
        return self.pipeline.model

    def features(self, rows: Floats) -> Any:
        """Give the rows as the last step gets them."""
        return self.pipeline.features(self.schema.decode(rows))

    def flags(self, rows: Floats) -> Mask:
        with isolated(self.seed):
            return self.pipeline.flags(self.schema.decode(rows))

    def margins(self, rows: Floats) -> Floats | None:
        with isolated(self.seed):
            return predicted_margins(self.estimator, self.features(rows))


class BatchDetector(Detector):
    """A detector from scikit-learn, PyOD or the user that is fitted on all its rows at once."""

    clean_fit: PipelineModel
    """The pipeline as fitted with no poison, for proofs and forecasts to read."""

    def examine(self) -> None:
        last = split(self.estimator)[1]
        if getattr(last, "metric", None) == "precomputed":
            raise InputError(
                'With metric="precomputed" the rows are distances, and poison cannot be added to '
                "them. Give the records themselves, and the metric by name or as a function."
            )
        self.libraries = libraries_of(last)

    @cached_property
    def traits(self) -> Traits:
        """What a refit on poisoned data does to the preprocessing."""
        return traits(self.clean_fit.steps, self.data.schema)

    def scaling_is_fixed(self, problem: Problem) -> bool:
        """Say whether no valid poison changes how the clean rows and the target are transformed."""
        also_fitted = problem.target if self.mode == "transductive" else self.data.rows[0]
        return self.traits.stays_fixed(self.data, problem.valid, also_fitted)


def moved_outward(data: Training, most: int) -> Floats:
    """Move some rows ever farther from the middle, so that a few lie near any threshold."""
    rows = thinned(data.rows, most)
    moved = data.filling + (rows - data.filling) * np.geomspace(1.1, 9.7, len(rows))[:, None]
    low, high = data.schema.limits
    moved = np.clip(moved, np.where(data.low >= 0, data.low, low), high)
    moved = np.where(data.schema.whole, moved.round(), moved)
    return np.where(data.schema.categorical, rows, data.schema.rounded(moved))


def some_repeated(rows: int, rng: np.random.Generator) -> Ints:
    """Give the places of so many rows, and again those of a few, which stand for new ones."""
    return np.append(np.arange(rows), rng.integers(rows, size=rng.integers(1, 3 + rows // 500)))
