"""Where the data came from, so that an audit can be checked against the same files later."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from ld50.core.features import HttpOptions, SeriesOptions
from ld50.core.model import Model, Settings

ColumnType = Literal["integer", "float", "text"]
ColumnKey = str | int
"""A column's name, or its position counted from 1. Digits are a position unless they are a name."""
DropCause = Literal["invalid", "latest", "no_history"]
"""Why a reader left a row out: `skip_invalid`, `latest`, or too few earlier rows in a series."""


class ReadOptions(Settings):
    """How to read a file. Whatever is left out is worked out from the file itself.

    >>> ReadOptions(label=42, delimiter="tab").delimiter
    '\\t'
    """

    label: ColumnKey | None = None
    features: tuple[ColumnKey, ...] = ()
    """Use these columns and no others."""
    drop: tuple[ColumnKey, ...] = ()
    types: dict[str, ColumnType] = Field(default_factory=dict)
    skip_invalid: bool = False
    """Leave out the rows with a missing or unreadable value, and do not stop at them."""
    keep_times: bool = False
    """Keep timestamps as a column, for time series."""
    header: int | None = Field(default=None, ge=0)
    """The line that holds the column names, or 0 where there is none."""
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    thousands: Literal[",", ".", " ", "'"] | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    """The sheet of a workbook, the array of a .npz or .mat file, or the member of a zip file."""
    targets_sheet: str | None = None
    series: SeriesOptions | None = None
    http: HttpOptions | None = None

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


class Source(Model):
    path: str
    sha256: str
    """Of the file as it is stored, before any unpacking."""
    options: ReadOptions = ReadOptions()
    skipped: int = 0
    """How many rows `skip_invalid` left out."""
