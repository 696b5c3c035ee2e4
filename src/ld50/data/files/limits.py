"""The sizes beyond which a file is refused before it can exhaust memory."""

from ld50.core.errors import InputError

MOST_BYTES = 2 * 1024**3
MOST_COLUMNS = 10_000
MOST_CELLS = 500_000_000
MOST_SHEET_CELLS = 50_000_000


def check_bytes(path: str, size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(
            f"{path} holds more than the limit of {MOST_BYTES:,} bytes when unpacked. "
            "Use a sample of its rows."
        )


def check_shape(path: str, rows: int, columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise InputError(
            f"{path} has {columns:,} columns, and the limit is {MOST_COLUMNS:,}. "
            "Save only the features, with one record a row."
        )
    if rows * columns > MOST_CELLS:
        raise InputError(
            f"{path} has {rows:,} × {columns:,} cells, and the limit is {MOST_CELLS:,}. "
            "Use a sample of its rows."
        )
