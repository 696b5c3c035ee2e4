"""Columns that are no features, and why. Each rule can be overruled by naming the column."""

import re
from typing import Any

import numpy as np

from ld50.core.schema import MOST_CATEGORIES
from ld50.data.files.columns import Cells
from ld50.data.files.patterns import matching

# Among fewer rows, any category may happen to be unique.
_FEWEST_ROWS_TO_JUDGE = 20

_LABELS = {"label", "class", "y"}
_OTHER_LABELS = (
    r"(detailed|attack|true|binary|sub|class)? ?labels?( \d+)?|y (true|train|test)|ground truth"
    r"|attack( ?(cat|category|type|name|class))?"
    r"|(is )?(anomaly|outlier|malicious)|is (attack|fraud)"
)
_NORMAL_CELLS = r"normal\.?|benign"
_TIME_NAMES = r"(.* )?(time ?stamps?|date ?time)( .*)?|date|unix ?time"
_CLOCK_NAMES = r"(.* )?(ts|[sl]?time|date|epoch|at|start|end|first|last|seen)( [mun]?s)?"
_ADDRESS_NAMES = r"((src|source|dst|dest|destination|client|server|remote) ?)ip( addr(ess)?)?|ip"
_ID_NAMES = r"(.* )?(id|uid|uuid|guid)"
_INDEX_NAMES = r"|index|idx|row( (nr|no|number))?|unnamed \d+( \d+)?|index level \d+|level 0"
_KINDS = {
    "empty": "no values",
    "nested": "lists or binary values",
    "time": "a timestamp",
    "address": "an address",
}


def why_not_feature(cells: Cells, written_name: str | None, labelled: bool) -> str | None:
    """`written_name` is empty for a header's unnamed corner, and None for other unnamed columns."""
    if cells.kind in _KINDS:
        return _KINDS[cells.kind]
    name = None if written_name is None else _spaced(written_name)
    if labelled and name and _is_second_label(cells, name):
        return "a second label"
    if name is not None and (reason := _why_by_name(cells, name)):
        return reason
    if cells.kind != "text":
        return None
    distinct, rows = int((cells.words.counts > 0).sum()), len(cells.column)
    if rows >= _FEWEST_ROWS_TO_JUDGE and distinct > 0.9 * rows:
        return "an identifier: its text differs in nearly every row"
    return f"text with {distinct:,} different values" if distinct > MOST_CATEGORIES else None


def looks_like_label(cells: Cells, names: list[str], has_header: bool) -> bool:
    """An undeclared label would be a feature that gives every attack away."""
    if not has_header:
        is_last_text = cells.name == names[-1] and cells.kind == "text"
        return is_last_text and bool(matching(cells.words.distinct, _NORMAL_CELLS).any())
    name = cells.name.casefold()
    is_coordinate = name == "y" and "x" in map(str.casefold, names) and _has_fractions(cells)
    return name in _LABELS and not is_coordinate


def is_time(reason: str | None) -> bool:
    return reason == _KINDS["time"]


def _why_by_name(cells: Cells, name: str) -> str | None:
    """A name alone is not enough where a measurement could bear it too."""
    if re.fullmatch(_TIME_NAMES, name) and (cells.kind == "text" or " " not in name):
        return _KINDS["time"]
    if re.fullmatch(f"{_TIME_NAMES}|{_CLOCK_NAMES}", name) and _is_unix_time(cells):
        return _KINDS["time"]
    if re.fullmatch(_ADDRESS_NAMES, name) and not _has_fractions(cells):
        return _KINDS["address"]
    if re.fullmatch(_INDEX_NAMES, name) and not _has_fractions(cells) and _variety(cells) == 1:
        return "a saved index"
    if re.fullmatch(_ID_NAMES, name) and not _has_fractions(cells) and _variety(cells) > 0.5:
        return "an identifier"
    return None


def _is_second_label(cells: Cells, name: str) -> bool:
    if name not in _LABELS and not re.fullmatch(_OTHER_LABELS, name):
        return False
    if cells.kind != "number":
        return True
    return not _has_fractions(cells) and (name != "y" or len(np.unique(_valid(cells))) <= 2)


def _is_unix_time(cells: Cells) -> bool:
    """Between the years 2001 and 2065, in seconds or a thousandth of them, down to nanoseconds."""
    if cells.kind != "number" or not len(numbers := _valid(cells)):
        return False
    low, high = numbers.min(), numbers.max()
    return any(low >= scale and high <= 3 * scale for scale in (1e9, 1e12, 1e15, 1e18))


def _has_fractions(cells: Cells) -> bool:
    return cells.kind == "number" and bool((_valid(cells) % 1).any())


def _variety(cells: Cells) -> float:
    """The share of the rows that hold a value of their own."""
    found = _valid(cells) if cells.kind == "number" else cells.words.codes
    return len(np.unique(found)) / max(len(found), 1)


def _valid(cells: Cells) -> np.ndarray[Any, Any]:
    return np.asarray(cells.numbers.cells[~cells.numbers.invalid])


def _spaced(name: str) -> str:
    """The words of srcIP, src_ip and "Src IP" alike."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"([a-z])([A-Z])", r"\1 \2", name))).casefold()
