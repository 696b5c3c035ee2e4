"""Tables from files."""

from ld50.data.files.tables import FileTable, read_beside, read_table, read_tables

__all__ = ["FileTable", "read_beside", "read_table", "read_tables"]
