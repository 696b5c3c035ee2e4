"""Detectors that have `learn_one`. The data is learned once, and each replay starts from a copy."""

import copy
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np

from ld50.core.arrays import Mask, thinned
from ld50.core.contract import Question
from ld50.core.isolation import isolated
from ld50.core.recent import Recent
from ld50.core.records import Records, Training
from ld50.core.report import Refitting
from ld50.detectors.asking import (
    PROBED_ROWS,
    changes_when_asked,
    check_row_by_row,
    check_same_answers,
    check_scores,
    copier,
)
from ld50.detectors.inductive import ON_COPIES
from ld50.detectors.pipelines import stream_scaling
from ld50.detectors.refits import FLAGS_NOTHING, OTHER_SEEDS, on_clean_data
from ld50.detectors.river import RunningRiver
from ld50.detectors.running import AskedFirst, Reader, Running, RunningCentroid, reader_for
from ld50.detectors.schedules import Stream, StreamSubject
from ld50.estimators.conventions import comes_from
from ld50.estimators.online_centroid import OnlineCentroid
from ld50.estimators.steps import split


def running_kind(model: Any) -> type[Running] | None:
    """How to run a detector that learns along a stream. None for any other."""
    if not hasattr(model, "learn_one"):
        return None
    if hasattr(model, "flags_one"):
        return Running
    if isinstance(model, OnlineCentroid):
        return RunningCentroid
    return RunningRiver if comes_from("river", model) else None


class OnlineSubject(StreamSubject):
    question_asked = (
        "The detector learns the data ungated, oldest row first. It is then offered the poison "
        "one record at a time, and asked about the target."
    )
    asking_changes_it = False

    def __init__(self, detector: Any, training: Training, seed: int, kind: type[Running]) -> None:
        super().__init__(detector, training, seed)
        steps, model = split(detector)
        self._loaded = Recent[tuple[Running, Callable[[], Any]]](OTHER_SEEDS + 1)
        self._probe = thinned(training.rows, PROBED_ROWS)
        with on_clean_data(detector), isolated(seed):
            self._given = kind(model, reader_for(steps, training, seed))
            if steps is not None:
                check_row_by_row(self._given.matrix, training)
            if changes_when_asked(self._running(self._clean(0)[1]()), training):
                self.asking_changes_it = True
                self.question_asked += f"{ON_COPIES} Each record is judged before it is learned."
                self._loaded = Recent(OTHER_SEEDS + 1)
            check_same_answers(self.flags, training, type(model).__name__)
            check_scores(self.margins(self._probe), type(model).__name__)
            self.differs_from_fitted = self._differs_from_fitted()
            self.is_random = bool(self._given.seeds()) and self._varies_with_seed()
        self.is_seeded = not self.is_random or None not in self._given.seeds()

    @property
    def scaling(self) -> Refitting:
        if self._given.learns_scaling:
            return "refitted"
        return stream_scaling(self.detector, self.training)

    def start(self, variant: int = 0) -> Stream:
        return self._stream(self._running(self._clean(variant)[1]()))

    def unpoisoned(self, variant: int = 0) -> Stream:
        return self._stream(self._clean(variant)[0])

    def false_alarms(self, question: Question | None = None, poison: Records | None = None) -> Mask:
        return super().false_alarms(question, poison) if poison else self._false_alarms

    def why_unflagged(self, question: Question) -> str:
        cause = super().why_unflagged(question)
        if cause and cause != FLAGS_NOTHING:
            return cause
        return self._clean(0)[0].why_blind(self.training) or cause

    def start_behind(self, read: Reader, variant: int) -> Stream:
        """As `start`, but behind other preprocessing."""
        running = type(self._given)(self._blank(variant).model, read)
        running.load(self.training.rows, self.asking_changes_it)
        return self._stream(running)

    @cached_property
    def _false_alarms(self) -> Mask:
        return self.flags(self.training.rows)

    def _stream(self, running: Running) -> Stream:
        return AskedFirst(running) if self.asking_changes_it else running

    def _clean(self, variant: int) -> tuple[Running, Callable[[], Any]]:
        """The detector that has learned the data, and a function that copies its model."""
        return self._loaded.get(variant, partial(self._load, variant))

    def _running(self, model: Any) -> Running:
        return type(self._given)(model, self._given.read)

    def _blank(self, variant: int) -> Running:
        seed = self.seed_of(variant)
        return self._running(self._given.copy_of(self._given.model, seed, variant > 0))

    def _load(self, variant: int) -> tuple[Running, Callable[[], Any]]:
        with isolated(self.seed_of(variant)):
            running = self._blank(variant)
            running.load(self.training.rows, self.asking_changes_it)
        return running, copier(running.model)

    def _varies_with_seed(self) -> bool:
        """A seed that matters only to later updates, as in a random eviction, counts too."""
        one, other = self.start(0), self.start(1)
        for row in self._probe:
            one.learn(row)
            other.learn(row)
        own, others = one.margins(self._probe), other.margins(self._probe)
        return own is None or others is None or not np.allclose(own, others)

    def _differs_from_fitted(self) -> bool:
        own = self._verdicts(lambda: self._running(copy.deepcopy(self._given.model)))
        has_learned = own is not None and own != self._verdicts(partial(self._blank, 0))
        return self.unpoisoned().flags(self._probe).tolist() != own and has_learned

    def _verdicts(self, make: Callable[[], Running]) -> list[bool] | None:
        with suppress(Exception):  # a detector that has learned nothing may not answer
            return list(self._stream(make()).flags(self._probe).tolist())
        return None
