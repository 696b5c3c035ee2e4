"""Text formats whose header declares the columns: Zeek logs and ARFF."""

import codecs
import io
import re

import pyarrow as pa
import pyarrow.compute as pc

from ld50.core.errors import InputError
from ld50.data.files.content import parsing
from ld50.data.files.delimited import read_cells
from ld50.data.files.header import head_of, layout_under
from ld50.data.files.raw import Grid, Request, no_rows
from ld50.data.files.text import Text

ZEEK = rb"#separator \S"
ARFF = rb"(?i)\s*(%[^\n]*\n\s*)*@relation\b"
_ZEEK_NUMBERS = {"count", "int", "double", "interval", "time", "port"}


def read_zeek(request: Request, data: bytes) -> Grid:
    with parsing(request.path, "a Zeek log"):
        separator = codecs.decode(data[:40].split()[1], "unicode_escape")
        text = Text(request.path, data, separator, quote=None)
        head = head_of(text.records())
    directives = {row[0]: (line, row[1:]) for line, row in head if row[0].startswith("#")}
    if "#fields" not in directives:
        raise InputError(f"{request.path} is a Zeek log without a #fields line. Add one.")
    if len(set(re.findall(rb"\n#fields[^\r\n]*", data))) > 1:
        raise InputError(f"{request.path} joins Zeek logs with different #fields. Split it.")
    body = [(line, row) for line, row in head if not row[0].startswith("#")]
    layout = layout_under(request, directives["#fields"], body, "line")
    if data.count(b"\n#fields") > 1:
        # Rotated logs that were joined repeat their directives.
        text = Text(request.path, re.sub(rb"(?m)^#.*", b"", data), separator, quote=None)
    grid = read_cells(text, layout, as_written=True)
    types = directives.get("#types", (0, []))[1]
    grid.categories = {place for place, kind in enumerate(types) if kind not in _ZEEK_NUMBERS}
    return grid


def read_arff(request: Request, data: bytes) -> Grid:
    """SciPy reads the header. It would read the rows too, but gives no line for a bad one."""
    from scipy.io.arff import loadarff

    data = re.sub(rb"(?m)^[ \t]*%[^\r\n]*", b"", data)
    if not (marker := re.search(rb"(?im)^[ \t]*@data\b", data)):
        raise no_rows(request.path)
    # SciPy knows no text columns and few date formats. Their cells will tell what they are.
    header = re.sub(
        r"(?im)^([ \t]*@attribute\s+('[^']*'|\S+)\s+)(string|date)\b.*",
        r"\1numeric",
        data[: marker.end()].decode().replace('"', "'"),
    )
    with parsing(request.path, "ARFF"):
        _, meta = loadarff(io.StringIO(re.sub(r"(?m)^[ \t]+", "", header) + "\n"))
    line = data.count(b"\n", 0, marker.end()) + 1
    rows = data[marker.end() :]
    if re.match(rb"\s*\{", rows):
        raise InputError(f"{request.path} is sparse ARFF. Save it as dense ARFF or as CSV.")
    quote = "'" if re.search(rb"[,\n] *'", rows) else '"'
    text = Text(request.path, b"\n" * (line - 1) + rows, ",", quote)
    names = [name.strip("'") for name in meta.names()]
    layout = layout_under(request, (line, names), head_of(text.records()), "line")
    grid = read_cells(text, layout, as_written=True)
    grid.categories = {place for place, kind in enumerate(meta.types()) if kind == "nominal"}
    grid.columns = [
        pc.if_else(
            pc.equal(pc.utf8_trim_whitespace(cells), "?"), pa.scalar(None, cells.type), cells
        )
        for cells in grid.columns
    ]
    return grid
