"""The schedule on which the detector is retrained along a history."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from ld50.cli.options.data import DataOptions
from ld50.cli.options.from_fields import Flag, flags_of
from ld50.cli.options.groups import Group, option
from ld50.cli.options.library import OVER_TIME
from ld50.core.errors import InputError

if TYPE_CHECKING:
    from ld50 import Schedule
    from ld50.core.source import ReadOptions
    from ld50.engine.input_files import InputFiles


def _schedule() -> Group:
    from ld50.core.time_options import Schedule

    def group(time: str | None) -> Group:
        lengths = {name: Flag("LENGTH", name=f"retrain_{name}") for name in ("window", "every")}
        return flags_of(Schedule, OVER_TIME, {"time": time}, **lengths, learns=Flag("WHICH"))

    def build(values: Mapping[str, Any]) -> "Schedule | None":
        if all(values.get(parameter.name) is None for parameter in parameters):
            return None
        return group(values.get("time")).build(values)  # type: ignore[no-any-return]

    return Group(parameters := group(None).parameters, build)


@dataclass(frozen=True, kw_only=True)
class ScheduleOptions:
    """The schedule, if one is given, and the column of sources."""

    schedule: Annotated["Schedule | None", _schedule]
    source: Annotated[
        str | None, option(OVER_TIME, "The column of each row's sender.", metavar="COLUMN")
    ] = None

    def read(
        self, data: DataOptions, detector: Any, sample: Path | None = None, samples: bool = False
    ) -> "InputFiles":
        """Read the files for this detector, with the columns of times and sources."""
        from ld50.engine.input_files import InputFiles

        options = self._for_history(data.reading.read_options(detector), data, detector)
        return InputFiles.read(options, data.data, data.targets, sample, samples)

    def keywords(self, files: "InputFiles") -> dict[str, Any]:
        """Give the library's keywords, with the columns as the file spells them."""
        roles = files.data.roles
        schedule = self.schedule and self.schedule.model_copy(update={"time": roles.get("time")})
        return {"schedule": schedule, "source": roles.get("source", self.source)}

    def _for_history(self, read: "ReadOptions", data: DataOptions, detector: Any) -> "ReadOptions":
        if (schedule := self.schedule) is None:
            return read
        from ld50.engine.over_time.clean_run import source_for

        only_time = data.reading.of_series.model_fields_set <= {"time"}
        if read.http is None and only_time and not data.reading.series:
            source = source_for(detector, schedule, self.source)
            return read.model_copy(update={"series": None, "time": schedule.time, "source": source})
        if self.source or isinstance(schedule.window, str) or isinstance(schedule.every, str):
            raise InputError(
                "Rows that are made from a series or from requests have no time or source. Give "
                "the schedule's lengths as counts of rows."
            )
        return read
