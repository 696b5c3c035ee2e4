"""Spikes and shapes of poison: the general ones, and those that the rules' own spans suggest."""

from collections.abc import Iterator
from functools import partial
from itertools import compress

import numpy as np

from ld50.core.arrays import Ints
from ld50.core.bisection import between
from ld50.core.time_axis import step_numbers
from ld50.detectors.prometheus.spans import stated
from ld50.families.prometheus.trials import RuleTrials, Search
from ld50.routes.series.shapes import FAR, Shape, shapes, spikes
from ld50.routes.series.trials import Alteration

_HEIGHTS = (1.05, 30, 30_000)
"""The greatest moves the mean of the longest range that promtool can hold."""
_MOST_LAGS = 4
_RUNG, _RUNGS_A_CALL = 4, 2
_COUNTS_A_CALL, _PARTS = 16, 8


def lagged(trials: RuleTrials) -> list[Ints]:
    """List the places that can be altered, latest first, from behind each of the rules' spans.

    An offset keeps the latest samples out of a range. In a short range they would raise the level
    that is judged, along with the band.
    """
    detector, history, start = trials.detector, trials.problem.data, trials.problem.valid.start
    steps = step_numbers(np.r_[history.ticks[:start], trials.problem.incident.ticks], history.step)
    offsets, ranges = (
        [*map(detector.steps, stated(detector.selection, kind))] for kind in ("offset", "range")
    )
    lags = [*offsets, *(span + 1 for span in ranges if span < detector.window)]
    # Behind a season's offset, the samples that count lie under the incident's own.
    lags += [offset - len(trials.problem.incident.ticks) + 1 for offset in offsets]
    behind = steps[start] - steps[trials.latest]
    found = (trials.latest[behind >= lag] for lag in dict.fromkeys(lags) if lag > 1)
    return [places for places in found if len(places)][:_MOST_LAGS]


def one_spike(trials: RuleTrials) -> Search:
    """Try single samples."""
    if trials.limit > 0:
        late = [trials.at(places[:1], h) for places in lagged(trials) for h in _HEIGHTS]
        yield [("one spike", spike) for spike in (*spikes(trials), *late)]


def search_shapes(trials: RuleTrials) -> Search:
    """Climb to a count at which some shape works, narrow it down, and thin the result."""
    left, low, high = [*shapes(trials), *_lagged_shapes(trials)], 1, None
    while (top := trials.limit + 1 if high is None else min(high, trials.limit + 1)) - low > 1:
        if high is None:
            rungs = _RUNGS_A_CALL if trials.calls_left > 4 else 8
            counts = sorted({min(low * _RUNG**n, top - 1) for n in range(1, rungs + 1)})
        else:
            counts = between(low, top, max(3, _COUNTS_A_CALL // len(left))).tolist()
        outcomes = yield [(route, shape(count)) for count in counts for route, shape in left]
        works = np.reshape([outcome.works for outcome in outcomes], (len(counts), -1))
        place = int(np.append(works.any(axis=1), True).argmax())
        low = [low, *counts][place]
        if place < len(counts):
            high, left = counts[place], [*compress(left, works[place])]
    if high is not None:
        yield from _thin(trials)


def _lagged_shapes(trials: RuleTrials) -> Iterator[tuple[str, Shape]]:
    def level(places: Ints, height: float, count: int) -> Alteration:
        return trials.at(places[:count], height)

    detector, route = trials.detector, "plateau"
    wait = detector.steps(min(rule.duration("for") for rule in detector.selection.alerts))
    for places in (trials.latest, *lagged(trials)):
        if trials.problem.threat.silent and wait:
            route, places = "short bursts", places[np.arange(len(places)) % (wait + 1) < wait]
        yield from ((route, partial(level, places, height)) for height in (_HEIGHTS[0], FAR))


def _thin(trials: RuleTrials) -> Search:
    """Try the best attack without each part of it, with only that part, and with every other."""
    while trials.best is not None and len(trials.best[1]) > 1 and trials.calls_left > 1:
        route, best = trials.best[0], trials.alteration(trials.best[1])
        numbers = np.arange(len(best))
        parts = np.array_split(numbers, min(len(best), _PARTS))
        kept = [np.delete(numbers, part) for part in parts] + parts + [numbers[::2], numbers[1::2]]
        outcomes = yield [(route, Alteration(best.places[k], best.offsets[k])) for k in kept]
        if not any(outcome.works for outcome in outcomes):
            return
