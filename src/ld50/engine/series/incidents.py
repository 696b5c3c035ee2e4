"""The incidents that an audit makes up where none is given or labelled."""

from collections.abc import Iterator

import numpy as np

from ld50.core.arrays import Floats, spread_of
from ld50.core.series import Incident, SeriesDetector
from ld50.data.series.metrics import LONGEST_MADE

HEIGHTS, FEWER_HEIGHTS = (6, 10, 20), (6, 20)
"""In standard deviations of the latest window: for one metric, and for each of many."""
SHIFT = 12
"""A level shift lasts so many samples beyond those that an alarm takes."""


def made_incidents(
    detector: SeriesDetector, metric: int, first: int, is_alone: bool
) -> Iterator[Incident]:
    """Make spikes and level shifts that follow the history. Samples are numbered from `first`."""
    history, length = detector.data, detector.consecutive
    recent = history.normal_before(len(history), detector.window)
    level, spread = recent.mean(axis=0), _spread(recent, history.values)
    for kind, count in ("spike", length), ("level shift", length + SHIFT - 1):
        numbers = first + np.arange(min(count, LONGEST_MADE))
        ticks = history.axis.ticks(numbers)
        for height in HEIGHTS if is_alone else FEWER_HEIGHTS:
            change = detector.side * height * spread
            away = np.where(change > 0, np.ceil(level + change), np.floor(level + change))
            values = np.tile(np.where(history.whole, away, level + change), (len(numbers), 1))
            rows = np.column_stack([numbers, values])
            rows[:, 1:] = history.schema.rounded(rows)[:, 1:]
            name = f"{'downward ' * (detector.side < 0)}{kind} of {height} deviations"
            yield Incident(rows, name, metric=metric, start=len(history), ticks=ticks)


def is_tall(incident: Incident, detector: SeriesDetector) -> bool:
    """Say whether an incident goes at least as far as the lowest that is made up."""
    recent = detector.data.normal_before(incident.start, detector.window)
    distances = np.abs(incident.values - recent.mean(axis=0))
    return bool((distances >= HEIGHTS[0] * _spread(recent, detector.data.values)).any())


def _spread(recent: Floats, values: Floats) -> Floats:
    """Give each metric's deviation: if it is 0 of late, the whole history's, and failing that 1."""
    return np.where(np.ptp(recent, axis=0) > 0, spread_of(recent), spread_of(values))


def peak_of(incident: Incident, detector: SeriesDetector) -> tuple[Floats, int, int]:
    """Give the usual level before an incident, and the row and column farthest from it."""
    recent = detector.data.normal_before(incident.start, detector.window)
    level = recent.mean(axis=0)
    distances = np.abs(incident.values - level) / spread_of(recent)
    row, column = divmod(int(distances.argmax()), len(level))
    return level, row, column
