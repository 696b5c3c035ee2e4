"""The result of `backtest`."""

from dataclasses import dataclass
from typing import Any

from pydantic import computed_field

from ld50.core.arrays import Mask
from ld50.core.base_models import Stored
from ld50.core.results.base import Result
from ld50.core.results.report import DetectorInfo
from ld50.core.time_options import Schedule


class Tally(Stored):
    """The alarms on some rows. With no label, every row counts as normal."""

    normal: int
    false_alarms: int
    anomalous: int
    caught: int
    incidents: int
    incidents_caught: int
    """Those with an alarm on at least one of their rows."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def false_alarm_rate(self) -> float | None:
        """The share of the normal rows that are flagged, if there are any."""
        return self.false_alarms / self.normal if self.normal else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def recall(self) -> float | None:
        """The share of the anomalous rows that are flagged, if there are any."""
        return self.caught / self.anomalous if self.anomalous else None


class Period(Tally):
    """The alarms in one period."""

    start: str
    never_retrained: Tally


@dataclass(frozen=True, repr=False, eq=False)
class Backtest(Result):
    """How a detector fares along a history with no poison, pooled over all later rows."""

    detector: DetectorInfo
    schedule: Schedule
    rows: int
    """Of the whole history, with its first window."""
    retrained: Tally
    never_retrained: Tally
    """The same rows, all judged by the first window's model."""
    periods: tuple[Period, ...]
    flagged: Mask
    """For each row, in the order given. Those of the first window are not judged, and so False."""
    complete: bool = True
    """False if the time limit left periods out."""
    notes: tuple[str, ...] = ()

    @property
    def false_alarm_rate(self) -> float | None:
        return self.retrained.false_alarm_rate

    @property
    def recall(self) -> float | None:
        return self.retrained.recall

    @property
    def incidents(self) -> int:
        return self.retrained.incidents

    @property
    def incidents_caught(self) -> int:
        return self.retrained.incidents_caught

    def to_dict(self) -> dict[str, Any]:
        return {
            "complete": self.complete,
            "detector": self.detector.model_dump(mode="json"),
            "schedule": self.schedule.model_dump(),
            "rows": self.rows,
            **self.retrained.model_dump(),
            "never_retrained": self.never_retrained.model_dump(),
            "periods": [period.model_dump() for period in self.periods],
            "notes": list(self.notes),
        }

    def to_frame(self) -> Any:
        """Return a pandas frame with one row for each period."""
        import pandas as pd

        return pd.json_normalize([period.model_dump() for period in self.periods]).set_index(
            "start"
        )
