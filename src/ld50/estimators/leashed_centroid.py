"""A centroid that follows the stream freely only near a slow anchor."""

import time
from typing import Any

import numpy as np

from ld50.core.arrays import Floats, Mask
from ld50.estimators.online_centroid import OnlineCentroid
from ld50.estimators.parameters import check_parameter, is_between
from ld50.kernels.centroid import distance
from ld50.kernels.compiling import kernel


class LeashedCentroid(OnlineCentroid):
    """An `OnlineCentroid` whose centre must stay near a second, slower running mean.

    It learns from every record, and one beyond the radius counts as if it lay on it. So benign
    traffic pulls back however far the centre has gone, and lasting anomalies are slowly learned.

    Args:
        leash: How far the centre may be from the anchor, in radii.
        slowness: The anchor is a running mean too, over this many times the window. It learns
            from the records and not from the centre, or benign traffic would finish a push.
        rate: The records a second of ordinary traffic. If given, faster arrivals do not move the
            anchor, so a flood has to last as long as the same traffic would.
        radius, window, false_alarms: As for `OnlineCentroid`.

    Attributes:
        anchor_: The slow mean, which the centre stays near.
        centre_, radius_: As for `OnlineCentroid`.

    >>> detector = LeashedCentroid(radius=1.0, leash=0.25, slowness=10).fit(np.zeros((100, 1)))
    >>> detector.partial_fit(np.full((100, 1), 9.0)).centre_.round(2)  # 1.0 with no leash
    array([0.35])
    """

    rule = "average"

    def __init__(
        self,
        leash: float = 0.25,
        slowness: float = 10.0,
        rate: float | None = None,
        radius: float | None = None,
        window: int | None = None,
        false_alarms: float = 0.02,
    ) -> None:
        self.leash = leash
        self.slowness = slowness
        self.rate = rate
        self.radius = radius
        self.window = window
        self.false_alarms = false_alarms

    def now(self) -> float:
        """Give the time in seconds, for `rate`. Override it to replay traffic by its timestamps."""
        return time.time()

    def _start(self, rows: Any) -> None:
        super()._start(rows)
        self.anchor_ = self.centre_
        self._credit, self._last_time = 0.0, self.now()

    def _learn(self, rows: Floats) -> Mask:
        step, leash = 1 / self.window_.capacity, self.leash * self.radius_
        slow_step = step / self.slowness * self._credited(len(rows)) / len(rows)
        centre = self.window_.centre
        return _follow(rows, centre, self.anchor_, self.radius_, leash, step, slow_step)

    def _credited(self, records: int) -> float:
        """Give how many of the records could have arrived by now at `rate`."""
        if self.rate is None:
            return records
        now = self.now()
        earned = self._credit + self.rate * max(now - self._last_time, 0.0)
        spent = min(earned, records)
        # A quiet spell saves up for one window at most.
        self._credit = min(earned - spent, self.window_.capacity)
        self._last_time = max(now, self._last_time)
        return spent

    def _check_parameters(self) -> None:
        super()._check_parameters()
        is_slower = self.slowness == 1 or is_between(self.slowness, 1)
        check_parameter(self, "slowness", is_slower, "at least 1")
        check_parameter(self, "leash", is_between(self.leash, 0), "a number above 0")
        if self.rate is not None:
            check_parameter(self, "rate", is_between(self.rate, 0), "a number above 0")


@kernel
def _follow(
    rows: Floats,
    centre: Floats,
    anchor: Floats,
    radius: float,
    leash: float,
    step: float,
    slow_step: float,
) -> Mask:
    """Move the anchor and the centre for each row, in place. Say which rows were normal."""
    normal = np.empty(len(rows), np.bool_)
    for i in range(len(rows)):
        gap = distance(rows[i], centre)
        normal[i] = gap <= radius
        _move(anchor, rows[i], slow_step * radius / max(distance(rows[i], anchor), radius))
        _move(centre, rows[i], step * radius / max(gap, radius))
        _move(centre, anchor, 1 - leash / max(distance(centre, anchor), leash))
    return normal


@kernel
def _move(point: Floats, toward: Floats, share: float) -> None:
    for k in range(len(point)):
        if share > 0:  # an infinite gap gives a share of 0, and their product is no number
            point[k] += share * (toward[k] - point[k])
