"""The poison that may be sent along a history: what, when, from where and how much."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from ld50.core.arrays import Floats, Ints
from ld50.core.records import Records
from ld50.core.threat import Threat
from ld50.core.valid import ValidRecords
from ld50.data.periods import ByTime
from ld50.detectors.schedules.over_time import OverTime
from ld50.estimators.vote_column import turns_of


@dataclass(frozen=True, eq=False)
class Senders:
    """The times and sources that poison may carry, and the voter that each reaches, or else 0."""

    times: Floats
    """In order: one in each period or, under a vote by time, one for each voter's turn in it."""
    periods: Ints
    time_voters: Ints
    sources: Floats
    source_voters: Ints

    @classmethod
    def of(cls, schedule: OverTime) -> Self:
        history, calendar = schedule.history, schedule.history.calendar
        times, column = calendar.slots(history.times), history.data.schema.columns[history.width]
        if schedule.votes_by == "time" and isinstance(calendar, ByTime) and column.kind == "time":
            assert schedule.vote is not None
            later = np.unique(history.times[history.times >= calendar.edges[0]])
            turns = turns_of(pd.Series(column.to_pandas(later)), schedule.vote.period)
            times = np.r_[times, later[:-1][np.diff(turns) != 0]]
        times, sources = np.unique(times), history.own_sources
        periods = np.array([schedule.clean.period_at(time) for time in times])
        return cls(
            times,
            np.minimum(periods, schedule.clean.periods - 1),
            schedule.voters_of("time", times),
            sources,
            schedule.voters_of("source", sources),
        )


class TimedRecords(ValidRecords):
    """Valid `features`, each with a time before the target strikes and an attacker's source.

    The threat's limits on values apply to the features alone.
    """

    def __init__(self, schedule: OverTime, senders: Senders, threat: Threat, rows: Floats) -> None:
        history = schedule.history
        super().__init__(history.data, Threat(), rows)
        self._schedule, self._rows, self.senders = schedule, rows, senders
        self._limits = schedule.capped(threat)
        self._width = width = history.width
        self.features = ValidRecords(
            history.features, threat, np.ascontiguousarray(rows[:, :width])
        )
        self.strike = int(schedule.strikes(schedule.clean, rows)[0].max())
        """The period in which the last of the target's rows strikes."""
        is_open = (senders.periods < self.strike) & (senders.times < rows[:, width].max())
        self.open: Ints = np.flatnonzero(is_open)
        """The places among the senders' times at which poison can still do harm."""
        if schedule.filters:
            self.open = self.open[schedule.filters.kept(senders.times[self.open])]

    @property
    def recorded(self) -> Floats | None:
        return self.features.recorded

    def under(self, threat: Threat) -> "TimedRecords":
        return TimedRecords(self._schedule, self.senders, threat, self._rows)

    @cached_property
    def open_periods(self) -> Ints:
        return np.unique(self.senders.periods[self.open])

    def capacity(self, periods: int) -> float:
        """Give the most records that the caps allow in so many periods."""
        by_source = (self._limits.per_source or np.inf) * max(1, len(self.senders.sources))
        return min(by_source, (self._limits.per_period or np.inf) * periods) if periods else 0

    def allows(self, poison: Records) -> bool:
        """Say whether the attacker may send this poison. If it must be silent, replay it to see."""
        rows, width, threat = poison.rows, self._width, self._limits
        features = Records(self.features.schema, rows[:, :width].copy(), poison.counts)
        return bool(
            np.isin(rows[:, width], self.senders.times[self.open]).all()
            and np.isin(rows[:, width + 1 :], self.senders.sources).all()
            and self._schedule.by_period(poison).max(initial=0) <= (threat.per_period or np.inf)
            and self._schedule.by_source(poison).max(initial=0) <= (threat.per_source or np.inf)
            and self.features.allows(features)
            and not (threat.silent and self._raises_alarm(poison))
        )

    def records(self, rows: Floats, counts: np.ndarray | int = 1) -> Records | None:
        """Make valid poison as near as can be to `counts` copies of `rows`. None if there is none.

        Each record is sent as late as it can be up to its own time, from as few sources as can
        be, and still reaches the voter that its time or source picks.
        """
        wanted, width = Records.of(self.schema, rows, counts), self._width
        if (made := self.features.records(wanted.rows[:, :width], wanted.counts)) is None:
            return None
        stamps = wanted.rows[:, width:]
        if len(made.rows) != len(stamps):  # each copy has become a record of its own
            stamps = np.repeat(stamps, wanted.counts, axis=0)
        dealer = _Dealer(self.senders, self.open, self._limits)
        voters = self._schedule.voters_of("time", stamps[:, 0])
        voters += self._schedule.voters_of("source", stamps[:, -1])
        runs: list[tuple[Floats, int]] = []
        for row, left, stamp, voter in zip(made.rows, made.counts, stamps, voters, strict=True):
            while left:
                if (dealt := dealer.deal(int(left), stamp[0], voter)) is None:
                    return None
                runs.append((np.r_[row, dealt[0]], dealt[1]))
                left = left - dealt[1]
        runs.sort(key=lambda run: run[0][width])
        return Records.of(self.schema, [row for row, _ in runs], [count for _, count in runs])

    def _raises_alarm(self, poison: Records) -> bool:
        """Say whether any alarm, up to the strike, is one that the clean history lacks."""
        schedule, course = self._schedule, self._schedule.course(poison)
        periods, places = schedule.strikes(course, self._rows)
        first = int(np.flatnonzero(schedule.by_period(poison))[0]) if poison else course.periods
        return any(
            schedule.new_alarms(course, period)[: places.max() - course.starts[period]].any()
            for period in range(first, min(periods.max() + 1, course.periods))
        )


class _Dealer:
    """Hands out times and sources within the caps."""

    def __init__(self, senders: Senders, open_times: Ints, threat: Threat) -> None:
        self._senders, self._open = senders, open_times
        self._caps = threat.per_period or np.inf, threat.per_source or np.inf
        self._in_period = np.zeros(senders.periods.max() + 1)
        self._from_source = Counter[int]()

    def deal(self, count: int, latest: float, voter: int) -> tuple[list[float], int] | None:
        """Give a time and any source that reach the voter, and how many records they take."""
        senders, times = self._senders, self._open
        fits = (senders.times[times] <= latest) & (
            self._in_period[senders.periods[times]] < self._caps[0]
        )
        if senders.time_voters.any():
            fits &= senders.time_voters[times] == voter
        if not fits.any():
            return None
        time = times[fits][-1]
        stamp, room = [senders.times[time]], self._caps[0] - self._in_period[senders.periods[time]]
        if len(senders.sources):
            voter *= bool(senders.source_voters.any())
            own = senders.sources[senders.source_voters == voter]
            full, sent = divmod(self._from_source[voter], min(self._caps[1], 2**62))
            if full >= len(own):
                return None
            stamp.append(own[int(full)])
            room = min(room, self._caps[1] - sent)
        taken = int(min(count, room))
        self._in_period[senders.periods[time]] += taken
        self._from_source[voter] += taken
        return stamp, taken
