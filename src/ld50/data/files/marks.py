"""The decimal mark of a text file: 1,234 and 1.234 can each mean two numbers."""

from ld50.core.errors import InputError
from ld50.core.source import ReadOptions
from ld50.data.files.header import Row
from ld50.data.files.patterns import DECIMAL_COMMA, EITHER_COMMA, EITHER_POINT, NUMBER, WHOLE, looks
from ld50.data.files.raw import Request


def given_decimal(options: ReadOptions) -> str | None:
    return options.decimal or {".": ",", ",": "."}.get(options.thousands or "")


def decimal_mark(request: Request, sample: list[Row], delimiter: str) -> str:
    """A comma only where it cannot be anything else. Other commas are refused with their line."""
    if given := given_decimal(request.options):
        return given
    marked = {cell for row in sample for cell in row if "," in cell or "." in cell}
    points = (cell for cell in marked if "." in cell and looks(cell, NUMBER))
    if any(not looks(cell, EITHER_POINT) for cell in points):
        return "."
    if any(looks(cell, DECIMAL_COMMA) and not looks(cell, EITHER_COMMA) for cell in marked):
        return ","
    for place in range(max(map(len, sample))):
        if cell := _doubtful_point([row[place] for row in sample if place < len(row)], delimiter):
            raise InputError(
                f"{request.path}, column {place + 1}: the point in {cell} may mark decimals or "
                "thousands. Give --decimal . or --thousands . to say which."
            )
    return "."


def _doubtful_point(column: Row, delimiter: str) -> str | None:
    """Semicolons come from where points mark thousands, and no program writes 15 beside 1.200."""
    pointed = [cell for cell in column if "." in cell and looks(cell, EITHER_POINT)]
    padded = any(cell.endswith("0") for cell in pointed)
    if pointed and (delimiter == ";" or (padded and any(looks(cell, WHOLE) for cell in column))):
        return pointed[0]
    return None
