"""Lays out the result of `scan` as a document."""

from ld50.core.formatting import capitalised, counted, percent
from ld50.defence.scan.result import Check, Scan
from ld50.render.document import Bullets, Cell, Columns, Document, Section, share_cell, table_of

_MOST_LISTED = 2000

_CHECK_COLUMNS: Columns[Check] = {
    "Check": lambda check: Cell(check.name),
    "Alarm": lambda check: Cell("yes", 0, "bad") if check.alarm else Cell("no", 1),
    "Found": lambda check: Cell(check.summary),
    "UninformedChance if clean": lambda c: Cell("") if c.chance is None else share_cell(c.chance),
}


def document_of(result: Scan) -> Document:
    """Lay out the checks, alarms first, and the suspect rows."""
    reasons = list(result.reasons.items())
    checks = sorted(result.checks, key=lambda check: not check.alarm)
    sections = [Section("Checks", [table_of(_CHECK_COLUMNS, checks, "check")])]
    if reasons:
        columns: Columns[tuple[int, str]] = {
            "Row": lambda suspect: Cell(str(result.names[suspect[0]]), suspect[0]),
            "Reason": lambda suspect: Cell(suspect[1]),
        }
        rest = [f"The JSON lists all {len(reasons):,}."] * (len(reasons) > _MOST_LISTED)
        table = table_of(columns, reasons[:_MOST_LISTED], "suspect")
        sections.append(Section("Suspects", [table, *rest]))
    return Document(
        title="Scan",
        subject=f"{counted(len(result.names), 'new row')} against "
        f"{counted(result.trusted_rows, 'trusted row')}; "
        f"set for {percent(result.false_alarms)} false alarms",
        headline=headline(result),
        lead=[
            "Do not retrain on this batch until you know why. A benign change can look the same."
            if result.alarm
            else "That does not show that the batch is clean: a small or patient attack can pass."
        ],
        sections=[*sections, *[Section("Notes", [Bullets(result.notes)])] * bool(result.notes)],
    )


def headline(result: Scan) -> str:
    """State the result in one line."""
    if not result.alarm:
        return "No alarm."
    causes = ", ".join(check.name for check in result.checks if check.alarm)
    return f"Alarm: {counted(len(result.reasons), 'suspect row')}. {capitalised(causes)}."
