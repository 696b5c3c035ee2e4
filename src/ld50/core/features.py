"""How a time series, or HTTP traffic, becomes rows. A report stores this to build them again."""

from typing import Annotated

from pydantic import Field

from ld50.core.base_models import Settings

LONGEST_NGRAM = 7
"""So that an n-gram fits a signed 64-bit number."""


class SeriesOptions(Settings):
    """One row for each time step. Lengths are counted in steps.

    >>> SeriesOptions(periods=[24, 168]).periods
    (24, 168)
    """

    time: str | None = None
    """The column of timestamps. By default, the one that the file has."""
    periods: tuple[Annotated[int, Field(ge=2)], ...] = ()
    """The lengths of the seasons. With none, the rows have no seasonal residual."""
    differences: int = Field(default=1, ge=0)
    """Changes since 1, 2, ... this many steps ago."""
    window: int = Field(default=0, ge=0)
    """The mean and spread of this many latest values. 0 leaves them out."""
    labels: str | None = None
    """The path of a NAB label file, of points or of windows."""


class HttpOptions(Settings):
    """One row of byte n-gram frequencies for each request."""

    ngram: int = Field(default=1, ge=1, le=LONGEST_NGRAM)
    headers: bool = False
    """Count the headers too, and not only the request line and the body."""
    latest: int | None = Field(default=None, ge=1)
    """Use only this many of each file's latest requests."""
    outliers: float = Field(default=0.0, ge=0, lt=1)
    """The share of the training requests, farthest from their mean, to leave out."""
    project: float | None = Field(default=None, gt=0, le=1)
    """Keep this share of the normal variance, and each target's whole direction."""
    log_format: str | None = None
    """nginx's log_format or Apache's LogFormat, for an access log in no usual format."""


def feature_notes(series: SeriesOptions | None, http: HttpOptions | None) -> tuple[str, ...]:
    """What a reader must know of a result that was found on such rows."""
    notes = []
    if series is not None:
        notes.append(
            "Poison is rows of time-series features, and both bounds count such rows. A real "
            "series may be unable to produce them, and one fake value alters several rows."
        )
    if http is not None:
        notes.append(
            "Poison is rows of n-gram frequencies, not requests. Real requests may be unable to "
            "produce them."
        )
        if http.latest is not None:
            notes.append(f"Only the latest {http.latest:,} requests of each file were used.")
        if http.project is not None:
            notes.append(
                "The projection takes directions away from the attacker. A detector that does not "
                "project can fall to far fewer records: audit it without --project."
            )
    return tuple(notes)
