"""Rules that watch one series: its samples on promtool's even steps, beside the other series."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ld50.core.arrays import Floats, Ints
from ld50.core.errors import InputError
from ld50.core.time_axis import step_numbers, usual_step
from ld50.detectors.prometheus.promql import milliseconds
from ld50.detectors.prometheus.replay import LOOKBACK_MS, Answers, Replayer
from ld50.detectors.prometheus.selection import Selection

_MOST_EVALUATIONS = 1_000_000
_MOST_JITTER = 0.25
"""Of a step. A scrape is seldom on time."""
_MOST_UNEVEN = 0.05


@dataclass(frozen=True, eq=False)
class Timed:
    """The samples of a series, oldest first."""

    times: Ints
    """In Unix milliseconds."""
    values: Floats

    @classmethod
    def of(cls, series: Any) -> Self:
        """Convert a pandas Series, without its missing values."""
        if not isinstance(series.index, pd.DatetimeIndex):
            raise no_times()
        series = series.dropna().sort_index()
        return cls(series.index.as_unit("ms").asi8, series.to_numpy(float))


class Watch:
    """Replays versions of a series that begin like `series`, and have its step."""

    def __init__(
        self,
        selection: Selection,
        series: Timed,
        others: Sequence[Timed],
        interval_ms: int | None,
        place: str,
    ) -> None:
        self.selection, self._others = selection, others
        self._end_ms, self.step_ms = series.times[-1], _step_of(series.times)
        self.uneven = _count_uneven(series.times, self.step_ms)
        """How many samples are no whole number of steps after the one before."""
        start_ms = int(series.times[0])
        interval_ms = interval_ms or _stated_interval(selection, self.step_ms) or self.step_ms
        self.replayer = Replayer(selection, start_ms, self.step_ms, interval_ms, place)

    def ask(
        self,
        versions: Sequence[Timed],
        first: int = 0,
        operands: Sequence[str] = (),
        exact: bool = False,
    ) -> list[Answers]:
        """Replay the versions in one call, and give the answers for their samples from `first` on.

        They must have the same times up to that sample. See `Replayer.ask`.
        """
        slots = [step_numbers(version.times, self.step_ms) for version in versions]
        length = max(own[-1] for own in slots) + 1
        if (
            count := length * max(1, self.step_ms // self.replayer.interval_ms)
        ) > _MOST_EVALUATIONS:
            raise InputError(
                f"The rules would be evaluated {count:,} times in each replay, and the limit is "
                f"{_MOST_EVALUATIONS:,}. Export a shorter stretch, or one with a longer step."
            )
        rows = [np.full(own[-1] + 1, np.nan) for own in slots]
        for row, own, version in zip(rows, slots, versions, strict=True):
            row[own] = version.values
        longest = max(range(len(rows)), key=lambda at: len(rows[at]))
        others = [
            (self.selection.others[at], self._laid_out(at, versions[longest].times, slots[longest]))
            for at in self.selection.others_read
        ]
        since = min(own[first] for own in slots)
        found = self.replayer.ask(rows, others, since, operands, exact)
        return [
            _at(answers, own[first:] - since) for answers, own in zip(found, slots, strict=True)
        ]

    def _laid_out(self, place: int, times: Ints, steps: Ints) -> Floats:
        """Give another series at each step. One that lasts to the end goes on as it last did."""
        other, length = self._others[place], steps[-1] + 1
        beyond = (other.times - np.clip(other.times, times[0], times[-1])) / self.step_ms
        slots = np.rint(np.interp(other.times, times, steps) + beyond).astype(np.int64)
        values = np.full(length, np.nan)
        inside = (slots >= 0) & (slots < length)
        values[slots[inside]] = other.values[inside]
        if self._end_ms - other.times[-1] < 2 * self.step_ms and 0 < slots[-1] < length:
            rises = np.diff(other.values[-10:]) / np.maximum(np.diff(slots[-10:]), 1)
            rise = np.median(rises) if self.selection.is_counter(place + 1) else 0
            values[slots[-1] :] = other.values[-1] + rise * np.arange(length - slots[-1])
        return values


def no_times() -> InputError:
    """Make the error for a series whose index is no times."""
    return InputError("Prometheus rules need the time of each sample, and this series has none.")


def _at(answers: Answers, slots: Ints) -> Answers:
    """Take the answers at the samples. What fires during a gap counts for the sample before it."""
    return replace(
        answers,
        firing=np.logical_or.reduceat(answers.firing, slots, axis=1),
        operands={text: values[slots] for text, values in answers.operands.items()},
    )


def _stated_interval(selection: Selection, step_ms: int) -> int:
    """Give the shortest interval of the alerts' groups, or else of the other rules'; or 0.

    It is 0 too if the samples lie so far apart that evaluations between them would find none.
    """
    for rules in (selection.alerts, selection.running) if step_ms <= LOOKBACK_MS else ():
        with suppress(ValueError, AttributeError):  # none is stated, or promtool will refuse it
            return min(
                filter(None, (milliseconds(r.group.settings.get("interval")) for r in rules))
            )
    return 0


def _step_of(times: Ints) -> int:
    """Find the series' step, in whole seconds if that fits. Refuse a series that has none."""
    if len(times) < 2:
        raise InputError("Prometheus rules need a series of at least two samples.")
    usual = int(usual_step(times))
    step = whole if abs((whole := round(usual, -3)) - usual) <= 0.05 * usual else usual
    if step < 2 or _count_uneven(times, step) > max(1, _MOST_UNEVEN * len(times)):
        raise InputError(
            f"promtool needs evenly spaced samples, and {_count_uneven(times, step):,} of these "
            f"are no whole number of steps of {step / 1000:g} s apart. Export with a fixed step."
        )
    return step


def _count_uneven(times: Ints, step: int) -> int:
    steps = np.diff(times) / step
    return int((abs(steps - np.maximum(np.rint(steps), 1)) > _MOST_JITTER).sum())
