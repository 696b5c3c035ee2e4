"""The studies of other attackers: who know less, work together, or guess the detector."""

from collections.abc import Iterator
from functools import partial

from ld50.core.formatting import counted, listed, percent
from ld50.core.results.findings import Dose
from ld50.core.results.report import Report
from ld50.core.results.studies import (
    Collusion,
    ComparedDetector,
    Knowledge,
    Transfer,
    TransferCount,
    UninformedChance,
)
from ld50.render.audit import charts
from ld50.render.audit.wording import ld50_cell
from ld50.render.document import (
    Block,
    Cell,
    Chart,
    Columns,
    Row,
    Section,
    Table,
    count_cell,
    share_cell,
    table_of,
)

_CHANCES_SHOWN = 10


def studies(report: Report) -> Iterator[Section]:
    """Lay out a section for each study that the report holds."""
    if report.collusion is not None:
        yield Section("Targets hidden together", [_collusion(report.collusion, report)])
    if report.knowledge is not None:
        yield _knowledge(report.knowledge)
    if report.transfer is not None:
        yield from _transfer(report.transfer)


def _collusion(study: Collusion, report: Report) -> str:
    if not study.hidden:
        return (
            f"No set of poison was found that hides several of {counted(study.targets, 'target')}."
        )
    names = [finding.name for place, finding in enumerate(report.findings) if place in study.hidden]
    return (
        f"One set of {counted(study.together, 'fake record')} hides {len(study.hidden):,} of "
        f"{counted(study.targets, 'target')} at once ({listed(names, 5)}). One at a time, they "
        f"take {study.separately:,} in all."
    )


def _knowledge(study: Knowledge) -> Section:
    result = (
        "No dose that was tried succeeds half of the time."
        if study.ld50 is None
        else f"With {counted(study.ld50, 'fake record')}, it succeeds at least half of the time."
    )
    text = (
        f"This attacker plans on {counted(study.attacker_rows, 'other row')} from the same source, "
        f"against a detector trained on {study.defender_rows:,}"
        f"{' (the data, split in halves)' * (study.sample == 'halves')}. {result} "
        f"That rests on {counted(study.trials, 'trial')} over {counted(study.targets, 'target')}."
    )
    columns: Columns[UninformedChance] = {
        "Fake records": lambda point: count_cell(point.dose),
        "Success": lambda point: share_cell(point.chance),
        "95% interval": lambda p: Cell(f"{percent(p.low)} to {percent(p.high)}", p.low),
        "Knowing the data": lambda point: share_cell(point.informed),
    }
    stride = -(-len(study.chances) // _CHANCES_SHOWN) or 1
    table = table_of(columns, study.chances[::-stride][::-1], "dose")
    caption = "The chance that poison planned on other rows works on the real detector."
    chart = Chart(
        "knowledge", "Success against dose", caption, partial(charts.chances, study.chances)
    )
    blocks: list[Block] = [table, chart] if study.chances else []
    return Section("An attacker without the training data", [text, *blocks])


def _transfer(study: Transfer) -> Iterator[Section]:
    columns: Columns[ComparedDetector] = {
        "Detector": lambda each: Cell(each.name),
        "LD50": _ld50,
        "Targets flagged": lambda each: count_cell(each.flagged),
        "False alarms": lambda each: share_cell(each.false_alarm_rate),
        "Settings": lambda each: Cell(each.description),
    }
    yield Section("Detectors side by side", [table_of(columns, study.detectors, "detector")])
    rows = [
        Row([Cell(maker.name), *map(_hidden, row)])
        for maker, row in zip(study.detectors, study.matrix, strict=True)
    ]
    headings = ["Made for", *(f"On {each.name}" for each in study.detectors)]
    text = "The targets that poison made for one detector hides from another, of those it flags."
    yield Section("An attacker who guesses the detector", [text, Table(headings, rows, "detector")])


def _ld50(detector: ComparedDetector) -> Cell:
    at_least = detector.ld50_at_least
    return ld50_cell(None if at_least is None else Dose(at_least, detector.ld50))


def _hidden(count: TransferCount) -> Cell:
    crashed = f"; {count.crashed:,} crashed it" * bool(count.crashed)
    text = f"{count.hidden:,} of {count.tried:,}{crashed}" if count.tried else "none to try"
    return Cell(text, count.share or 0)
