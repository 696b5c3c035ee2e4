"""Detectors that learn one record at a time, through their own gate."""

from abc import abstractmethod
from typing import Protocol

from ld50.core.arrays import Floats, Mask
from ld50.core.contract import Question
from ld50.core.isolation import isolated
from ld50.core.records import Records
from ld50.detectors.asking import Trained
from ld50.detectors.refits import RefitSubject, on_clean_data
from ld50.detectors.traffic import Traffic


class Stream(Trained, Protocol):
    """A running detector. Asking it changes nothing."""

    def learn(self, row: Floats) -> None:
        """Offer a record. The detector decides what to learn from it."""


class Watched:
    """A running detector as the attacker meets it, with benign records between their own."""

    def __init__(self, stream: Stream, traffic: Traffic) -> None:
        self.stream, self._traffic, self._sent = stream, traffic, 0

    def wait(self) -> None:
        """Let the benign records arrive that are due before the attacker's next."""
        for row in self._traffic.benign(self._sent):
            self.stream.learn(row)

    def send(self, row: Floats) -> None:
        """Offer the attacker's next record. Call `wait` first."""
        self.stream.learn(row)
        self._sent += 1

    def accepts(self, row: Floats) -> bool:
        return not self.stream.flags(row[None])[0]


class StreamSubject(RefitSubject):
    mode = "stream"
    longest_walk = 2048
    """Unless the threat has a budget. One pass answers every count, so it exceeds a search's."""
    learns_from_rejected = True

    @abstractmethod
    def start(self, variant: int = 0) -> Stream:
        """A new copy of the detector that has learned the data, ungated and oldest first."""

    @abstractmethod
    def unpoisoned(self, variant: int = 0) -> Trained:
        """The same, but shared, and only to be asked."""

    def watched(self, question: Question, variant: int = 0) -> Watched:
        traffic = Traffic(self.training.rows, question.threat.share, self.seed_of(variant))
        return Watched(self.start(variant), traffic)

    def hides_on(self, variant: int, question: Question, poison: Records) -> bool:
        with isolated(self.seed_of(variant)):
            return not self._after(question, poison, variant).flags(question.target[None])[0]

    def margin(self, question: Question, poison: Records) -> float | None:
        with isolated(self.seed):
            margins = self._after(question, poison).margins(question.target[None])
        return None if margins is None else float(margins[0])

    def margins(self, rows: Floats) -> Floats | None:
        with isolated(self.seed):
            return self.unpoisoned().margins(rows)

    def flags(self, rows: Floats) -> Mask:
        with on_clean_data(self.detector), isolated(self.seed):
            return self.unpoisoned().flags(rows)

    def false_alarms(self, question: Question | None = None, poison: Records | None = None) -> Mask:
        if not (question and poison):
            return self.flags(self.training.rows)
        with isolated(self.seed):
            return self._after(question, poison).flags(self.training.rows)

    def _after(self, question: Question, poison: Records, variant: int = 0) -> Trained:
        if not len(poison):
            return self.unpoisoned(variant)
        watched = self.watched(question, variant)
        for row in poison.expanded():
            watched.wait()
            watched.send(row)
        return watched.stream
