"""Riding the edge of the band that the rules draw.

Each altered sample moves the edge for the later ones. So a ride is put on the edge of its last
replay again and again, and settles from below, where it raises no alarm. Rides of several lengths
settle side by side. Once one hides the incident, shorter ones start from it.
"""

import numpy as np

from ld50.core.arrays import Floats, Ints
from ld50.core.series import Verdicts
from ld50.families.prometheus.trials import EDGE, RuleTrials, Search
from ld50.routes.series.shapes import seasons

Rides = dict[int, Floats]
"""By length: the heights of so many of the latest places, latest first."""

_RIDES, _SPREAD = 10, 40
_INSIDE, _SETTLED = 1e-7, 1e-3
_WARM_START = 0.98
"""Of the longer ride's heights, so that a shorter one also starts from below."""


def ride_the_edge(trials: RuleTrials) -> Search:
    """Find the shortest ride that hides the incident."""
    places, start = _places(trials), trials.problem.valid.start
    # Who can only add load widens a band downwards by riding its upper edge.
    side = -1 if trials.peak[0] < 0 and trials.problem.threat.add_only else 1
    longest = min(trials.limit, len(places))
    if not longest or not np.isfinite(trials.edges(trials.problem.clean, side)[places]).any():
        return

    def on_edge(length: int, verdicts: Verdicts) -> Floats:
        own = places[:length]
        edge, clean = side * trials.edges(verdicts, side)[own] - _INSIDE, side * trials.heights[own]
        return np.asarray(side * np.where(np.isfinite(edge), np.maximum(edge, clean), clean))

    lengths = np.geomspace(max(1, longest / _SPREAD), longest, _RIDES).round().astype(int)
    rides = {length: on_edge(length, trials.problem.clean) for length in lengths.tolist()}
    while rides:
        outcomes = yield [(EDGE, trials.at(places[:n], ride)) for n, ride in rides.items()]
        found = {n: outcome.verdicts for n, outcome in zip(rides, outcomes, strict=True)}
        moved = {n: on_edge(n, verdicts) for n, verdicts in found.items()}
        is_settled = all(np.abs(moved[n] - rides[n]).max() < _SETTLED for n in rides)
        if hiding := [n for n, verdicts in found.items() if not verdicts.alarms[start:].any()]:
            moved = _around(moved, min(hiding))
        if trials.best is not None and trials.best[0] != EDGE:
            # One ride that is too long stays, for shorter ones to start from.
            longest = min((n for n in moved if n > trials.limit), default=trials.limit)
            is_beaten = trials.limit < 2 or trials.calls_left < 2
            moved = {} if is_beaten else {n: ride for n, ride in moved.items() if n <= longest}
        rides = {} if is_settled and moved.keys() <= rides.keys() else moved


def _places(trials: RuleTrials) -> Ints:
    """Choose the places to ride on: the latest, or for a seasonal rule the incident's own slots."""
    return next(seasons(trials), trials.latest) if trials.detector.period else trials.latest


def _around(rides: Rides, enough: int) -> Rides:
    """Keep the rides near the shortest that hides the incident, and add some just under it."""
    shorter = sorted(n for n in rides if n < enough)[-4:]
    longer = sorted(n for n in rides if n >= enough)[:3]
    between = np.linspace(max(shorter, default=0), enough, 5)[1:-1].astype(int).tolist()
    fresh = {n: _WARM_START * rides[enough][-n:] for n in between if n}
    return fresh | {n: rides[n] for n in (*shorter, *longer)}
