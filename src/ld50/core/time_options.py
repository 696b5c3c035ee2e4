"""`ld50.Schedule`: when a detector is retrained, and on what."""

import re
from datetime import timedelta
from numbers import Integral
from typing import Any, Literal, Self

from pydantic import field_validator, model_validator

from ld50.core.base_models import Settings
from ld50.core.errors import InputError
from ld50.core.formatting import counted
from ld50.core.options import Seed

_SECONDS = {"D": 86_400, "h": 3600, "min": 60, "s": 1}
_DURATION = re.compile(r"(\d{1,9}) ?(w|weeks?|d|days?|h|hours?|min|minutes?|s|seconds?)", re.I)
_LONGEST = timedelta(days=36_500)


class Schedule(Settings):
    """A detector that is retrained at the start of each period, on the window before it.

    >>> Schedule(time="day", window="2 weeks", every="1D", learns="accepted").describe()
    'every 1D on the accepted rows of the last 14D'
    """

    time: str | None = None
    """The column of times. Without one, the rows are in time order, and lengths count rows."""
    window: str | int
    """What each retrain learns: a duration such as 14D, 36h or 15min, or a count of rows."""
    every: str | int
    """The length of a period: a duration, or a count of rows."""
    learns: Literal["all", "accepted"] = "all"
    """all rows, or only the accepted ones: those that the model of their period passed."""

    @field_validator("window", "every", mode="before")
    @classmethod
    def _one_spelling(cls, length: Any) -> str | int:
        if isinstance(length, str) and length.strip().isdecimal():
            length = int(length)
        if isinstance(length, Integral) and not isinstance(length, bool) and int(length) > 0:
            return int(length)
        span = length if isinstance(length, timedelta) else duration_of(str(length))
        if not span or not timedelta(0) < span <= _LONGEST or span.microseconds:
            raise ValueError("give a duration, such as 14D, 36h, 15min or 30s, or a count of rows")
        seconds = int(span.total_seconds())
        return next(f"{seconds // size}{u}" for u, size in _SECONDS.items() if not seconds % size)

    @model_validator(mode="after")
    def _check_time(self) -> Self:
        if self.time is None and (isinstance(self.window, str) or isinstance(self.every, str)):
            raise InputError("A duration needs a column of times.", mend="Name it with {time}.")
        return self

    @property
    def is_gated(self) -> bool:
        """Whether a flagged row is never learned."""
        return self.learns == "accepted"

    @property
    def counts_rows(self) -> bool:
        """Whether a length is a count of rows, so that poison pushes real rows out of a window."""
        return isinstance(self.window, int) or isinstance(self.every, int)

    def describe(self) -> str:
        """Say when the detector is retrained and on what, in a few words."""
        every, window = (
            length if isinstance(length, str) else counted(length, "row")
            for length in (self.every, self.window)
        )
        return f"every {every} on {'the accepted rows of ' * self.is_gated}the last {window}"


class BacktestOptions(Settings):
    """The options of `backtest`."""

    seed: Seed = 0


def duration_of(text: str) -> timedelta | None:
    """Read a duration. None if the text is not one.

    >>> duration_of("36h"), duration_of("1M")
    (datetime.timedelta(days=1, seconds=43200), None)
    """
    if not (match := _DURATION.fullmatch(text.strip())):
        return None
    seconds = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1}[match[2][0].lower()]
    return timedelta(seconds=min(int(match[1]) * seconds, 2 * _LONGEST.total_seconds()))
