"""Tables from files: bytes (`content`), cells (`formats`), columns (`values`, `roles`), a frame."""

from ld50.data.files.copies import write_without
from ld50.data.files.matching import read_beside, read_tables
from ld50.data.files.opening import FileTable
from ld50.data.files.tables import read_table

__all__ = ["FileTable", "read_beside", "read_table", "read_tables", "write_without"]
