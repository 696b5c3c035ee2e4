"""A detector on a history's schedule, and the problems that are posed on it."""

from dataclasses import dataclass

from ld50.core.problem import Deployment
from ld50.core.records import Training
from ld50.detectors.schedules.over_time import OverTime


@dataclass(frozen=True, eq=False)
class TimedDeployment(Deployment):
    """Its adapter is bound to the first window, and its data is the whole history."""

    schedule: OverTime

    @property
    def data(self) -> Training:
        return self.schedule.history.data
