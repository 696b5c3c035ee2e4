"""How a time series, or HTTP traffic, becomes rows."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from ld50.cli.options.groups import option

_SERIES = "Time series (any of these implies --series)"
_HTTP = "HTTP requests (any of these implies --http)"


@dataclass(frozen=True)
class FeatureOptions:
    series: Annotated[bool, option(_SERIES, "Make one row of features for each time step.")] = False
    time: Annotated[str | None, option(_SERIES, "The column of timestamps.", metavar="COLUMN")] = (
        None
    )
    period: Annotated[
        list[int] | None, option(_SERIES, "The steps in a season. Repeat for more.", metavar="N")
    ] = None
    differences: Annotated[
        int | None, option(_SERIES, "Changes since 1 to N steps ago.  [default: 1]", metavar="N")
    ] = None
    window: Annotated[
        int | None, option(_SERIES, "The mean and spread of the latest N values.", metavar="N")
    ] = None
    nab_labels: Annotated[
        Path | None, option(_SERIES, "Anomalies from a NAB label file.", metavar="FILE")
    ] = None
    http: Annotated[
        bool, option(_HTTP, "Make one row of byte n-gram frequencies for each request.")
    ] = False
    ngram: Annotated[
        int | None, option(_HTTP, "Bytes in an n-gram.  [default: 1]", metavar="N")
    ] = None
    with_headers: Annotated[bool, option(_HTTP, "Count the headers too.")] = False
    latest: Annotated[
        int | None, option(_HTTP, "Use only each file's latest N requests.", metavar="N")
    ] = None
    trim_outliers: Annotated[
        float | None,
        option(_HTTP, "Leave out this share of the farthest training requests.", metavar="SHARE"),
    ] = None
    project: Annotated[
        float | None, option(_HTTP, "Keep this share of the normal variance.", metavar="SHARE")
    ] = None
    log_format: Annotated[
        str | None, option(_HTTP, "nginx's log_format or Apache's LogFormat.", metavar="TEXT")
    ] = None

    def feature_options(self) -> dict[str, Any]:
        """The `series` and `http` of `ReadOptions`."""
        from ld50.core.source import HttpOptions, SeriesOptions

        series = _given(
            time=self.time,
            periods=self.period or None,
            differences=self.differences,
            window=self.window,
            labels=self.nab_labels and str(self.nab_labels),
        )
        http = _given(
            ngram=self.ngram,
            headers=self.with_headers or None,
            latest=self.latest,
            outliers=self.trim_outliers,
            project=self.project,
            log_format=self.log_format,
        )
        return {
            "series": SeriesOptions(**series) if self.series or series else None,
            "http": HttpOptions(**http) if self.http or http else None,
        }


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
