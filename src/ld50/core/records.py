"""Rows as ld50 holds them: a float matrix with categories as codes."""

import hashlib
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import GetCoreSchemaHandler, ValidationInfo
from pydantic_core import CoreSchema, core_schema
from typing_extensions import TypedDict

from ld50.core.arrays import Floats, Ints, Mask, thinned
from ld50.core.distinct import distinct_rows, row_hashes
from ld50.core.results.compression import pack, unpack
from ld50.core.schema import Cell, Schema

MOST_CELLS = 500_000_000
"""Of any records in a report, which a few bytes can otherwise claim to be without end."""
_PLAIN_RUNS, _PLAIN_CELLS = 16, 50_000


class Run(TypedDict):
    row: list[Cell | None] | dict[str, float | None]
    """Every value or, for sparse data, those that are not 0 by their position. None is missing."""
    count: int


class PackedRuns(TypedDict):
    """Long poison. The manual's page on reports says how the rows are packed."""

    packed: str
    counts: list[int]


@dataclass(frozen=True, eq=False)
class Records:
    """A sequence of records as runs: `rows[i]`, `counts[i]` times over. Poison has this form."""

    schema: Schema
    rows: Floats
    counts: Ints

    @classmethod
    def of(cls, schema: Schema, rows: ArrayLike, counts: ArrayLike = 1) -> Self:
        matrix = np.asarray(rows, dtype=np.float64).reshape(-1, len(schema.columns))
        repeats = np.broadcast_to(np.asarray(counts, dtype=np.int64), len(matrix))
        return cls(schema, matrix[repeats > 0], repeats[repeats > 0])

    def __len__(self) -> int:
        return int(self.counts.sum())

    def __add__(self, other: "Records") -> "Records":
        rows, counts = np.vstack([self.rows, other.rows]), np.r_[self.counts, other.counts]
        return Records(self.schema, rows, counts)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Records)
            and np.array_equal(self.rows, other.rows, equal_nan=True)
            and np.array_equal(self.counts, other.counts)
        )

    def __repr__(self) -> str:
        return f"<{len(self)} records in {len(self.rows)} runs>"

    @cached_property
    def key(self) -> bytes:
        """A digest that is equal for equal runs."""
        content = self.rows.tobytes() + self.counts.tobytes()
        return hashlib.blake2b(content, digest_size=16).digest()

    def first(self, count: int) -> "Records":
        before = np.cumsum(self.counts) - self.counts
        return Records.of(self.schema, self.rows, np.clip(count - before, 0, self.counts))

    def expanded(self) -> Floats:
        return np.repeat(self.rows, self.counts, axis=0)

    def decoded(self) -> Any:
        """Every record, in the type, columns and units of the user's data."""
        return self.schema.decode(self.expanded())

    def to_runs(self) -> list[Run]:
        if self.schema.container == "sparse":
            rows: list[Any] = [_stored_values(row) for row in self.rows]
        else:
            rows = [list(row) for row in self.schema.cells(self.rows)]
        return [Run(row=row, count=int(n)) for row, n in zip(rows, self.counts, strict=True)]

    @classmethod
    def from_runs(cls, schema: Schema, runs: list[Run]) -> Self:
        _check_counts(schema, [run["count"] for run in runs])
        rows = [_encoded(schema, run["row"]) for run in runs]
        return cls.of(schema, rows, [run["count"] for run in runs])

    @classmethod
    def __get_pydantic_core_schema__(cls, _: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        """In JSON, a list of runs in the user's values, or packed if there are many.

        Reading needs the Schema as context.
        """
        forms = {"runs": list[Run], "packed": PackedRuns}
        stored = core_schema.tagged_union_schema(
            {name: handler.generate_schema(form) for name, form in forms.items()},
            lambda value: "packed" if isinstance(value, dict) else "runs",
        )

        def read(value: Any, parse: Any, info: ValidationInfo) -> Any:
            if isinstance(value, PackedRecords):
                return value
            if isinstance(value, cls):
                long = is_long(value.rows)
                return (
                    PackedRecords(value.schema, pack(value.rows), value.counts) if long else value
                )
            if not isinstance(info.context, Schema):
                raise ValueError("records can only be read as part of a report")
            if isinstance(value, dict):
                return PackedRecords.checked(info.context, parse(value))
            return cls.from_runs(info.context, parse(value))

        def write(records: Records) -> list[Run] | PackedRuns:
            if isinstance(records, PackedRecords):
                return PackedRuns(packed=records.packed, counts=records.counts.tolist())
            return records.to_runs()

        writer = core_schema.plain_serializer_function_ser_schema(write, return_schema=stored)
        return core_schema.with_info_wrap_validator_function(read, stored, serialization=writer)


class PackedRecords(Records):
    """Records as a report keeps long poison, in memory too. The rows are unpacked when used."""

    packed: str

    def __init__(self, schema: Schema, packed: str, counts: Ints) -> None:
        vars(self).update(schema=schema, packed=packed, counts=counts)

    @classmethod
    def checked(cls, schema: Schema, stored: PackedRuns) -> Self:
        """From a report. Raises ValueError unless it holds records of these columns."""
        _check_counts(schema, stored["counts"])
        records = cls(schema, stored["packed"], np.array(stored["counts"], np.int64))
        rows, categorical = records.rows, schema.categorical
        known = (rows[:, categorical] >= 0) & (
            rows[:, categorical] <= schema.limits[1][categorical]
        )
        if not known.all() or np.isinf(rows).any() or (np.isnan(rows) & ~schema.gaps).any():
            raise ValueError("the packed records hold a value that their column cannot")
        return records

    @property
    def rows(self) -> Floats:
        return _unpack_last(self.packed, (len(self.counts), len(self.schema.columns)))


_unpack_last = lru_cache(maxsize=1)(unpack)


def is_long(rows: Floats) -> bool:
    """Whether a report packs runs with these rows."""
    return len(rows) > _PLAIN_RUNS and rows.size > _PLAIN_CELLS


def _check_counts(schema: Schema, counts: list[int]) -> None:
    if any(count < 1 for count in counts):
        raise ValueError("a run needs a count of at least 1")
    if len(counts) * len(schema.columns) > MOST_CELLS or sum(counts) >= 2**63:
        raise ValueError("it holds more records than any audit writes")


def as_runs(rows: Floats, counts: ArrayLike = 1) -> tuple[Floats, Ints]:
    """The rows and their counts, with equal rows that follow each other merged."""
    starts = np.flatnonzero(np.diff(distinct_rows(rows)[1], prepend=-1))
    return rows[starts], np.add.reduceat(np.broadcast_to(counts, len(rows)), starts)


def _stored_values(row: Floats) -> dict[str, float | None]:
    return {str(at): None if np.isnan(row[at]) else row.item(at) for at in np.flatnonzero(row)}


def _encoded(schema: Schema, cells: list[Cell | None] | dict[str, float | None]) -> Floats:
    row = np.zeros(len(schema.columns))
    if isinstance(cells, dict) and all(0 <= int(place) < len(row) for place in cells):
        row[[int(place) for place in cells]] = list(cells.values())
    elif isinstance(cells, list) and len(cells) == len(row):
        pairs = zip(schema.columns, cells, strict=True)
        row[:] = [c.categories.index(cell) if c.kind == "category" else cell for c, cell in pairs]
    else:
        raise ValueError("a run needs one value for each column")
    if (np.isnan(row) & ~schema.gaps).any():
        raise ValueError("a run lacks a value in a column that has no missing values")
    return row


@dataclass(frozen=True)
class Gap:
    """The first missing value in one column of the data, or of the targets."""

    place: str
    """The table, row and column, for a message."""
    column: int
    value: float
    """As a matrix holds it: NaN, or the code of a category."""
    in_data: bool


@dataclass(frozen=True, eq=False)
class Training:
    """The clean training data, oldest row first."""

    schema: Schema
    rows: Floats
    first_gaps: tuple[Gap, ...] = ()

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def low(self) -> Floats:
        """Each column's least value; 0 if all are missing."""
        return np.asarray(np.nan_to_num(np.fmin.reduce(self.rows)))

    @cached_property
    def high(self) -> Floats:
        return np.asarray(np.nan_to_num(np.fmax.reduce(self.rows)))

    @cached_property
    def missing_share(self) -> Floats:
        """Of each column's numbers."""
        if not self.schema.gaps.any():
            return np.zeros(len(self.schema.columns))
        return np.asarray(np.isnan(self.rows).mean(axis=0))

    @cached_property
    def filling(self) -> Floats:
        """An ordinary value of each column, for a record that may not leave it out."""
        sample = np.sort(np.vstack([thinned(self.rows, 1000), self.low]), axis=0)  # NaN sorts last
        middle = (~np.isnan(sample)).sum(axis=0) // 2
        return np.asarray(sample[middle, np.arange(sample.shape[1])])

    @cached_property
    def seen_categories(self) -> dict[int, Floats]:
        columns = np.flatnonzero(self.schema.categorical)
        return {int(column): np.unique(self.rows[:, column]) for column in columns}

    @cached_property
    def outline(self) -> Floats:
        """A few rows that hold every column's extremes, every category and each column's gap."""
        extremes = [(self.rows == limit).argmax(axis=0) for limit in (self.low, self.high)]
        extremes.append(np.isnan(self.rows[:, self.missing_share > 0]).argmax(axis=0))
        firsts = [np.unique(self.rows[:, c], return_index=True)[1] for c in self.seen_categories]
        return np.asarray(self.rows[np.unique(np.concatenate(extremes + firsts))])

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(np.ascontiguousarray(self.rows).data).hexdigest()

    @cached_property
    def _sorted_hashes(self) -> NDArray[np.uint64]:
        return np.sort(row_hashes(self.rows))

    def may_contain(self, rows: Floats) -> Mask:
        """True for every training row, and for any other with a chance of about 1 in 2**64."""
        known, hashes = self._sorted_hashes, row_hashes(rows)
        return np.asarray(known[np.searchsorted(known, hashes) % len(known)] == hashes)

    @cached_property
    def no_poison(self) -> Records:
        return Records.of(self.schema, [])

    def plus(self, records: Records) -> "Training":
        """Give the rows with the records after them."""
        return Training(self.schema, np.vstack([self.rows, records.expanded()]))

    def decoded(self) -> Any:
        """Give the rows in the type, columns and units of the user's data."""
        return self.schema.decode(self.rows)


@dataclass(frozen=True, eq=False)
class Target:
    """A record that the attacker wants hidden."""

    row: Floats
    name: str = ""
    position: int = 0
    """Counted from 0, in the table that it came from."""
    label: Cell | None = None
    in_training: bool = False
    """Whether that table is the training data. A fit with the target then never adds it again."""

    def added(self, schema: Schema) -> Records:
        """Give what the target adds to a fit: itself, unless it is a training row."""
        return Records.of(schema, self.row, int(not self.in_training))

    @property
    def place_in_fit(self) -> int:
        """Its index among the rows of the data, the poison and what it adds."""
        return self.position if self.in_training else -1
