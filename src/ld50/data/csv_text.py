"""A table as the CSV text that another program is given."""

from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ld50.data.from_memory import as_table


def csv_header(table: Any) -> bytes:
    """Write the line of column names. Columns that have only positions are x0, x1 and so on."""
    names = pd.DataFrame(as_table(table, "data")[0]).columns
    texts = _cells(pd.Series([name if isinstance(name, str) else f"x{name}" for name in names]))
    return f"{','.join(texts.to_pylist())}\n".encode()


def csv_rows(table: Any) -> bytes:
    r"""Write each row as a line. Numbers read back exactly, and text is quoted only if it must be.

    pandas would take ten times as long, and Arrow's own writer quotes all text or none.

    >>> csv_rows(pd.DataFrame({"size": [0.1, None], "kind": ["tcp", 'a "b", c']}))
    b'0.1,tcp\n,"a ""b"", c"\n'
    """
    columns = pd.DataFrame(as_table(table, "data")[0]).items()
    lines = pc.binary_join_element_wise(*(_cells(cells) for _, cells in columns), ",")
    return "\n".join([*lines.to_pylist(), ""]).encode()


def _cells(column: Any) -> Any:
    if column.dtype.kind in "biuf":
        return pa.array(column).cast(pa.string()).fill_null("")
    texts = pa.array(column.astype("string")).cast(pa.string()).fill_null("")
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(texts, '[",\r\n]'), quoted, texts)
