"""The problem that every attacker and proof works on, in the detector's own features."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from ld50.core.arrays import Floats, Ints
from ld50.detectors.schedules.traffic import Traffic
from ld50.families.centroid.valid_features import Space
from ld50.kernels.centroid import Rule, Window, distance, size_of

MOST_STREAM = 10_000_000
"""No attack is followed further than this many records, benign ones included."""


@dataclass(frozen=True, eq=False)
class Walk:
    """Bring the centre of `window` within `radius` of `target`. Attackers work on a copy."""

    window: Window
    radius: float
    target: Floats
    space: Space
    traffic: Traffic
    margin: float
    """How far inside the ball poison and target stay, against rounding on the way."""
    out_of_time: Callable[[], bool] = bool
    """Asked as an attack goes on. The default, `bool()`, is always False."""

    @classmethod
    def plain(cls, rule: Rule, rows: Floats, target: Floats, radius: float, seed: int = 0) -> Self:
        """With any point valid, and no benign traffic."""
        window, space = Window.of(rule, rows, seed), Space.free(len(target))
        return cls(window, radius, target, space, Traffic(rows, 1.0, seed), 1e-9 * radius)

    @property
    def size(self) -> int:
        return size_of(self.window)

    @property
    def radii_to_go(self) -> float:
        """The paper's D."""
        return distance(self.target, self.window.centre) / self.radius - 1

    @property
    def unconstrained(self) -> bool:
        """Whether every point that a walk to the target could want is valid."""
        return self.space.holds_ball(self.window.centre, (self.radii_to_go + 3) * self.radius)

    def gap(self, window: Window) -> float:
        """How far this window's centre has yet to go. At 0 or less the target is hidden."""
        return distance(self.target, window.centre) - (self.radius - self.margin)

    def most_poison(self, limit: int) -> int:
        return min(limit, int(MOST_STREAM * self.traffic.share))


@dataclass(frozen=True, eq=False)
class Path:
    """Poison as runs of points, whether or not it got there."""

    points: Floats
    counts: Ints
    arrived: bool

    @classmethod
    def of(cls, points: list[Floats], walk: Walk, window: Window) -> Self:
        rows = np.reshape(points, (-1, len(walk.target)))
        return cls(rows, np.ones(len(rows), np.int64), bool(points) and walk.gap(window) <= 0)

    def __len__(self) -> int:
        return int(self.counts.sum())


Attacker = Callable[[Walk, int], Path]
"""Takes the most records to send."""


class Pace:
    """Tells when to give up: the centre has all but stopped, and at that pace would be far late."""

    def __init__(self, walk: Walk, limit: int, patience: int = 0) -> None:
        """The first `patience` records are sent at any pace."""
        self._walk, self._limit, self._patience = walk, limit, patience
        self._sent, self._gap = 0, walk.gap(walk.window)
        # Benign records make the centre wander, so the pace is then judged over longer.
        self._period = (2 if walk.traffic.share == 1 else 4) * max(walk.size, 100)

    def stalled(self, sent: int, gap: float) -> bool:
        if sent - self._sent < self._period:
            return self._walk.out_of_time()
        pace = (self._gap - gap) / (sent - self._sent)
        self._sent, self._gap = sent, gap
        slow = pace * self._walk.size < 1e-3 * self._walk.radius
        return sent > self._patience and slow and 4 * pace * (self._limit - sent) < gap
