"""The poison as CSV, in the user's columns and units. Every number reads back bit for bit."""

import csv
import io
import re
import warnings
from collections.abc import Iterable

from ld50.core.errors import InputError
from ld50.core.findings import Finding
from ld50.core.report import Report
from ld50.core.schema import Cell

# A spreadsheet runs text that begins so, unless it is a lone sign or a plain number.
_FORMULA = re.compile(r"\s*(?![-+][\d.]*\Z)[-+=@]|[\t\r]")


def poison_csv(report: Report, only: str | None = None) -> str:
    """Every attack, with a first column that names its target; or `only` one, without it."""
    names: list[Cell] = [str(column.name) for column in report.data.features.columns]
    extra = "target"
    while extra in names:
        extra = f"ld50_{extra}"
    changed: set[str] = set()
    lines = [_line([extra] * (only is None) + names, changed)]
    for finding in report.findings if only is None else _named(report, only):
        if not (poison := finding.runs):
            continue
        for row, count in zip(
            poison.schema.cells(poison.rows), poison.counts.tolist(), strict=True
        ):
            lines.append(_line([*[finding.name] * (only is None), *row], changed) * count)
    if changed:
        warnings.warn(
            f"In the poison file, text such as {min(changed)!r} has a ' before it, so that no "
            "spreadsheet runs it as a formula. The JSON report holds it unchanged.",
            stacklevel=2,
        )
    return "".join(lines)


def _named(report: Report, name: str) -> list[Finding]:
    if name == "weakest":
        return [] if report.weakest is None else [report.weakest]
    for finding in report.findings:
        if finding.name in (name, f"row {name}"):
            return [finding]
    raise InputError(f'--poison-for: no target is called "{name}". Give its row, or "weakest".')


def _line(cells: Iterable[Cell], changed: set[str]) -> str:
    def as_text(cell: Cell) -> Cell:
        if isinstance(cell, str) and _FORMULA.match(cell):
            changed.add(cell)
            return f"'{cell}"
        return cell

    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").writerow(
        map(as_text, cells)
    )
    return line.getvalue()
