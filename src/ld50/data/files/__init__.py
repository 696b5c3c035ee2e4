"""Read tables from files.

`content` unpacks the bytes and picks the reader for their format, which splits them into a `raw`
table. `selection` chooses rows and columns, and `columns` parses the cells. `tables` joins these
steps.
"""

from ld50.data.files.tables import FileTable, read_beside, read_table, read_tables
from ld50.data.files.write_copy import write_without

__all__ = ["FileTable", "read_beside", "read_table", "read_tables", "write_without"]
