"""Read tables from files.

`content` unpacks the bytes, `formats` picks a reader that splits them into a `raw` table,
`selection` chooses rows and columns, `columns` parses the cells, and `tables` joins the steps.
"""

from ld50.data.files.copies import write_without
from ld50.data.files.tables import FileTable, read_beside, read_table, read_tables

__all__ = ["FileTable", "read_beside", "read_table", "read_tables", "write_without"]
