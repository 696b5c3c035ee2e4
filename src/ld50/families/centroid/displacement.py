"""The task that every centroid attack and proof works on: displace the centre to the target.

Everything here is in the detector's own features, after any preprocessing.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from ld50.core.arrays import Floats, Ints
from ld50.core.problem import Problem
from ld50.detectors.schedules.traffic import Traffic
from ld50.families.centroid.detector import target_features, traffic_of
from ld50.families.centroid.feature_map import feature_map_of
from ld50.families.centroid.valid_features import ValidFeatures
from ld50.kernels.centroid import Rule, Window, distance, size_of

LONGEST_STREAM = 10_000_000
"""No attack is followed further than this many records, benign ones included."""


@dataclass(frozen=True, eq=False)
class DisplacementTask:
    """Bring the centre of `window` within `radius` of `target`. Attackers work on a copy."""

    window: Window
    radius: float
    target: Floats
    domain: ValidFeatures
    traffic: Traffic
    margin: float
    """How far inside the ball poison and target stay, against rounding on the way."""
    rounding: float = 0.0
    """How far features may move when they are turned into a record and back."""
    out_of_time: Callable[[], bool] = bool
    """Asked as an attack goes on. The default, `bool()`, is always False."""

    @classmethod
    def of(cls, problem: Problem) -> Self:
        """Restate an audit's problem in the centroid's features."""
        centroid, target = problem.detector.clean.centroid, target_features(problem)
        window, radius = centroid.window_, centroid.radius_
        sizes = np.maximum(np.abs(window.centre), np.abs(target)) + radius
        domain = ValidFeatures.free(len(target))
        if mapping := feature_map_of(problem):
            domain = mapping.valid_features(problem.valid)
            sizes += np.abs(mapping.origin)
            sizes += np.abs(mapping.scale * mapping.base[mapping.source])
        precision = np.float32 if problem.data.schema.single_precision.any() else np.float64
        rounding = 4 * float(np.finfo(precision).eps * np.linalg.norm(sizes))
        margin = min(1e-9 * radius + rounding, radius / 100)
        return cls(window, radius, target, domain, traffic_of(problem), margin, rounding)

    @classmethod
    def plain(cls, rule: Rule, rows: Floats, target: Floats, radius: float, seed: int = 0) -> Self:
        """Set up the paper's task, in which any point is valid and no benign record arrives."""
        window, domain = Window.of(rule, rows, seed), ValidFeatures.free(len(target))
        return cls(window, radius, target, domain, Traffic(rows, 1.0, seed), 1e-9 * radius)

    @property
    def size(self) -> int:
        """The paper's N: how many records the centre is the mean of."""
        return size_of(self.window)

    @property
    def displacement(self) -> float:
        """The paper's D: how many radii the centre must move."""
        return distance(self.target, self.window.centre) / self.radius - 1

    @property
    def unconstrained(self) -> bool:
        """Whether every point that an attack could want to send is valid."""
        return self.domain.contains_ball(self.window.centre, (self.displacement + 3) * self.radius)

    def remaining(self, window: Window) -> float:
        """Give how far this window's centre has yet to go. At 0 or less the target is hidden."""
        return distance(self.target, window.centre) - (self.radius - self.margin)

    def pull(self, window: Window) -> Floats:
        """Give the move of one window point that would put this window's centre on the target."""
        return size_of(window) * (self.target - window.centre)

    def most_poison(self, limit: int) -> int:
        """Cap a number of poison records, so that the whole stream can still be simulated."""
        return min(limit, int(LONGEST_STREAM * self.traffic.share))


@dataclass(frozen=True, eq=False)
class PoisonPlan:
    """Points to send, each so many times in a row, and whether they hide the target."""

    points: Floats
    counts: Ints
    arrived: bool

    @classmethod
    def of(cls, points: list[Floats], task: DisplacementTask, window: Window) -> Self:
        """Make the plan that sends each point once, and has left `window` as it is."""
        rows = np.reshape(points, (-1, len(task.target)))
        return cls(rows, np.ones(len(rows), np.int64), bool(points) and task.remaining(window) <= 0)

    def __len__(self) -> int:
        return int(self.counts.sum())


Attacker = Callable[[DisplacementTask, int], PoisonPlan]
"""Plans poison for a task, given the most records to send."""


class StallCheck:
    """Tells an attack when to give up, because the centre has all but stopped."""

    def __init__(self, task: DisplacementTask, limit: int, patience: int = 0) -> None:
        """The first `patience` records are sent at any pace."""
        self._task, self._limit, self._patience = task, limit, patience
        self._sent, self._remaining = 0, task.remaining(task.window)
        # Benign records make the centre wander, so the pace is then judged over longer.
        self._period = (2 if task.traffic.share == 1 else 4) * max(task.size, 100)

    def stalled(self, sent: int, remaining: float) -> bool:
        """Say whether time is up, or the centre is too slow to arrive within the limit."""
        if sent - self._sent < self._period:
            return self._task.out_of_time()
        pace = (self._remaining - remaining) / (sent - self._sent)
        self._sent, self._remaining = sent, remaining
        slow = pace * self._task.size < 1e-3 * self._task.radius
        return sent > self._patience and slow and 4 * pace * (self._limit - sent) < remaining
