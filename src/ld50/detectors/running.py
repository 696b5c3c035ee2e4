"""Running detectors that take records as dicts: in-house ones, and variants of the centroid."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from ld50.core.arrays import Floats, Mask, dense
from ld50.core.errors import InputError
from ld50.core.recent import Recent
from ld50.core.records import Training
from ld50.detectors.asking import InBatch, OnCopy, copier
from ld50.detectors.inductive import Fitted
from ld50.estimators.conventions import fresh_copy, predicted_flags, predicted_margins, seeds_of

Record = dict[Any, Any]
Reader = Callable[[Floats], list[Record]]


class Running:
    """In-house code with `learn_one` and `flags_one`."""

    def __init__(self, model: Any, read: Reader) -> None:
        self.model, self.read = model, read

    @staticmethod
    def copy_of(model: Any, seed: int, reseed: bool) -> Any:
        return fresh_copy(model, seed, reseed)

    def seeds(self) -> list[Any]:
        return seeds_of(self.model)

    def load(self, rows: Floats, ask: bool = False) -> None:
        """Learn trusted rows, which pass no gate. With `ask`, each is asked about first."""
        for record in self.read(rows):
            if ask:
                with suppress(Exception):  # a detector that has learned little may not answer
                    self.model.flags_one(record)
            getattr(self.model, "load_one", self.model.learn_one)(record)

    def learn(self, row: Floats) -> None:
        self.model.learn_one(self.read(row[None])[0])

    def flags(self, rows: Floats) -> Mask:
        flags = np.array([self.model.flags_one(record) for record in self.read(rows)])
        if flags.dtype != bool:
            raise InputError(f"{type(self.model).__name__}.flags_one must give True or False.")
        return flags

    def margins(self, rows: Floats) -> Floats | None:
        return None

    def matrix(self, rows: Floats) -> Floats:
        return np.array([list(record.values()) for record in self.read(rows)], float)

    def why_blind(self, training: Training) -> str:
        """A known cause of missing targets with no poison."""
        return ""

    @property
    def learns_scaling(self) -> bool:
        return False


class RunningCentroid(Running):
    """A subclass of `OnlineCentroid`, for whose update step the centroid's proofs may not hold."""

    def load(self, rows: Floats, ask: bool = False) -> None:
        self.model.fit(self.matrix(rows))

    def learn(self, row: Floats) -> None:
        self.model.partial_fit(self.matrix(row[None]))

    def flags(self, rows: Floats) -> Mask:
        return predicted_flags(self.model, self.matrix(rows))

    def margins(self, rows: Floats) -> Floats | None:
        return predicted_margins(self.model, self.matrix(rows))


class AskedFirst:
    """Runs a detector that asking changes, as its users do: each record is judged, then learned.

    Any other question goes to a copy.
    """

    def __init__(self, running: Running) -> None:
        self._running = running

    def learn(self, row: Floats) -> None:
        self._running.flags(row[None])
        self._running.learn(row)

    def flags(self, rows: Floats) -> Mask:
        return InBatch(self._on_copies()).flags(rows)

    def margins(self, rows: Floats) -> Floats | None:
        return InBatch(self._on_copies()).margins(rows)

    def _on_copies(self) -> OnCopy:
        fresh, running = copier(self._running.model), self._running
        return OnCopy(lambda: type(running)(fresh(), running.read))


def reader_for(steps: Any, training: Training, seed: int) -> Reader:
    """Rows as dicts. scikit-learn steps cannot learn along a stream, so they are fitted here."""
    if steps is None:
        return training.schema.to_dicts
    steps = fresh_copy(steps, seed, reseed=False)
    steps.fit_transform(training.schema.decode(training.rows))
    return _Transformed(Fitted(steps, None, training.schema, seed))


class _Transformed:
    """A call of scikit-learn costs far more than a stream's step, and single rows come again."""

    def __init__(self, fitted: Fitted) -> None:
        self._fitted, self._singles = fitted, Recent[Floats](2048)

    def __call__(self, rows: Floats) -> list[Record]:
        def features() -> Floats:
            return dense(self._fitted.features(rows))

        matrix = self._singles.get(rows.tobytes(), features) if len(rows) == 1 else features()
        return [dict(enumerate(row)) for row in matrix.tolist()]
