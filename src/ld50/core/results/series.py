"""What a report of a series holds beyond its findings."""

from typing import Self

from pydantic import Field, model_validator

from ld50.core.base_models import Stored
from ld50.core.source import SeriesOptions

Line = tuple[float | None, ...]
"""A value for each point of a picture, or None where there is none."""


class Metric(Stored):
    """One audited metric, or several that the detector judges together."""

    name: str
    samples: int
    missing: int
    """Times at which it has no value. They are passed over."""
    false_alarm_rate: float
    """The share of its judged samples, outside known incidents, that raise an alarm."""
    missed: tuple[str, ...] = ()
    """The labelled or made-up incidents that raise no alarm with no poison."""


class IncidentInfo(Stored):
    """One target. A finding's `position` is the place of its incident in the report."""

    name: str
    metric: int = Field(ge=0)
    """The place of its metric in the report."""
    samples: int
    peak: float
    """Its value farthest from the usual level."""
    is_past_alert: bool = False
    """It is one of the history's own alerts, where no incident was given or labelled."""


class Blindness(Stored):
    """What goes unseen after a real incident, because the detector has learned it.

    A repeat is a spike in the incident's direction, just long enough to raise an alarm.
    """

    name: str
    metric: int = Field(ge=0)
    peak: float
    usual: float
    """The highest repeat that would go unseen had there been no incident."""
    level: float
    """The highest that goes unseen after it."""
    samples: int
    """For how long after its end a repeat that is a tenth higher than `usual` goes unseen."""
    whole_repeat: int
    """For how long one that reaches `peak` does."""
    lasts_longer: bool
    """Whether it was still blind at the last time that was tried."""


class SeriesPicture(Stored):
    """The cheapest attack: the series, the band before and after, and the altered samples."""

    finding: int = Field(ge=0)
    """The place in `Report.findings` of the incident shown."""
    metric: str
    steps: tuple[float, ...] = Field(min_length=1)
    """Each point's time, in steps since the incident began."""
    values: Line
    altered: Line
    before: tuple[Line, Line] | None
    after: tuple[Line, Line] | None
    """The lower and upper edges, if the detector shows a band."""
    alarms: tuple[int, ...]
    """The points that raise an alarm after the attack."""

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        lines = self.values, self.altered, *(self.before or ()), *(self.after or ())
        if any(len(line) != len(self.steps) for line in lines):
            raise ValueError("a line needs a value for each point")
        if not all(0 <= point < len(self.steps) for point in self.alarms):
            raise ValueError("an alarm lies outside the picture")
        return self


class SeriesInfo(Stored):
    """The metrics and incidents of an audit whose poison is altered samples."""

    step_seconds: float | None = Field(gt=0)
    """The usual time between two samples. None if the times are plain numbers."""
    features: SeriesOptions | None
    """How a detector of rows got its features."""
    metrics: tuple[Metric, ...] = Field(min_length=1)
    incidents: tuple[IncidentInfo, ...]
    blindness: tuple[Blindness, ...] = ()
    picture: SeriesPicture | None = None

    @model_validator(mode="after")
    def _check_metrics(self) -> Self:
        places = [each.metric for each in self.incidents] + [each.metric for each in self.blindness]
        if max(places, default=0) >= len(self.metrics):
            raise ValueError("an incident belongs to no metric")
        return self
