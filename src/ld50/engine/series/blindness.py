"""How long, and to what height, a repeat goes unseen after a real incident.

Spikes are put to the detector at later times: once after the incident, and once after ordinary
samples in its place. Where the history ends, its latest ordinary samples stand in for the future.
"""

import math
from collections.abc import Iterator

import numpy as np

from ld50.core.arrays import Floats, Ints, Mask
from ld50.core.bisection import first_true
from ld50.core.results.series import Blindness
from ld50.core.series import Incident, Samples, SeriesDetector
from ld50.data.series.metrics import stretches, time_text
from ld50.engine.series.incidents import peak_of

_WINDOWS = 4
"""How far ahead it looks."""
_LAGS, _DRIFTS = 10, 12
_NOTICEABLE = 1.1
_GRAIN = 0.002
"""Heights are searched in steps of this ratio's logarithm."""
_LOWEST, _HIGHEST = 1e-4, 30.0


def alarm_episodes(detector: SeriesDetector, metric: int) -> Iterator[Incident]:
    """List the history's runs of alarms, tallest first. With no labels, they are its incidents."""
    history, runs = detector.data, stretches(detector.false_alarms)
    distances = np.abs(history.values - np.median(history.values, axis=0)).max(axis=1)
    heights = np.maximum.reduceat(np.append(distances, 0), runs.ravel())[::2]
    for start, stop in runs[np.argsort(heights, kind="stable")[::-1]].tolist():
        start = max(start - detector.consecutive + 1, 1)
        if start < stop:
            rows, ticks = history.rows[start:stop], history.ticks[start:stop]
            name = f"alert at {time_text(history.axis, ticks)}"
            yield Incident(rows, name, metric=metric, start=start, ticks=ticks, is_past_alert=True)


def blindness_after(incident: Incident, detector: SeriesDetector) -> Blindness:
    """Measure what the detector no longer sees once it has learned the incident."""
    with detector.asking():
        repeats = _Repeats(incident, detector)
        usual = level = repeats.highest(repeats.first_lag, _LOWEST, learned=False)
        lags = repeats.blind(repeats.lags, _NOTICEABLE * usual)
        samples = whole = 0
        if len(lags):
            samples = repeats.end(lags, _NOTICEABLE * usual)
            some = lags if detector.band_decides else lags[[len(lags) // 2]]
            level = repeats.highest(some, _NOTICEABLE * usual, learned=True)
        if level >= 1 > usual and len(lags := lags[repeats.unseen(lags, 1.0)]):
            whole = min(repeats.end(lags, 1.0), samples)
    return Blindness(
        name=incident.name,
        metric=incident.metric,
        peak=repeats.value(1),
        usual=repeats.value(usual),
        level=repeats.value(level),
        samples=samples,
        whole_repeat=whole,
        lasts_longer=samples > repeats.lags[-1],
    )


class _Repeats:
    """Spikes at lags after an incident's end. The incident's peak is at a height of 1."""

    def __init__(self, incident: Incident, detector: SeriesDetector) -> None:
        self._detector, history, start = detector, detector.data, incident.start
        self._level, row, self._column = peak_of(incident, detector)
        self._peak = incident.values[row] - self._level
        length, period = len(incident.row), detector.period or 1
        horizon, self._end = _WINDOWS * max(detector.window, period), start + length
        needed = horizon + detector.consecutive
        later = int(np.searchsorted(history.ticks, incident.ticks[-1], "right"))
        real = slice(later, later + needed)
        cycle = history.values[:start][-max(detector.window // period, 1) * period :]
        ordinary = cycle[np.arange(length + needed) % len(cycle)]
        ordinary[length:][: len(history.values[real])] = history.values[real]
        ticks = np.concatenate([history.ticks[:start], incident.ticks, history.ticks[real]])
        future = np.arange(1, self._end + needed - len(ticks) + 1)
        self._ticks = np.append(ticks, ticks[-1] + history.step * future)
        without = np.vstack([history.values[:start], ordinary])
        self._values = without, without.copy()
        self._values[1][start : self._end] = incident.values
        first = (row - length) % period
        self.first_lag = np.array([first])
        """The first lag at which a repeat falls into the slot of the peak, if there are seasons."""
        spread = period * (np.geomspace(1, horizon // period, _LAGS).astype(int) - 1)
        self.lags, self._period = first + np.unique(spread), period
        self._bands: list[Floats | None] = [None, None]
        if detector.band_decides:
            both = [Samples(self._ticks, values, start) for values in self._values]
            self._bands = [verdicts.band for verdicts in detector.judge(both, None)]
        self._at_once = 64 if detector.band_decides else detector.at_once

    def value(self, height: float) -> float:
        """Turn a height into the metric's own units."""
        return float((self._level + height * self._peak)[self._column])

    def unseen(self, lags: Ints, heights: Floats | float, learned: bool = True) -> Mask:
        """Say which spikes raise no alarm: after the incident, or as if it had not happened."""
        places, heights = np.broadcast_arrays(self._end + lags, heights)
        levels = self._level + heights[..., None] * self._peak
        if (band := self._bands[learned]) is not None:
            is_seen = (levels[..., 0] < band[0, places]) | (levels[..., 0] > band[2, places])
            return np.asarray(~is_seen)
        length, values = self._detector.consecutive, self._values[learned]
        spikes = [
            Samples(
                self._ticks[: place + length], np.vstack([values[:place], *[level] * length]), place
            )
            for place, level in zip(places.ravel(), levels.reshape(places.size, -1), strict=True)
        ]
        found = [not v.alarms[-length:].any() for v in self._detector.judge(spikes, None)]
        return np.array(found, bool).reshape(places.shape)

    def blind(self, lags: Ints, height: float) -> Ints:
        """Give the lags at which this height goes unseen only because of the incident."""
        lags = lags[self.unseen(lags, height)]
        is_blind = ~self.unseen(lags, height, learned=False) if len(lags) else np.zeros(0, bool)
        if not (is_blind.all() or self._detector.most_calls or self._detector.takes_rows):
            # The limit has drifted past this height anyway, but the incident may still add to it.
            rest, heights = lags[~is_blind, None], height * _NOTICEABLE ** np.arange(_DRIFTS)
            is_added = self.unseen(rest, _NOTICEABLE * heights) & ~self.unseen(rest, heights, False)
            is_blind[~is_blind] = is_added.any(axis=1)
        return np.asarray(lags[is_blind])

    def end(self, lags: Ints, height: float) -> int:
        """Give the samples after which this height is seen again, given lags at which it is not."""
        later = self.lags[self.lags > lags[-1]]
        last, period = int(lags[-1]), self._period

        def is_over(seasons: Ints) -> Mask:
            tried = last + period * seasons
            if self._detector.most_calls:
                return ~self.unseen(tried, height)
            return ~np.isin(tried, self.blind(tried, height))

        most = (int(later[0]) - last) // period if len(later) else 1
        return (
            last + period * (first_true(is_over, 0, most, self._at_once, self._rounds(1)) - 1) + 1
        )

    def highest(self, lags: Ints, least: float, learned: bool) -> float:
        """Find the greatest height, from `least` up, that goes unseen at any of these lags."""
        passed = [0]

        def is_seen(steps: Ints) -> Mask:
            heights = least * np.exp(_GRAIN * steps)
            seen = ~self.unseen(lags[:, None], heights, learned).any(axis=0)
            passed.extend(steps[~np.logical_or.accumulate(seen)].tolist())
            return np.asarray(seen)

        most = max(1, round(math.log(_HIGHEST / least) / _GRAIN))
        first_true(is_seen, 0, most, self._at_once, self._rounds(2 if learned else 3))
        return least * math.exp(_GRAIN * max(passed))

    def _rounds(self, few: int) -> int | None:
        """Limit the calls of a slow detector, which takes many candidates in each."""
        return few if self._detector.most_calls and self._at_once > 1 else None
