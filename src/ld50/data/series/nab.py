"""Read the label files of the Numenta Anomaly Benchmark (NAB)."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ld50.core.arrays import Mask
from ld50.core.errors import InputError
from ld50.core.files import FilePath
from ld50.core.source import ReadOptions
from ld50.data.files.formats import load
from ld50.data.files.raw_table import parsing


def nab_anomalies(labels: FilePath, series: FilePath, times: Any) -> Mask:
    """Tell which timestamps a NAB label file marks, as points or within closed windows.

    Args:
        labels: NAB's combined_labels.json or combined_windows.json, or a file of the same form.
        series: The path of the series, by whose end the label file knows it.
        times: The timestamps of the series. Those with no time zone are taken as UTC.
    """
    file = load(labels, ReadOptions())
    if np.asarray(times).dtype.kind in "iuf":
        raise InputError(f"{file.path} marks dates, and {series} has no column of dates.")
    moments = pd.to_datetime(pd.Index(times), utc=True)
    marked = np.zeros(len(moments), bool)
    with parsing(file.path, "NAB labels"):
        entries = json.loads(file.data)
        for entry in entries[_key(entries.keys(), Path(series), file.path)]:
            ends = [entry, entry] if isinstance(entry, str) else entry
            start, end = pd.to_datetime(ends, utc=True, format="ISO8601")
            within = (moments >= start) & (moments <= end)
            if not within.any() and moments.min() <= start <= moments.max():
                raise InputError(f"{file.path} marks {start}, and {series} has no such row.")
            marked |= within
    return marked


def _key(keys: Iterable[str], series: Path, labels: str) -> str:
    """Find the label file's entry for a series, by its file's name and then its folder's."""
    stem = series.name.removesuffix(".gz").rpartition(".")[0] or series.name
    named = [key for key in keys if Path(key).stem == stem]
    if len(named) > 1:
        named = [key for key in named if Path(key).parent.name == series.resolve().parent.name]
    if len(named) != 1:
        raise InputError(
            f"{labels} has no single entry for {series}. Keep the series' own file and folder name."
        )
    return named[0]
