"""Records in a report's JSON: runs in the user's own values or, if there are many, packed."""

from functools import lru_cache, partial
from typing import Annotated, Any, Self

import numpy as np
from pydantic import GetCoreSchemaHandler, GetPydanticSchema, ValidationInfo
from pydantic_core import CoreSchema, core_schema
from typing_extensions import TypedDict

from ld50.core.arrays import Floats, Ints
from ld50.core.records import Records, is_long
from ld50.core.results.compression import pack, unpack
from ld50.core.schema import Cell, Schema

MOST_CELLS = 500_000_000
"""The limit on any records in a report, which a few bytes could otherwise make endless."""


class Run(TypedDict):
    """One record, and how many times it is sent in a row."""

    row: list[Cell | None] | dict[str, float | None]
    """Every value or, for sparse data, those that are not 0 by their position. None is missing."""
    count: int


class PackedRuns(TypedDict):
    """Long poison. The manual's page on reports says how the rows are packed."""

    packed: str
    counts: list[int]


class PackedRecords(Records):
    """Records as a report keeps long poison, in memory too. The rows are unpacked when used."""

    packed: str

    def __init__(self, schema: Schema, packed: str, counts: Ints) -> None:
        vars(self).update(schema=schema, packed=packed, counts=counts)

    @classmethod
    def checked(cls, schema: Schema, stored: PackedRuns) -> Self:
        """Read packed runs. Raises ValueError unless they hold records of these columns."""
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


def _check_counts(schema: Schema, counts: list[int]) -> None:
    if any(count < 1 for count in counts):
        raise ValueError("a run needs a count of at least 1")
    if len(counts) * len(schema.columns) > MOST_CELLS or sum(counts) >= 2**63:
        raise ValueError("it holds more records than any audit writes")


def to_runs(records: Records) -> list[Run]:
    """Write records in the user's own values."""
    if records.schema.container == "sparse":
        rows: list[Any] = [_stored_values(row) for row in records.rows]
    else:
        rows = [list(row) for row in records.schema.cells(records.rows)]
    return [Run(row=row, count=int(n)) for row, n in zip(rows, records.counts, strict=True)]


def from_runs(schema: Schema, runs: list[Run]) -> Records:
    """Read what `to_runs` wrote. Raises ValueError unless the runs fit these columns."""
    counts = [run["count"] for run in runs]
    _check_counts(schema, counts)
    return Records.of(schema, [_encoded(schema, run["row"]) for run in runs], counts)


def _stored_values(row: Floats) -> dict[str, float | None]:
    return {str(at): None if np.isnan(row[at]) else row.item(at) for at in np.flatnonzero(row)}


def _encoded(schema: Schema, cells: list[Cell | None] | dict[str, float | None]) -> Floats:
    """Turn one stored row into floats, with categories as codes."""
    row = np.zeros(len(schema.columns))
    if isinstance(cells, dict) and all(0 <= int(place) < len(row) for place in cells):
        row[[int(place) for place in cells]] = list(cells.values())
    elif isinstance(cells, list) and len(cells) == len(row):
        row[:] = [column.number(cell) for column, cell in zip(schema.columns, cells, strict=True)]
    else:
        raise ValueError("a run needs one value for each column")
    if (np.isnan(row) & ~schema.gaps).any():
        raise ValueError("a run lacks a value in a column that has no missing values")
    return row


def _read(is_target: bool, value: Any, parse: Any, info: ValidationInfo) -> Records:
    if isinstance(value, PackedRecords):
        return value
    if isinstance(value, Records):
        long = is_long(value.rows)
        return PackedRecords(value.schema, pack(value.rows), value.counts) if long else value
    if not isinstance(info.context, Schema):
        raise ValueError("records can only be read as part of a report")
    read = PackedRecords.checked if isinstance(value, dict) else from_runs
    return read(info.context if is_target else info.context.of_poison, parse(value))


def _write(records: Records) -> list[Run] | PackedRuns:
    if isinstance(records, PackedRecords):
        return PackedRuns(packed=records.packed, counts=records.counts.tolist())
    return to_runs(records)


def _pydantic_schema(is_target: bool, _: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
    forms = {"runs": list[Run], "packed": PackedRuns}
    stored = core_schema.tagged_union_schema(
        {name: handler.generate_schema(form) for name, form in forms.items()},
        lambda value: "packed" if isinstance(value, dict) else "runs",
    )
    writer = core_schema.plain_serializer_function_ser_schema(_write, return_schema=stored)
    read = partial(_read, is_target)
    return core_schema.with_info_wrap_validator_function(read, stored, serialization=writer)


StoredRecords = Annotated[Records, GetPydanticSchema(partial(_pydantic_schema, False))]
"""The type of a report's field that holds records. Reading it needs the `Schema` as context."""
StoredTarget = Annotated[Records, GetPydanticSchema(partial(_pydantic_schema, True))]
"""The same for records that also hold the features built from a series."""
