"""A River model whose last step is a filter, which holds the rule for what is flagged."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from ld50.core.arrays import Floats, Mask
from ld50.core.errors import InputError
from ld50.core.records import Target, Training
from ld50.detectors.adapters.online_models import OnlineModel, Reader, Record
from ld50.estimators.conventions import relative, seeds_of
from ld50.estimators.guarded_stream import last_step


class RiverModel(OnlineModel):
    """A River anomaly detector inside a QuantileFilter or a ThresholdFilter."""

    def __init__(self, estimator: Any, read: Reader) -> None:
        super().__init__(estimator, read)
        self._gate = last_step(estimator)
        if not hasattr(self._gate, "classify"):
            raise InputError(
                f"{type(self._gate).__name__} has no rule for what to flag. End the model with "
                "River's QuantileFilter or ThresholdFilter around an anomaly detector."
            )
        self._scores_series = self._gate._supervised

    def unfitted(self, read: Reader, seed: int, reseed: bool) -> Self:
        return type(self)(_seeded_clone(self.estimator, seed, reseed), read)

    def learns_scaling(self) -> bool:
        return any(type(part).__name__.endswith("Scaler") for part in _parts(self.estimator))

    def seeds(self) -> list[Any]:
        return seeds_of(list(_parts(self.estimator)))

    def load(self, rows: Floats, ask: bool) -> None:
        protects, self._gate.protect_anomaly_detector = self._gate.protect_anomaly_detector, False
        for record in self.read(rows):
            if ask:
                self.estimator.score_one(*self._arguments(record))
            self.estimator.learn_one(*self._arguments(record))
        self._gate.protect_anomaly_detector = protects

    def learn(self, row: Floats) -> None:
        self.estimator.learn_one(*self._arguments(self.read(row[None])[0]))

    def flags(self, rows: Floats) -> Mask:
        return np.array([self._gate.classify(score) for score in self._scores(rows)], bool)

    def margins(self, rows: Floats) -> Floats | None:
        threshold = self._threshold
        return relative(np.array(self._scores(rows)) - threshold, threshold) if threshold else None

    def why_missed(self, data: Training, target: Target) -> str:
        forest = next(
            (part for part in _parts(self.estimator) if hasattr(part, "_first_window")), None
        )
        if forest and forest._first_window:
            return (
                f"HalfSpaceTrees scores 0 until it has learned {forest.window_size:,} records, "
                f"and the data has {len(data):,}."
            )
        if hasattr(self._gate, "quantile") and not self._threshold:
            return "The filter's quantile of the scores is 0, and River then flags nothing."
        unscaled = self.estimator is self._gate and forest is self._gate.anomaly_detector
        if unscaled and self._beyond_limits(forest, data):
            return (
                "HalfSpaceTrees takes each feature to lie within its limits, by default 0 to 1, "
                "and the data does not. Scale the data, or set limits."
            )
        return ""

    @property
    def _threshold(self) -> Any:
        quantile = getattr(self._gate, "quantile", None)
        return getattr(self._gate, "threshold", None) if quantile is None else quantile.get()

    def _scores(self, rows: Floats) -> list[float]:
        return [self.estimator.score_one(*self._arguments(record)) for record in self.read(rows)]

    def _arguments(self, record: Record) -> tuple[Any, ...]:
        """Give River's arguments for a record. A scorer of one series also takes its value."""
        if self._scores_series and len(record) != 1:
            raise InputError(
                f"{type(self._gate.anomaly_detector).__name__} scores one series, and the data "
                f"has {len(record)} columns. Give it one."
            )
        return (record, *record.values()) if self._scores_series else (record,)

    def _beyond_limits(self, forest: Any, training: Training) -> bool:
        """Say whether the data lies outside the limits of a HalfSpaceTrees."""
        return any(
            not forest.limits[name][0] <= value <= forest.limits[name][1]
            for record in self.read(np.array([training.low, training.high]))
            for name, value in record.items()
        )


def _seeded_clone(model: Any, seed: int, reseed: bool) -> Any:
    """Copy a model unfitted. River builds generators at once, so a seed must go through `clone`."""
    if not seeds_of(list(_parts(model))) or hasattr(model, "transformers"):
        return model.clone()
    parameters = model._get_params()
    changes = {
        name: _seeded_clone(child, seed, reseed)
        for name, child in _children(model).items()
        if name in parameters
    }
    if "seed" in parameters and (reseed or parameters["seed"] is None):
        changes["seed"] = seed
    return model.clone(changes)


def _children(model: Any) -> dict[str, Any]:
    """Give the River estimators directly inside a model, by name."""
    members = getattr(model, "steps", None) or getattr(model, "transformers", None) or vars(model)
    named = members.items() if hasattr(members, "items") else ()
    return {name: part for name, part in named if hasattr(part, "_get_params")}


def _parts(model: Any) -> Iterator[Any]:
    """Give a model and all the River estimators inside it."""
    yield model
    for child in _children(model).values():
        yield from _parts(child)
