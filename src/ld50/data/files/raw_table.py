"""What each format's reader takes and returns, with their shared errors and size limits."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ld50.core.arrays import Ints, Mask
from ld50.core.errors import InputError
from ld50.core.source import ReadOptions, Source

MOST_BYTES = 2 * 1024**3
MOST_COLUMNS = 10_000
MOST_ROWS = 50_000_000
MOST_CELLS = 500_000_000
MOST_EMPTY_CELLS = 20_000_000
MOST_LINE_BYTES = 16 * 1024**2
ZIP = b"PK\x03\x04"
TEXT = np.dtype(object)


@dataclass(frozen=True, eq=False)
class InputFile:
    """A file's unpacked bytes, and how to read them."""

    source: Source
    data: bytes
    expected: tuple[str, ...] = ()
    """The data's features, when this file is read beside the data."""
    unit: str = "line"
    """What messages call one of its rows."""

    @property
    def path(self) -> str:
        return self.source.path

    @property
    def options(self) -> ReadOptions:
        return self.source.options

    def place(self, line: int) -> str:
        """Name a line or row for a message."""
        return f"{self.path}, {self.unit} {line}"


@dataclass(eq=False)
class RawTable:
    """A file's cells as Arrow columns, before any is chosen or checked."""

    names: list[str] | None
    columns: list[Any]
    starts: Ints
    """Where in the file each row begins, counted in `unit`."""
    unit: str = "line"
    decimal: str = "."
    broken: dict[int, str] = field(default_factory=dict)
    """Rows that are no records, by position, with the cause."""
    dtypes: dict[int, Any] = field(default_factory=dict)
    """The pandas type of each column for which the file states one."""
    categories: set[int] = field(default_factory=set)
    """Columns that the file declares as categories. They are text even with `infer_types`."""
    indexes: set[int] = field(default_factory=set)
    """Columns that the file declares as a saved index."""
    guessed_units: dict[str, str] = field(default_factory=dict)
    """By name, the unit in which a column of formatted values was read, if it may be another."""

    @classmethod
    def numbered(cls, names: list[str] | None, columns: list[Any]) -> Self:
        """Make the table of a format that has no lines, and so counts rows."""
        return cls(names, columns, np.arange(1, len(columns[0]) + 1 if columns else 1), "row")

    def take(self, rows: Ints) -> Self:
        """Return these rows, in this order."""
        broken = {int(at): self.broken[rows[at]] for at in np.flatnonzero(self.is_broken()[rows])}
        columns = [column.take(rows) for column in self.columns]
        return replace(self, columns=columns, starts=self.starts[rows], broken=broken)

    def is_broken(self) -> Mask:
        """Tell which rows are no records."""
        broken = np.zeros(len(self.starts), dtype=bool)
        broken[list(self.broken)] = True
        return broken


@contextmanager
def parsing(path: str, what: str) -> Iterator[None]:
    """Turn whatever a library's reader raises for a damaged file into an `InputError`."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = repr(" ".join(str(error).split())[:160] or type(error).__name__)[1:-1]
        raise InputError(
            f"{path} cannot be read as {what}: {cause.rstrip('.')}. Copy or export it again."
        ) from None


def pick(file: InputFile, what: str, names: Sequence[str], likely: Sequence[str]) -> str:
    """Choose the sheet, array or member that holds the table: the named, or the only likely one."""
    wanted = file.options.sheet
    if wanted is None and len(likely) == 1:
        return likely[0]
    if wanted is not None and wanted in names:
        return wanted
    if not names:
        raise InputError(f"{file.path} holds no {what}.")
    problem = f"has no {what} {wanted!r}" if wanted else f"has no single {what} with a table"
    mend = "Choose with {sheet} or {targets_sheet} from: {names}."
    raise InputError(f"{file.path} {problem}.", mend=mend, names=", ".join(map(repr, names[:12])))


def no_rows(path: str) -> InputError:
    """Make the error for a file that holds no records."""
    return InputError(f"{path} has no rows of data.")


def check_bytes(path: str, size: int) -> None:
    """Refuse a file that takes too much memory once it is unpacked."""
    if size > MOST_BYTES:
        raise InputError(
            f"{path} holds more than the limit of {MOST_BYTES:,} bytes when unpacked. "
            "Use a sample of its rows."
        )


def check_shape(path: str, rows: int, columns: int, text_bytes: int = MOST_CELLS) -> None:
    """Refuse a table that is too large, or far larger than the text that it is read from."""
    if columns > MOST_COLUMNS:
        raise InputError(
            f"{path} has {columns:,} columns, and the limit is {MOST_COLUMNS:,}. "
            "Save only the features, with one record a row."
        )
    if rows * columns > MOST_CELLS or rows > MOST_ROWS:
        raise InputError(
            f"{path} has {rows:,} × {columns:,} cells, and the limits are {MOST_ROWS:,} rows and "
            f"{MOST_CELLS:,} cells. Use a sample of its rows."
        )
    if rows * columns > max(MOST_EMPTY_CELLS, 2 * text_bytes):
        raise InputError(
            f"{path} makes at least {rows:,} × {columns:,} cells, nearly all empty, and the limit "
            f"for such a table is {MOST_EMPTY_CELLS:,}.",
            mend="Give all records the same fields, or choose one kind of record with {where}.",
        )


def count_lines(data: bytes, start: int = 0) -> int:
    """Count the lines from an offset on, whichever way they end."""
    lone_returns = data.count(b"\r", start) - data.count(b"\r\n", start) if b"\r" in data else 0
    return data.count(b"\n", start) + lone_returns + (not data.endswith((b"\n", b"\r")))


def check_lines(path: str, data: bytes) -> None:
    """Refuse text with too many lines, or with a line that no record could need."""
    if len(data) > MOST_ROWS:
        check_shape(path, count_lines(data), 1)
    step = MOST_LINE_BYTES // 2
    for start in range(0, len(data) - step, step):
        if max(data.find(end, start, start + step) for end in (b"\n", b"\r")) < 0:
            line = data.count(b"\n", 0, start) + 1
            raise InputError(
                f"{path}, line {line}: the line is longer than the limit of {step:,} bytes. "
                "Write one record a line, and leave out its huge cells."
            )
