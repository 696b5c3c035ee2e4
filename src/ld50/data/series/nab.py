"""The labels of two public benchmarks: Numenta's NAB and Yahoo's S5."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ld50.core.arrays import Mask
from ld50.core.errors import InputError
from ld50.core.files import FilePath
from ld50.data.files.formats import load
from ld50.data.files.raw_table import parsing

YAHOO_MARKS = {"anomaly": "anomaly", "is_anomaly": "anomaly", "changepoint": "changepoint"}
"""Columns of 0 and 1, each with the label that a 1 gives."""
YAHOO_PARTS = ("trend", "noise", "seasonality1", "seasonality2", "seasonality3")
"""What Yahoo's generator summed to make each value. A detector never sees them."""


def yahoo_labels(frame: Any, name: str) -> np.ndarray[Any, Any]:
    """For each row of a table with Yahoo's marks: "normal", "anomaly" or "changepoint"."""
    labels = np.full(len(frame), "normal", dtype=object)
    for column, marks in frame.items():
        if column.casefold() in YAHOO_MARKS:
            if not (valid := marks.astype(object).isin([0, 1])).all():
                raise InputError(
                    f'{name}, row {valid.idxmin()}, column "{column}": a mark must be 0 or 1.'
                )
            labels[marks.to_numpy() == 1] = YAHOO_MARKS[column.casefold()]
    return labels


def nab_anomalies(labels: FilePath, series: FilePath, times: Any) -> Mask:
    """Which of a series' timestamps a NAB label file marks, as points or within closed windows.

    Args:
        labels: NAB's combined_labels.json or combined_windows.json, or a file of the same form.
        series: The path of the series, by whose end the label file knows it.
        times: The timestamps of the series. Those with no time zone are taken as UTC.
    """
    content = load(labels, None)
    if np.asarray(times).dtype.kind in "iuf":
        raise InputError(f"{content.path} marks dates, and {series} has no column of dates.")
    moments = pd.to_datetime(pd.Index(times), utc=True)
    marked = np.zeros(len(moments), bool)
    with parsing(content.path, "NAB labels"):
        entries = json.loads(content.data)
        for entry in entries[_key(entries.keys(), Path(series), content.path)]:
            ends = [entry, entry] if isinstance(entry, str) else entry
            start, end = pd.to_datetime(ends, utc=True, format="ISO8601")
            within = (moments >= start) & (moments <= end)
            if not within.any() and moments.min() <= start <= moments.max():
                raise InputError(f"{content.path} marks {start}, and {series} has no such row.")
            marked |= within
    return marked


def _key(keys: Iterable[str], series: Path, labels: str) -> str:
    stem = series.name.removesuffix(".gz").rpartition(".")[0] or series.name
    named = [key for key in keys if Path(key).stem == stem]
    if len(named) > 1:
        named = [key for key in named if Path(key).parent.name == series.resolve().parent.name]
    if len(named) != 1:
        raise InputError(
            f"{labels} has no single entry for {series}. Keep the series' own file and folder name."
        )
    return named[0]
