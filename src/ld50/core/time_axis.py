"""The times of a series' samples: as numbers, as a report stores them, and as a pandas index."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveInt

from ld50.core.arrays import Ints
from ld50.core.base_models import Stored

Ticks = NDArray[Any]
"""Times as numbers: the index's own, or counts of a timestamp's unit."""

_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_UNIX_YEARS = 6e8, 5e9
"""Numbers between these are taken for Unix seconds: 1989 to 2128."""


class TimeAxis(Stored):
    """The time of each sample of an audit, by the sample's number from 0."""

    name: str | None
    dtype: str = Field(pattern=r"^(int64|float64|(datetime64|timedelta64)\[(s|ms|us|ns)\])$")
    zone: str | None
    runs: tuple[tuple[int | float, int, PositiveInt], ...] = Field(min_length=1)
    """The first time, the step and the count of each evenly spaced run."""

    @classmethod
    def of(cls, index: Any, ticks: Ticks) -> Self:
        """Store these times, which have the type of the pandas index."""
        whole = ticks.dtype.kind == "i"
        steps = np.diff(ticks, append=ticks[-1]) if whole else np.zeros(len(ticks), np.int64)
        starts = np.flatnonzero(np.append(True, (steps[1:] != steps[:-1]) | (not whole)))
        columns = ticks[starts], steps[starts], np.diff(starts, append=len(ticks))
        zone, is_time = getattr(index, "tz", None), index.dtype.kind in "mM"
        return cls(
            name=None if index.name is None else str(index.name),
            dtype=str(np.dtype(f"{index.dtype.kind}8[{index.unit}]") if is_time else ticks.dtype),
            zone=None if zone is None else getattr(zone, "key", None) or "UTC",
            runs=tuple(zip(*(column.tolist() for column in columns), strict=True)),
        )

    @property
    def tick_seconds(self) -> float | None:
        """How long a tick lasts. None if the times are plain numbers."""
        if unit := self.dtype.partition("[")[2].rstrip("]"):
            return _SECONDS[unit]
        first = self.runs[0][0]
        return next((s for s in (1.0, 1e-3) if _UNIX_YEARS[0] < first * s < _UNIX_YEARS[1]), None)

    def ticks(self, samples: Ints) -> Ticks:
        """Give the times of the samples with these numbers."""
        firsts, steps, counts = map(np.array, zip(*self.runs, strict=True))
        starts = np.cumsum(counts) - counts
        run = np.searchsorted(starts, samples, side="right") - 1
        return np.asarray(firsts[run] + steps[run] * (samples - starts[run]))

    def index(self, ticks: Ticks) -> Any:
        """Turn times into a pandas index like the user's."""
        import pandas as pd

        index = pd.Index(ticks.astype(self.dtype), name=self.name)
        return index.tz_localize("UTC").tz_convert(self.zone) if self.zone else index


def usual_step(ticks: Ticks) -> Any:
    """Give the median gap between different times, or 1 if there is none.

    >>> int(usual_step(np.array([0, 5, 5, 10, 40])))
    5
    """
    gaps = np.diff(ticks)
    gaps = gaps[gaps > 0]
    return np.partition(gaps, len(gaps) // 2)[len(gaps) // 2] if len(gaps) else 1


def step_numbers(ticks: Ticks, step: float) -> Ints:
    """Number the steps. Each gap is rounded, so that jitter and short months never add up.

    >>> step_numbers(np.array([0, 11, 19, 50]), 10).tolist()
    [0, 1, 2, 5]
    """
    return np.cumsum(np.rint(np.diff(ticks, prepend=ticks[:1]) / step), dtype=np.int64)
