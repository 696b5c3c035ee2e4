"""Read tables from files.

`formats` unpacks the bytes and picks their reader, which splits them into a `raw_table`.
`raw_column` tells what each column holds, `choose_columns` which to use, and `parse_columns` turns
their cells into values. `tables` joins these steps.
"""

from ld50.data.files.tables import FileTable, read_beside, read_table, read_tables
from ld50.data.files.write_copy import write_without

__all__ = ["FileTable", "read_beside", "read_table", "read_tables", "write_without"]
