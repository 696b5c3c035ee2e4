"""A file as a frame that is ready for an audit."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from ld50.core.source import ReadOptions, Source

FilePath = str | os.PathLike[str]


@dataclass(frozen=True, eq=False)
class FileTable:
    frame: Any
    source: Source
    label: str | None
    left_out: dict[str, str]
    skipped: tuple[int, ...]


def read_table(path: FilePath, options: ReadOptions | None = None) -> FileTable:
    options = options or ReadOptions()
    first = pd.read_csv(Path(path), header=None, nrows=1)
    headerless = len(first.select_dtypes("number").columns) > 0
    frame = pd.read_csv(Path(path), header=None if headerless else 0, float_precision="round_trip")
    frame.columns = [str(name + 1) if headerless else name.strip() for name in frame.columns]
    frame.index += 1
    frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))
    digest = hashlib.sha256(Path(path).read_bytes()).hexdigest()
    source = Source(path=str(path), sha256=digest, options=options)
    label = None if options.label is None else str(options.label)
    left_out = {str(name): "dropped" for name in options.drop}
    return FileTable(frame.drop(columns=list(left_out)), source, label, left_out, ())


def read_beside(path: FilePath, data: FileTable) -> FileTable:
    return read_table(path, data.source.options)


def read_tables(
    path: FilePath, targets: FilePath | None = None, options: ReadOptions | None = None
) -> tuple[FileTable, FileTable | None]:
    data = read_table(path, options)
    return data, None if targets is None else read_beside(targets, data)
