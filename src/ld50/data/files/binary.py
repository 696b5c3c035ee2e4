"""Parquet and Feather, and any other Arrow table as a grid."""

from typing import Any

import pyarrow as pa

from ld50.data.files.content import parsing
from ld50.data.files.limits import check_bytes, check_shape
from ld50.data.files.raw import Grid, Request, numbered


def read_parquet(request: Request, data: bytes) -> Grid:
    from pyarrow.parquet import ParquetFile

    with parsing(request.path, "Parquet"):
        file = ParquetFile(pa.BufferReader(data))
        about = file.metadata
        check_shape(request.path, about.num_rows, about.num_columns)
        groups = map(about.row_group, range(about.num_row_groups))
        check_bytes(request.path, sum(group.total_byte_size for group in groups))
        return grid_of(file.read())


def read_feather(request: Request, data: bytes) -> Grid:
    with parsing(request.path, "Feather"):
        file = pa.ipc.open_file(pa.BufferReader(data))
        check_shape(request.path, 0, len(file.schema))
        batches, size = [], 0
        for batch in map(file.get_batch, range(file.num_record_batches)):
            check_bytes(request.path, size := size + batch.nbytes)
            batches.append(batch)
        return grid_of(pa.Table.from_batches(batches, file.schema))


def grid_of(table: Any) -> Grid:
    """Nested fields become columns with dotted names."""
    table.validate(full=True)
    saved = (table.schema.pandas_metadata or {}).get("index_columns", [])
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    grid = numbered(table.column_names, list(table.columns))
    for place, column in enumerate(table.schema):
        if pa.types.is_dictionary(column.type):
            grid.categories.add(place)
        if column.name in saved:
            grid.indexes.add(place)
    return grid
