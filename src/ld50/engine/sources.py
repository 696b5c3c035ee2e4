"""Recording in a report which files it came from."""

from typing import TYPE_CHECKING

from ld50.core.report import Report

if TYPE_CHECKING:
    from ld50.data.files import FileTable


def with_sources(report: Report, data: "FileTable | None", targets: "FileTable | None") -> Report:
    read = {
        "source": data and data.source,
        "targets_source": targets and targets.source,
        "left_out": report.data.left_out | (data.left_out if data else {}),
    }
    return report.model_copy(update={"data": report.data.model_copy(update=read)})
