"""Copy a table's file without some of its rows."""

import gzip
import io
import re
from collections.abc import Iterable
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from ld50.core.arrays import Mask
from ld50.core.errors import InputError
from ld50.core.files import FilePath, write_atomically
from ld50.data.files.formats import load, read_raw
from ld50.data.files.header import unique_names
from ld50.data.files.raw_table import RawTable
from ld50.data.files.tables import FileTable

_OTHER_FORMATS = r"\.(xlsx?|ods|npy|npz|mat|zip|feather|json|bz2|xz)"


def write_without(table: FileTable, rows: Iterable[int], path: FilePath) -> None:
    """Copy the table's file, with all its columns, but for `rows` (as in `frame.index`).

    A text file keeps its format, and every other line as it was written. Any other file becomes
    Parquet or CSV, by the copy's name. A name that ends in .gz is compressed.
    """
    source, destination = table.source, Path(path)
    if destination.exists() and Path(source.path).exists() and destination.samefile(source.path):
        raise InputError(f"{path} is the file that was read. Give the copy another name.")
    suffix = Path(destination.name.lower().removesuffix(".gz")).suffix
    file = load(source.path, source.options.model_copy(update={"where": {}}), table.expected)
    if file.source.sha256 != source.sha256:
        raise InputError(f"{source.path} has changed since it was read. Read it again.")
    raw = read_raw(file)
    keep = ~np.isin(np.arange(1, len(raw.starts) + 1), list(rows))
    if re.fullmatch(_OTHER_FORMATS, suffix) and (raw.unit, suffix) != ("line", ".json"):
        raise InputError(f"Cannot write {suffix} files. Name the copy .csv or .parquet.")
    if raw.unit == "line" and suffix == ".parquet":
        raise InputError(f"{source.path} is text, and is copied as text. Do not name it .parquet.")
    if raw.unit == "line":
        copy = _kept_lines(file.data, source.options.encoding, raw, keep)
    elif suffix == ".parquet" and file.data.startswith(b"PAR1"):
        copy = _kept_parquet(file.data, keep)
    else:
        copy = _kept_cells(raw, keep, suffix)
    packed = destination.suffix.lower() == ".gz"
    copy = gzip.compress(copy, compresslevel=6, mtime=0) if packed else copy
    write_atomically(path, copy, inputs=[source.path])


def _kept_lines(data: bytes, encoding: str, raw: RawTable, keep: Mask) -> bytes:
    """Copy the kept rows' lines. A row reaches to the next, as a quoted cell may span lines."""
    lines = io.StringIO(data.decode(encoding), newline="").readlines()
    spans = np.diff(np.r_[1, raw.starts, len(lines) + 1])
    kept = np.repeat(np.r_[True, keep], spans)
    return "".join(compress(lines, kept)).encode(encoding)


def _kept_cells(raw: RawTable, keep: Mask, suffix: str) -> bytes:
    """Write the kept rows as Parquet, TSV or CSV."""
    names = unique_names(raw.names, len(raw.columns))
    # Parquet's plain text was read as dictionaries, which pandas would take for categories.
    columns = [
        cells.cast(cells.type.value_type)
        if pa.types.is_dictionary(cells.type) and place not in raw.categories
        else cells
        for place, cells in enumerate(raw.columns)
    ]
    table = pa.table(columns, names).filter(keep)
    if suffix == ".parquet":
        return _as_parquet(table)
    # Arrow would write the float 1.0 as 1, which reads back as an integer.
    frame = table.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
    return str(frame.to_csv(index=False, sep="\t" if suffix == ".tsv" else ",")).encode()


def _kept_parquet(data: bytes, keep: Mask) -> bytes:
    """Copy the kept rows in the stored schema, with its nesting and pandas' types and index."""
    table = parquet.read_table(pa.BufferReader(data))
    runs = np.flatnonzero(np.diff(np.r_[False, keep, False])).reshape(-1, 2)
    # Arrow can slice every type, but cannot filter some.
    return _as_parquet(pa.concat_tables([table[:0], *(table[start:end] for start, end in runs)]))


def _as_parquet(table: Any) -> bytes:
    parquet.write_table(table, sink := io.BytesIO())
    return sink.getvalue()
