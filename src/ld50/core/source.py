"""Which file the data came from and how it became rows, so that it can be read again."""

import re
from typing import Annotated, Any, Literal, Self
from zoneinfo import available_timezones

from pydantic import Field, field_validator, model_validator

from ld50.core.base_models import Settings, Stored

ColumnType = Literal["integer", "float", "text", "category"]
ColumnKey = str | int
"""A column's name, or its position counted from 1. Digits are a position unless they are a name."""
DropCause = Literal["invalid", "latest", "no_history", "where"]
"""Why a reader left a row out: an option, or too few earlier rows in a series."""
CATEGORY_ORDER = "ld50.categories"
"""The key in the `attrs` of a file's frame that lists each text column's categories, as JSON.

It keeps their codes, and so the data's digest, the same however the rows are then split.
"""
GUESSED_UNITS = "ld50.units"
"""The key in those `attrs` for the unit of each column of formatted values that names none."""
OTHER_TRAFFIC = "encrypted, in another protocol, or the end of a request that began earlier"
"""Why a packet of a capture is passed over. That is counted, but is no error."""
LONGEST_NGRAM = 7
"""The most bytes that fit a signed 64-bit number."""


class SeriesOptions(Settings):
    """How a time series is read, and its features for a detector of rows. Lengths are in steps.

    >>> SeriesOptions(periods=[24, 168]).periods
    (24, 168)
    """

    time: str | None = None
    """The column of timestamps. By default, the one that the file has."""
    periods: tuple[Annotated[int, Field(ge=2)], ...] = ()
    """The steps in each season. With none, the rows have no seasonal residual."""
    differences: int = Field(default=1, ge=0)
    """Changes since 1, 2, ... this many steps ago."""
    window: int = Field(default=0, ge=0)
    """The mean and spread of this many latest values. 0 leaves them out."""
    labels: str | None = None
    """The path of a NAB label file, of points or of windows."""
    counter: bool = False
    """The values are counters: take their increase per second, where a fall is a reset."""
    time_zone: str | None = None
    """The zone of times that name none, such as Europe/Berlin. By default they count as UTC."""
    value_unit: str | None = None
    """The metric's own unit, such as ms or ratio, for formatted values like "1.2 s" or "45%"."""

    @field_validator("time_zone")
    @classmethod
    def _known_zone(cls, zone: str | None) -> str | None:
        if zone is not None and zone not in available_timezones():
            raise ValueError("give a zone such as Europe/Berlin or America/New_York")
        return zone


class HttpOptions(Settings):
    """How HTTP traffic becomes rows: the byte n-gram frequencies of each request."""

    ngram: int = Field(default=1, ge=1, le=LONGEST_NGRAM)
    """Bytes in an n-gram."""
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


class ReadOptions(Settings):
    """How to read a file. Whatever is left out is worked out from the file itself.

    >>> ReadOptions(label=42, delimiter="tab").delimiter
    '\\t'
    """

    label: ColumnKey | None = None
    """The column of labels: a name, or a position from 1."""
    groups: ColumnKey | None = None
    """The column that names each target's incident or class. Each group gets one finding."""
    time: ColumnKey | None = None
    """A history's column of times, which is kept beside the features."""
    source: ColumnKey | None = None
    """Its column of senders, which is kept too. It may have blanks."""
    features: tuple[ColumnKey, ...] = ()
    """Use only these columns."""
    drop: tuple[ColumnKey, ...] = ()
    """Leave these columns out."""
    types: dict[str, ColumnType] = Field(default_factory=dict)
    """Read a column as integer, float, text or category."""
    infer_types: bool = False
    """Work out types from the cells, as in CSV, even where the format stores them."""
    where: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """Use only the rows that hold one of these values, or patterns, in each of these columns."""
    fill: dict[str, bool | int | float | str] = Field(default_factory=dict)
    """The value to put in place of a missing one, by column."""
    keep_missing: bool = False
    """Pass missing values on to the detector, read as pandas reads them."""
    skip_invalid: bool = False
    """Leave out the rows with a missing or unreadable value, and do not stop at them."""
    keep_times: bool = False
    """Keep timestamps as a column, for time series."""
    time_format: str | None = None
    """How timestamps are written, in the codes of strptime, such as %d/%m/%y."""
    header: int | None = Field(default=None, ge=0)
    """The line that holds the column names, or 0 where there is none."""
    delimiter: str | None = None
    """One character, or "tab" or "space", between the cells."""
    decimal: Literal[".", ","] | None = None
    """A point or a comma."""
    thousands: Literal[",", ".", " ", "'"] | None = None
    """The mark between groups of digits."""
    encoding: str = "utf-8"
    """The text encoding."""
    sheet: str | None = None
    """The sheet of a workbook, the array of a .npz or .mat file, or the member of a zip file."""
    targets_sheet: str | None = None
    """The same for the targets."""
    series: SeriesOptions | None = None
    http: HttpOptions | None = None

    @property
    def decimal_mark(self) -> str | None:
        """The decimal mark, if it is given or follows from the thousands mark."""
        return self.decimal or {".": ",", ",": "."}.get(self.thousands or "")

    @field_validator("where", mode="before")
    @classmethod
    def _values_as_text(cls, where: Any) -> Any:
        if not isinstance(where, dict):
            return where
        return {
            name: tuple(map(str, wanted if isinstance(wanted, list | tuple | set) else [wanted]))
            for name, wanted in where.items()
        }

    @field_validator("time_format")
    @classmethod
    def _known_codes(cls, time_format: str | None) -> str | None:
        codes = re.findall("%(.?)", (time_format or "").replace("%%", ""))
        known = set(codes) <= set("aAbBdfGHIjmMpSuUVwWyYzZ") and len(set(codes)) == len(codes)
        if time_format is not None and not (codes and known):
            raise ValueError('give codes of strptime, each once, such as "%d/%m/%Y %H:%M"')
        return time_format

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, delimiter: str | None) -> str | None:
        if delimiter is None:
            return None
        delimiter = {"tab": "\t", "\\t": "\t", "space": " "}.get(delimiter, delimiter)
        if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0':
            raise ValueError('give one ASCII character other than a quote, or "tab" or "space"')
        return delimiter

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except (LookupError, ValueError):
            raise ValueError(f"{encoding!r} is unknown. Try utf-8, cp1252 or utf-16") from None
        return encoding

    @model_validator(mode="after")
    def _distinct_marks(self) -> Self:
        if self.thousands and self.thousands == self.decimal:
            raise ValueError("the decimal mark and the thousands mark must differ")
        return self


class Source(Stored):
    """A file that was read, with its digest and the options that read it."""

    path: str
    sha256: str
    """The digest of the file as it is stored, before any unpacking."""
    options: ReadOptions = ReadOptions()
    skipped: int = 0
    """How many rows `skip_invalid` left out."""
    unselected: int = 0
    """How many rows `where` left out."""
    other_packets: int = 0
    """How many packets of a capture hold something else than HTTP requests and their responses."""

    @property
    def passed_over(self) -> str:
        """The count of other packets in words, or nothing if there are none."""
        count = self.other_packets
        return f"packets passed over: {count:,} ({OTHER_TRAFFIC})" if count else ""


def feature_notes(options: ReadOptions) -> tuple[str, ...]:
    """List the caveats on a result whose rows were made from a series or from requests."""
    notes, http = [], options.http
    if options.series is not None:
        notes.append(
            "Poison is rows in the feature space of a time series, and both bounds count such "
            "rows. A real series may be unable to produce them, and one fake value alters "
            "several rows."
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
                "project can fall to far fewer records: audit it without the projection."
            )
    return tuple(notes)
