"""Models that take records as dicts, one at a time: in-house ones, and variants of the centroid."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ld50.core.arrays import Floats, Mask, dense
from ld50.core.contract import StreamModel
from ld50.core.errors import InputError
from ld50.core.isolation import isolated
from ld50.core.recent import Recent
from ld50.core.records import Target, Training
from ld50.core.schema import Schema
from ld50.detectors.adapters.probing import InBatch, OnCopy, copier
from ld50.estimators.conventions import fresh_copy, predicted_flags, predicted_margins, seeds_of
from ld50.estimators.steps import transformed

Record = dict[Any, Any]
Reader = Callable[[Floats], list[Record]]
"""Turns rows into the dicts that the last step takes."""


class OnlineModel(StreamModel):
    """In-house code with `learn_one` and `flags_one`."""

    def __init__(self, estimator: Any, read: Reader) -> None:
        self.estimator, self.read = estimator, read
        self._copier: Callable[[], Any] | None = None

    def unfitted(self, read: Reader, seed: int, reseed: bool) -> Self:
        """Give a copy that has learned nothing. Open seeds are set; with `reseed`, all are."""
        return type(self)(fresh_copy(self.estimator, seed, reseed), read)

    def learns_scaling(self) -> bool:
        """Say whether a scaler within the estimator learns along the stream."""
        return False

    def seeds(self) -> list[Any]:
        """Give every seed within the estimator. None stands for one that was left open."""
        return seeds_of(self.estimator)

    def load(self, rows: Floats, ask: bool) -> None:
        """Learn trusted rows, which pass no gate. With `ask`, each is asked about first."""
        for record in self.read(rows):
            if ask:
                with suppress(Exception):  # a detector that has learned little may not answer
                    self.estimator.flags_one(record)
            getattr(self.estimator, "load_one", self.estimator.learn_one)(record)

    def learn(self, row: Floats) -> None:
        """Pass one record to the estimator's own way of learning."""
        self.estimator.learn_one(self.read(row[None])[0])

    def update(self, row: Floats) -> None:
        self._copier = None
        self.learn(row)

    def copy(self) -> Self:
        self._copier = self._copier or copier(self.estimator)
        return type(self)(self._copier(), self.read)

    def flags(self, rows: Floats) -> Mask:
        flags = np.array([self.estimator.flags_one(record) for record in self.read(rows)])
        if flags.dtype != bool:
            raise InputError(f"{type(self.estimator).__name__}.flags_one must give True or False.")
        return flags

    def features(self, rows: Floats) -> Floats:
        """Give the rows as the last step gets them, in a matrix."""
        return np.array([list(record.values()) for record in self.read(rows)], float)


class CentroidVariant(OnlineModel):
    """A subclass of `OnlineCentroid`, for whose update step the centroid's proofs may not hold."""

    def load(self, rows: Floats, ask: bool) -> None:
        self.estimator.fit(self.features(rows))

    def learn(self, row: Floats) -> None:
        self.estimator.partial_fit(self.features(row[None]))

    def flags(self, rows: Floats) -> Mask:
        return predicted_flags(self.estimator, self.features(rows))

    def margins(self, rows: Floats) -> Floats | None:
        return predicted_margins(self.estimator, self.features(rows))


@dataclass(frozen=True, eq=False)
class AskedFirst(StreamModel):
    """Runs a model that asking changes, as its users do: each record is judged, then learned.

    Any other question goes to a copy.
    """

    model: OnlineModel

    def update(self, row: Floats) -> None:
        self.model.flags(row[None])
        self.model.update(row)

    def copy(self) -> Self:
        return type(self)(self.model.copy())

    def flags(self, rows: Floats) -> Mask:
        return InBatch(OnCopy(self.model.copy)).flags(rows)

    def margins(self, rows: Floats) -> Floats | None:
        return InBatch(OnCopy(self.model.copy)).margins(rows)

    def why_missed(self, data: Training, target: Target) -> str:
        return self.model.why_missed(data, target)


def reader_for(steps: Any, data: Training, seed: int) -> Reader:
    """Make a reader. scikit-learn steps cannot learn along a stream, so they are fitted here."""
    if steps is None:
        return data.schema.to_dicts
    with isolated(seed):
        steps = fresh_copy(steps, seed, reseed=False)
        steps.fit_transform(data.decoded())
    return _Transformed(steps, data.schema)


class _Transformed:
    """A reader behind fitted steps. A call of those is slow, so single rows are remembered."""

    def __init__(self, steps: Any, schema: Schema) -> None:
        self._steps, self._schema, self._singles = steps, schema, Recent[Floats](2048)

    def __call__(self, rows: Floats) -> list[Record]:
        def features() -> Floats:
            return dense(transformed(self._steps, self._schema.decode(rows)))

        matrix = self._singles.get(rows.tobytes(), features) if len(rows) == 1 else features()
        return [dict(enumerate(row)) for row in matrix.tolist()]
