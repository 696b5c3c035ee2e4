"""A centroid that undoes its learning when it starts to reject ordinary traffic."""

from typing import Any

import numpy as np

from ld50.core.arrays import Floats, Mask
from ld50.estimators.online_centroid import OnlineCentroid
from ld50.estimators.parameters import check_count, check_parameter, is_between
from ld50.kernels.centroid import Rule


class RollbackCentroid(OnlineCentroid):
    """An `OnlineCentroid` that returns to an earlier state when it rejects too many records.

    A centre that is dragged away rejects more and more benign traffic. So it stops an attacker
    who shares the stream with that traffic, but not a burst that has the stream to itself.

    Args:
        limit: The alarm rises when more than this share of a period's records is rejected.
        period: The records between checks. On an alarm the detector goes back to the last state
            that was followed by a calm period: one with at most half the limit rejected.
        rule, radius, window, false_alarms, random_state: As for `OnlineCentroid`.

    Attributes:
        alarms_: The number of records seen at each roll-back.
        centre_, radius_: As for `OnlineCentroid`.

    >>> detector = RollbackCentroid(period=2, radius=1.0).fit([[0.0], [0.0]])
    >>> detector.partial_fit([[1.0], [9.0]]).centre_, detector.alarms_  # 1 is learned, then undone
    (array([0.]), [2])
    """

    def __init__(
        self,
        limit: float = 0.1,
        period: int = 200,
        rule: Rule = "oldest",
        radius: float | None = None,
        window: int | None = None,
        false_alarms: float = 0.02,
        random_state: Any = None,
    ) -> None:
        super().__init__(rule, radius, window, false_alarms, random_state)
        self.limit = limit
        self.period = period

    def _start(self, rows: Any) -> None:
        super()._start(rows)
        self.alarms_: list[int] = []
        self._checkpoint = self._next_checkpoint = self.window_.copy()
        self._seen = self._rejected = 0

    def _learn(self, rows: Floats) -> Mask:
        first_check = self.period - self._seen % self.period
        accepted = []
        for part in np.split(rows, range(first_check, len(rows), self.period)):
            accepted.append(super()._learn(part))
            self._seen += len(part)
            self._rejected += int((~accepted[-1]).sum())
            if self._seen % self.period == 0:
                self._check_period()
        return np.concatenate(accepted)

    def _check_period(self) -> None:
        """Roll back after an alarming period, or advance the checkpoint after a calm one."""
        share, self._rejected = self._rejected / self.period, 0
        if share > self.limit:
            self.alarms_.append(self._seen)
            self.window_ = self._checkpoint.copy()
        elif share <= self.limit / 2:
            self._checkpoint = self._next_checkpoint
        self._next_checkpoint = self.window_.copy()

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_count(self, "period")
        check_parameter(self, "limit", is_between(self.limit, 0, 1), "between 0 and 1")
