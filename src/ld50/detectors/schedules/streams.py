"""The schedules of a stream: learning each record as it comes, and retraining after every few."""

from abc import abstractmethod
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from ld50.core.arrays import Floats, Mask
from ld50.core.contract import Detector, Model, Schedule, StreamModel
from ld50.core.effort import count_fit
from ld50.core.errors import InputError
from ld50.core.records import Records, Target, Training
from ld50.core.results.report import Mode
from ld50.data.periods import ByRows
from ld50.detectors.schedules.course import Course, Feed
from ld50.detectors.schedules.traffic import Traffic
from ld50.estimators.frozen_threshold import FrozenThreshold
from ld50.estimators.parameters import check_count
from ld50.estimators.range_checked import RangeChecked
from ld50.estimators.recall_checked import RecallChecked
from ld50.estimators.retrained import Retrained
from ld50.estimators.row_filters import RowFilter
from ld50.estimators.steps import split
from ld50.estimators.vetted_clusters import VettedClusters
from ld50.estimators.wrappers import Wrapper

_PADDED = (
    " The dose counts the attacker's records that only fill a batch. One who waits for other "
    "traffic to fill it needs as few as with every=1."
)


def schedule_of(estimator: Any) -> tuple[Any, Schedule | None]:
    """Split the user's object into the estimator to fit, and the schedule that it states."""
    if isinstance(estimator, Retrained):
        check_count(estimator, "every")
        detector, every = _without_schedule(estimator.detector, True), int(estimator.every)
        if estimator.window is not None:
            check_count(estimator, "window")
        return detector, Retraining(every, estimator.window and int(estimator.window))
    if type(estimator) in (RangeChecked, FrozenThreshold, VettedClusters):
        # These have the last word on what is flagged and never learned, wherever they are written.
        inner, schedule = schedule_of(estimator.detector)
        if schedule is not None:
            outer = copy(estimator)
            outer.detector = inner
            return outer, schedule
    return _without_schedule(estimator), None


def _without_schedule(estimator: Any, is_inner: bool = False) -> Any:
    """Give the estimator. Refuse one of which only a part would be retrained."""
    last = split(estimator)[1]
    if isinstance(last, Retrained):
        raise InputError(
            "Retrained says how the whole detector is trained, with its steps and its voters. "
            "Write it once, outermost: Retrained(Partitioned(make_pipeline(...)))."
        )
    if isinstance(last, RowFilter):
        raise InputError(
            f"{type(last).__name__} goes by a history's column, around the whole detector.",
            mend="Give {schedule}, and write it outside any other defence but RecallChecked.",
        )
    if isinstance(last, RecallChecked) and is_inner:
        raise InputError(
            "RecallChecked keeps its old model only if it is the object that is retrained. Write "
            "it outermost, and state the retraining with a Schedule."
        )
    if isinstance(last, Wrapper):
        _without_schedule(last.detector, True)
    return estimator


class LiveStream:
    """A running detector as the attacker meets it, with benign records between their own."""

    def __init__(self, model: StreamModel, traffic: Traffic) -> None:
        self.model, self._traffic, self._sent = model, traffic, 0

    def wait(self) -> None:
        """Let the benign records arrive that are due before the attacker's next."""
        for row in self._traffic.benign(self._sent):
            self.model.update(row)

    def send(self, row: Floats) -> None:
        """Offer the attacker's next record. Call `wait` first."""
        self.model.update(row)
        self._sent += 1


class Stream(Schedule):
    """The data is learned ungated. Later records arrive one at a time, through the gate."""

    has_traffic = True
    longest_walk: ClassVar[int]
    """The most records of a walk, unless the threat has a budget."""
    learns_from_rejected: ClassVar[bool]
    """Whether a flagged record may still change the detector."""
    every: int | None = None
    """The records between two refits, if it learns in batches."""

    @abstractmethod
    def start(self, detector: Detector, data: Training, seed: int | None) -> StreamModel:
        """Give a new model that has learned the data."""

    def open(
        self, detector: Detector, data: Training, share: float, seed: int | None = None
    ) -> LiveStream:
        """Start a stream in which the attacker sends this share of the records."""
        traffic = Traffic.of(data, share, detector.seed_for(seed))
        return LiveStream(self.start(detector, data, seed), traffic)

    def train(
        self, detector: Detector, data: Training, poison: Records, share: float, seed: int | None
    ) -> Model:
        stream = self.open(detector, data, share, seed)
        for row in poison.expanded():
            stream.wait()
            stream.send(row)
        return stream.model

    def mode(self, detector: Detector) -> Mode:
        return "stream"


class Online(Stream):
    """The detector learns each record as it arrives. A pass along the stream counts as a fit."""

    longest_walk = 2048
    learns_from_rejected = True

    def start(self, detector: Detector, data: Training, seed: int | None) -> StreamModel:
        clean = detector.fitted(data, data.no_poison, seed)
        assert isinstance(clean, StreamModel)
        count_fit(object())
        return clean.copy()

    def train(
        self, detector: Detector, data: Training, poison: Records, share: float, seed: int | None
    ) -> Model:
        if not poison:
            return detector.fitted(data, poison, seed)
        return super().train(detector, data, poison, share, seed)


@dataclass(frozen=True)
class Retraining(Stream):
    """A batch detector is refitted after `every` records, and learns only those that it passed."""

    longest_walk = 256
    learns_from_rejected = False
    every: int = 1
    window: int | None = None
    """Each refit learns only the latest so many rows of the data and what was accepted since."""

    def start(self, detector: Detector, data: Training, seed: int | None) -> StreamModel:
        if self.window is not None and len(data) > self.window:
            raise InputError(
                f"The data has {len(data):,} rows, but the window holds {self.window:,}. Give the "
                "rows that it holds now, oldest first."
            )
        # A history of which the data is the first window, and all later rows are yet to arrive.
        calendar, times = ByRows(len(data), self.every), np.zeros(len(data))
        feed = Feed(detector, data, times, calendar, is_gated=True, most_learned=self.window)
        return RetrainedModel(Course(feed, seed), self.every)

    def notes(self, detector: Detector) -> tuple[str, ...]:
        records = "record" if self.every == 1 else f"{self.every:,} records"
        learned = "the data and all that it did not flag"
        if self.window is not None:
            learned = f"the latest {self.window:,} rows of the data and of all that it did not flag"
        note = f"The detector is refitted after every {records}, on {learned}."
        return (note + _PADDED * (self.every > 1) + detector.asking_note,)


class RetrainedModel(StreamModel):
    """The model in force, and the records that wait for the next retrain."""

    def __init__(self, course: Course, every: int) -> None:
        self._course, self._every, self._waiting = course, every, list[Floats]()
        self._data, self._model = course.feed.data, self._refit()

    def update(self, row: Floats) -> None:
        self._waiting.append(row)
        if len(self._waiting) == self._every:
            arrived, self._waiting = np.array(self._waiting), []
            self._course = self._course.plus(arrived, np.zeros(len(arrived)), self._course.seed)
            self._course.record(self._course.periods - 1, self.flags(arrived))
            self._model = self._refit()

    def _refit(self) -> Model:
        course = self._course
        return course.feed.detector.fitted(*course.window(course.periods), course.seed)

    def copy(self) -> Self:
        other = copy(self)
        other._waiting = list(self._waiting)
        return other

    def flags(self, rows: Floats) -> Mask:
        return self._model.flags(rows)

    def passes(self, target: Target) -> bool:
        # The target strikes as a new record, even if a training row is like it.
        return self._model.passes(replace(target, in_training=False))

    def false_alarms(self, data: Training, target: Target | None = None) -> Mask:
        return self._model.false_alarms(self._data, target)

    def in_best_order(self) -> Model:
        other = self.copy()
        other._model = self._model.in_best_order()
        return self if other._model is self._model else other
