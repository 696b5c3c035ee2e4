"""Read Weka's ARFF. Its rows are CSV with other quotes, so they are requoted and read as CSV."""

import re

import numpy as np
import pyarrow.compute as pc

from ld50.core.errors import InputError
from ld50.data.files.delimited import DelimitedText, read_rows
from ld50.data.files.header import head_of, layout_under
from ld50.data.files.raw import TEXT, RawTable, ReadRequest, no_rows

ARFF = rb"(?i)\s*(%[^\n]*\n\s*)*@relation\b"
_QUOTED = r"""'(?<![^,\s]')(?:[^'\\\n]|\\.)*+'|"(?<![^,\s]")(?:[^"\\\n]|\\.)*+\""""
_ATTRIBUTE = rf"(?i)\s*@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{|\w+)"
_NOT_CSV = rf"{_QUOTED}|%(?<![^\s]%)[^\r\n]*|\?(?<![^,\s]\?)(?![^,\s])"
_NUMBERS = {"numeric": np.dtype(float), "real": np.dtype(float), "integer": np.dtype(np.int64)}
_DTYPES = _NUMBERS | {"{": TEXT, "string": TEXT, "date": np.dtype("datetime64[us]")}
# Escaped line breaks are restored after parsing, so that each row keeps its line.
_LINE_BREAKS = {"\ufdd0": "\n", "\ufdd1": "\r"}
_ESCAPES = {"n": "\ufdd0", "r": "\ufdd1", "t": "\t"}


def read_arff(request: ReadRequest, data: bytes) -> RawTable:
    """Read dense ARFF, with the types that its attributes declare."""
    path, whole = request.path, data.decode()
    if not (marker := re.search(r"(?im)^[ \t]*@data\b", whole)):
        raise no_rows(path)
    names, kinds, lines = [], [], whole[: marker.end()].split("\n")
    for number, line in enumerate(lines, 1):
        if line.lstrip().lower().startswith("@attribute"):
            if not (found := re.match(_ATTRIBUTE, line)) or found[2].lower() not in _DTYPES:
                raise InputError(
                    f"{path}, line {number}: an attribute needs a name and one of the types "
                    "numeric, real, integer, string, date or {a,b,c}."
                )
            names.append(_unquoted(found[1]))
            kinds.append(found[2].lower())
    rows = "\n" * (len(lines) - 1) + re.sub(_NOT_CSV, _as_csv, whole[marker.end() :])
    if re.match(r"\s*\{", rows):
        raise InputError(f"{path} is sparse ARFF. Save it as dense ARFF or as CSV.")
    text = DelimitedText(path, rows.encode(), ",")
    table = read_rows(text, layout_under(request, (len(lines), names), head_of(text.rows())))
    for mark in filter(rows.__contains__, _LINE_BREAKS):
        table.columns = [pc.replace_substring(c, mark, _LINE_BREAKS[mark]) for c in table.columns]
    table.dtypes = {place: _DTYPES[kind] for place, kind in enumerate(kinds)}
    table.categories = {place for place, kind in enumerate(kinds) if kind == "{"}
    return table


def _unquoted(token: str) -> str:
    if token[0] not in "'\"":
        return token
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), token[1:-1])


def _as_csv(token: re.Match[str]) -> str:
    """Requote a quoted value. A comment, or the ? of a missing value, becomes nothing."""
    return "" if token[0][0] in "%?" else '"' + _unquoted(token[0]).replace('"', '""') + '"'
