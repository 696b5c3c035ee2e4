"""The schedule of a detector that is retrained along a history, on a sliding window.

Its data, poison and targets have a time and perhaps a source after their features. The detector
sees only the features, and the column by which it votes, if it does.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ld50.core.arrays import Floats, Ints, Mask
from ld50.core.contract import Detector, Model, Schedule
from ld50.core.projection import Projection
from ld50.core.recent import Recent
from ld50.core.records import Records, Target, Training
from ld50.core.row_pool import equal_rows
from ld50.data.history import History
from ld50.data.periods import ByTime
from ld50.detectors.schedules.course import Course, Feed
from ld50.estimators.partitioned import Partitioned
from ld50.estimators.steps import split
from ld50.estimators.wrappers import Wrapper


def vote_in(estimator: Any) -> Partitioned | None:
    """Find the vote in a detector: itself, or one inside its other defences."""
    last = split(estimator)[1]
    if isinstance(last, Partitioned):
        return last
    return vote_in(last.detector) if isinstance(last, Wrapper) else None


def view_of(estimator: Any, history: History) -> Projection:
    """Give the columns of the history that a detector gets."""
    features, vote = tuple(range(history.width)), vote_in(estimator)
    if vote is None or (by := history.place_of(vote.by)) is None:
        return Projection(history.features.schema, features)
    return Projection.of(history.data.schema, (*features, by))


def first_window(history: History, view: Projection) -> Training:
    """Give the rows that the first model learns."""
    starts, windows = history.calendar.cut(history.times)
    rows = view.rows(history.data.rows[windows[0] : starts[0]])
    gaps = tuple(
        replace(gap, in_data=bool(np.isclose(rows[:, gap.column], gap.value, 0, 0, True).any()))
        for gap in history.features.first_gaps
    )
    return Training(view.schema, rows, gaps)


class OverTime(Schedule):
    """Replays poison among the real rows. The periods before the first poison are never redone."""

    timed_limits = ("silent", "per_period", "per_source")

    def __init__(self, history: History, view: Projection, detector: Detector) -> None:
        self.history, self.view = history, view
        rows, is_gated = view.training(history.data), history.schedule.is_gated
        self.clean = Course(Feed(detector, rows, history.times, history.calendar, is_gated))
        """The course with no poison. Judge its periods first, so that all poison shares them."""
        self._courses = Recent[Course](4)

    def train(
        self, detector: Detector, data: Training, poison: Records, share: float, seed: int | None
    ) -> Model:
        return TimedModel(self, self.course(poison, seed))

    def notes(self, detector: Detector) -> tuple[str, ...]:
        return (detector.asking_note.strip(),)

    def course(self, poison: Records, seed: int | None = None) -> Course:
        """Give the course with this poison. A `seed` holds from the first poison on."""
        if not poison and seed is None:
            return self.clean

        def make() -> Course:
            rows = poison.expanded()
            return self.clean.plus(self.view.rows(rows), rows[:, self.history.width], seed)

        return self._courses.get((poison.key, seed), make)

    def strikes(self, course: Course, rows: Floats) -> tuple[Ints, Ints]:
        """Give each target row's period, and its place among the course's rows."""
        history, times = self.history, rows[:, self.history.width]
        real = np.searchsorted(history.times, times, "right")
        places = np.searchsorted(course.times, times, "right")
        if isinstance(calendar := history.calendar, ByTime):
            return np.searchsorted(calendar.edges, times, "right") - 1, places
        # A row of the history keeps its own place among rows of the same time.
        for at, first in enumerate(np.searchsorted(history.times, times).tolist()):
            for own in np.flatnonzero(equal_rows(history.data.rows[first : real[at]], rows[at]))[
                :1
            ]:
                places[at] = np.searchsorted(course.times, times[at]) + own
        periods = np.searchsorted(course.starts, places, "right") - 1
        return np.maximum(periods, 0), places


@dataclass(frozen=True, eq=False)
class TimedModel(Model):
    """Judges each row by the model that is in force at the row's own time."""

    schedule: OverTime
    course: Course

    def flags(self, rows: Floats) -> Mask:
        flagged = np.zeros(len(rows), bool)
        for chosen, model in self._by_period(rows):
            flagged[chosen] = model.flags(self.schedule.view.rows(rows[chosen]))
        return flagged

    def margins(self, rows: Floats) -> Floats | None:
        margins = np.zeros(len(rows))
        for chosen, model in self._by_period(rows):
            if (found := model.margins(self.schedule.view.rows(rows[chosen]))) is None:
                return None
            margins[chosen] = found
        return margins

    def passes(self, target: Target) -> bool:
        return self._in_force(target).passes(self.schedule.view.target(target))

    def margin(self, target: Target) -> float | None:
        return self._in_force(target).margin(self.schedule.view.target(target))

    def _in_force(self, target: Target) -> Model:
        return next(self._by_period(target.row[None]))[1]

    def _by_period(self, rows: Floats) -> Iterator[tuple[Mask, Model]]:
        periods = self.schedule.strikes(self.course, rows)[0]
        for period in np.unique(periods).tolist():
            yield periods == period, self.course.model(period)
