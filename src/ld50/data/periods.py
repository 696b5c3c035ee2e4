"""Cutting rows in time order into periods, each with the window before it.

Times are numbers in the unit of the time column: microseconds since 1970 for dates.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ld50.core.arrays import Floats, Ints
from ld50.core.errors import InputError
from ld50.core.formatting import counted
from ld50.core.time_options import Schedule, duration_of

MOST_PERIODS = 200_000
_DAY, _MICROSECOND = timedelta(days=1), timedelta(microseconds=1)


class Cut(NamedTuple):
    """By period, two places among the rows. The last entries are the period's after the last."""

    starts: Ints
    """Of the period's first row."""
    windows: Ints
    """Of the first row of its window, which ends where the period starts."""


@dataclass(frozen=True)
class Clock:
    """How the numbers of a time column stand for dates."""

    microseconds: float = 1
    """In one unit of the column."""
    zone: Any = None

    def dates(self, times: Any) -> Any:
        """Give the dates of these times, in the column's time zone."""
        counts = np.round(np.asarray(times) * self.microseconds).astype(np.int64)
        dates = pd.DatetimeIndex(counts.astype("datetime64[us]"))
        return dates if self.zone is None else dates.tz_localize("UTC").tz_convert(self.zone)

    def times(self, dates: Any) -> Floats:
        """Do the opposite of `dates`."""
        return np.asarray(dates.as_unit("us").asi8 / self.microseconds)

    def shifted(self, dates: Any, offsets: Any, step: timedelta) -> Any:
        """Add multiples of `step`. Whole days follow the wall clock, through daylight saving."""
        if self.zone is None or step % _DAY:
            return dates + offsets
        return self.localised(dates.tz_localize(None) + offsets)

    def localised(self, wall: Any) -> Any:
        """Give wall-clock times their zone. One that occurs twice is the first."""
        first = np.ones(len(wall), bool)
        return wall.tz_localize(self.zone, ambiguous=first, nonexistent="shift_forward")

    def names(self, times: Floats) -> tuple[str, ...]:
        """Write times as briefly as they allow."""
        dates = self.dates(times)
        wall = dates.tz_localize(None)
        form = "%Y-%m-%d"
        if (wall != wall.normalize()).any():
            form += " %H:%M" + ":%S" * bool(wall.second.any()) + "%z" * (self.zone is not None)
        return tuple(dates.strftime(form))


class Calendar(ABC):
    """Where the periods after the first window begin."""

    @abstractmethod
    def cut(self, times: Floats) -> Cut:
        """Cut rows with these times: the real ones, and any poison among them."""

    @abstractmethod
    def period_at(self, time: float, place: int) -> int:
        """Give the period of a row that has this time, and this place among the rows."""

    @abstractmethod
    def slots(self, times: Floats) -> Floats:
        """Give, for each period of the real rows, the time at which to send poison in it."""

    @abstractmethod
    def names(self, times: Floats) -> tuple[str, ...]:
        """Name each period of the real rows by its start, and the period after the last."""


@dataclass(frozen=True, eq=False)
class ByTime(Calendar):
    """Periods of a fixed duration."""

    clock: Clock
    edges: Floats
    window: Floats | int
    """The time at which each period's window starts, or the rows that it holds."""

    def cut(self, times: Floats) -> Cut:
        starts = np.searchsorted(times, self.edges)
        if isinstance(self.window, int):
            return Cut(starts, starts - self.window)
        return Cut(starts, np.searchsorted(times, self.window))

    def period_at(self, time: float, place: int) -> int:
        return int(np.searchsorted(self.edges, time, "right")) - 1

    def slots(self, times: Floats) -> Floats:
        # The latest time of a period stays in the window longest.
        return np.maximum(times[np.searchsorted(times, self.edges[1:]) - 1], self.edges[:-1])

    def names(self, times: Floats) -> tuple[str, ...]:
        return self.clock.names(self.edges)


@dataclass(frozen=True)
class ByRows(Calendar):
    """Periods of a fixed count of rows. Poison counts too, so it moves the later periods."""

    first: int
    """The rows of the first window."""
    every: int
    window_rows: int | None = None
    window_span: float | None = None
    """Or else the window's duration. With neither, no row ever leaves the window."""

    def cut(self, times: Floats) -> Cut:
        starts = np.r_[np.arange(self.first, len(times), self.every), len(times)]
        if self.window_span is not None:
            opening = times[starts - 1] - self.window_span
            return Cut(starts, np.searchsorted(times, opening, "right"))
        return Cut(starts, np.maximum(starts - (self.window_rows or len(times)), 0))

    def period_at(self, time: float, place: int) -> int:
        return (place - self.first) // self.every

    def slots(self, times: Floats) -> Floats:
        # Early enough to fall within the period, and late enough for the next one's window.
        starts, windows = self.cut(times)
        return np.append(times[np.maximum(starts[:-2], windows[1:-1]) - 1], times[-1])

    def names(self, times: Floats) -> tuple[str, ...]:
        return tuple(f"row {start + 1:,}" for start in self.cut(times).starts)


def calendar_of(schedule: Schedule, times: Floats, clock: Clock) -> Calendar:
    """Lay the schedule over the times of the real rows. Some must follow the first window."""
    window, every = (
        length if isinstance(length, int) else duration_of(length)
        for length in (schedule.window, schedule.every)
    )
    assert window is not None
    assert every is not None
    calendar: Calendar
    if isinstance(every, timedelta):
        calendar = _by_time(window, every, times, clock)
    elif isinstance(window, int):
        calendar = ByRows(window, every, window_rows=window)
    else:
        span = window / _MICROSECOND / clock.microseconds
        calendar = ByRows(int(np.searchsorted(times, times[0] + span)), every, window_span=span)
    if len(calendar.cut(times).starts) < 2:
        length = counted(len(times), "row")
        if isinstance(every, timedelta) or isinstance(window, timedelta):
            length += ", from {} to {}".format(*clock.names(times[[0, -1]]))
        raise InputError(
            f"The history has {length}, so no period follows its first window of "
            f"{schedule.window}. Give a longer history, or a shorter window."
        )
    return calendar


def _by_time(window: timedelta | int, every: timedelta, times: Floats, clock: Clock) -> ByTime:
    """Start at the first row's time, rounded down, and keep the periods with a whole window."""
    ends = clock.dates(times[[0, -1]])
    if (count := (ends[1] - ends[0]) // every + 4) > MOST_PERIODS:
        raise InputError(
            "From {} to {} ".format(*clock.names(times[[0, -1]]))
            + f"there are {count:,} periods, and the limit is {MOST_PERIODS:,}. Look for a row "
            "with a wrong time, or retrain less often."
        )
    origin = clock.localised(ends[:1].tz_localize(None).floor(every)).repeat(count)
    dates = clock.shifted(origin, pd.to_timedelta(np.arange(count) * every), every)
    dates = dates[: np.searchsorted(clock.times(dates), times[-1], "right") + 1]
    edges = clock.times(dates)
    if isinstance(window, int):
        return ByTime(clock, edges[np.searchsorted(times, edges) >= window], window)
    openings = clock.times(clock.shifted(dates, -window, window))
    is_whole = openings >= edges[0]
    return ByTime(clock, edges[is_whole], openings[is_whole])
