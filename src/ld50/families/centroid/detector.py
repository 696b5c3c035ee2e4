"""The adapter of `OnlineCentroid`, with a replay that offers it many records at a time.

The steps before the centroid are frozen or learn nothing, so they only transform the stream.
"""

from collections.abc import Iterator, Sequence
from copy import copy, deepcopy
from typing import Any, ClassVar, Self

import numpy as np

from ld50.core.arrays import Floats, Mask, dense
from ld50.core.contract import Detector, Model, Schedule, StreamModel
from ld50.core.errors import InputError
from ld50.core.isolation import isolated
from ld50.core.problem import Problem
from ld50.core.records import Records, Target, Training
from ld50.core.threat import Threat
from ld50.detectors.adapters.batch import PipelineModel
from ld50.detectors.adapters.probing import check_row_by_row
from ld50.detectors.pipelines import stream_scaling, traits
from ld50.detectors.schedules.streams import Online
from ld50.detectors.schedules.traffic import Traffic
from ld50.estimators.online_centroid import OnlineCentroid
from ld50.estimators.steps import split

_BLOCK_CELLS = 2**21
# A FunctionTransformer is seldom given its inverse.
_INVERSES: dict[Any, Any] = {np.log: np.exp, np.log1p: np.expm1, np.sqrt: np.square}
_CAUSES = {
    "infinite": "The dose grows exponentially with the distance, but the centre hardly adapts.",
    "nearest": "The dose grows with the window and the distance, and falls with the dimension.",
}


class CentroidModel(StreamModel):
    """A fitted copy of the user's centroid, and the steps that turn rows into its features."""

    def __init__(self, fitted: PipelineModel, data: Training) -> None:
        self._fitted, self.steps = fitted, fitted.steps
        self.centroid: OnlineCentroid = fitted.estimator
        vars(self.centroid).pop("feature_names_in_", None)  # from here on it is given arrays
        self.traits = traits(self.steps, data.schema, frozen=True)
        self.data = self.features(data.rows)
        """The clean rows' features."""
        self._stream = None if data.stream is None else self.features(data.stream)

    def traffic(self, share: float, seed: int) -> Traffic:
        """Give the benign traffic, in the centroid's features."""
        if self._stream is None:
            return Traffic(self.data, share, seed)
        return Traffic(self._stream, share, seed, in_order=True)

    def flags(self, rows: Floats) -> Mask:
        return np.asarray(self.centroid.predict(self.features_alone(rows)) < 0)

    def false_alarms(self, data: Training, target: Target | None = None) -> Mask:
        return np.asarray(self.centroid.predict(self.data) < 0)

    def update(self, row: Floats) -> None:
        self.centroid.partial_fit(self.features(row[None]))

    def copy(self) -> Self:
        other = copy(self)
        other.centroid = deepcopy(self.centroid)
        return other

    def follow(self, poison: Records, traffic: Traffic, marks: Sequence[int]) -> Iterator[Self]:
        """Offer the poison among the traffic, and pause after each of these rising counts."""
        runs, sent = self.features_alone(poison.rows), 0
        ends, size = np.cumsum(poison.counts), max(1, _BLOCK_CELLS // self.data.shape[1])
        for mark in marks:
            while sent < mark:
                places = np.searchsorted(ends, np.arange(sent, min(mark, sent + size)), "right")
                for block in traffic.mixed(runs[places], sent):
                    self.centroid.partial_fit(block)
                sent += len(places)
            yield self

    def features(self, rows: Floats) -> Floats:
        """Give the rows as the centroid gets them."""
        if self.steps is None and not self._fitted.schema.categorical.any():
            return np.ascontiguousarray(rows)
        with isolated(self._fitted.seed):
            return dense(self._fitted.features(rows), float).copy()

    def features_alone(self, rows: Floats) -> Floats:
        """Give the features as in a stream, where a step sees one record at a time."""
        if self.traits.repeatable:
            return self.features(rows)
        return np.vstack([self.features(row[None]) for row in rows])

    def rows(self, features: Floats) -> Floats:
        """Give records with these features, by the steps' own `inverse_transform`."""
        table: Any = features.copy()
        with isolated(self._fitted.seed):
            for _, step in reversed(self.steps.steps if self.steps else ()):
                undo = _INVERSES.get(getattr(step, "func", None)) or step.inverse_transform
                table = undo(table)
        return dense(table, float).copy()


class CentroidStream(Online):
    """Online learning, with the stream mixed in the centroid's own features."""

    def train(
        self, detector: Detector, data: Training, poison: Records, share: float, seed: int | None
    ) -> Model:
        if not poison:
            return detector.fitted(data, poison, seed)
        model = self.start(detector, data, seed)
        assert isinstance(model, CentroidModel)
        traffic = model.traffic(share, detector.seed)
        return next(model.follow(poison, traffic, [len(poison)]))


class CentroidDetector(Detector):
    """Runs an `OnlineCentroid`, but no subclass: the proofs rest on its exact update step."""

    family = "centroid"
    estimator_class: ClassVar[type[OnlineCentroid]] = OnlineCentroid
    mode = "stream"
    schedule = CentroidStream()

    @classmethod
    def handles(cls, estimator: Any, data: Training) -> bool:
        is_own = type(split(estimator)[1]) is cls.estimator_class
        return is_own and stream_scaling(estimator, data) != "refitted"

    def fit(self, data: Training, seed: int | None) -> CentroidModel:
        return CentroidModel(PipelineModel.fit(self.estimator, data, self.seed), data)

    def examine(self) -> None:
        if split(self.estimator)[0] is None:
            _check_no_text(self.data)
        if not self.clean.traits.repeatable:
            check_row_by_row(self.clean.features, self.data)
        self.differs_from_fitted = self._differs_from_fitted()
        self.scaling = stream_scaling(self.estimator, self.data)
        self.examine_centroid(self.clean.centroid)

    def examine_centroid(self, centroid: Any) -> None:
        """Check the fitted centroid, and describe what limits its dose."""
        if centroid.window_.capacity > len(self.data):
            raise InputError(
                f"The window holds {centroid.window:,} records, but the data has "
                f"{len(self.data):,} rows. Give enough rows to fill it, or a smaller window."
            )
        usual = "The dose grows in step with the window and the distance."
        self.notes = (_CAUSES.get(centroid.rule, usual),)
        if not self.clean.traits.repeatable:
            self.notes += ("There is no proof, because ld50 does not know a step of the pipeline.",)

    def alerts(self, threat: Threat) -> tuple[str, ...]:
        return ()  # its proofs hold whatever it flags

    def _differs_from_fitted(self) -> bool:
        if not split(self.estimator)[1].__sklearn_is_fitted__():
            return False
        try:
            with isolated(self.seed):
                theirs = deepcopy(self.estimator).predict(self.data.decoded())
        except ValueError:  # it was fitted on other columns
            return True
        return not np.array_equal(theirs < 0, self.false_alarms)


class CentroidPlugin:
    """A mixin for an attack or a proof that serves one centroid adapter on its stream."""

    schedules: ClassVar[tuple[type[Schedule], ...]] = (CentroidStream,)
    detector_class: ClassVar[type[CentroidDetector]] = CentroidDetector

    def applies(self, problem: Problem) -> bool:
        return type(problem.detector) is self.detector_class


def target_features(problem: Problem) -> Floats:
    """Give the target as the centroid gets it."""
    model: CentroidModel = problem.detector.clean
    return np.asarray(model.features(problem.target[None])[0])


def traffic_of(problem: Problem) -> Traffic:
    """Give the benign traffic of a problem, in the centroid's features."""
    model: CentroidModel = problem.detector.clean
    return model.traffic(problem.threat.share, problem.seed)


def _check_no_text(data: Training) -> None:
    for column in data.schema.columns:
        if any(isinstance(category, str) for category in column.categories):
            raise InputError(
                f'OnlineCentroid needs numbers, but column "{column.name}" holds text. '
                "Put an encoder before it in a Pipeline, or drop the column."
            )
