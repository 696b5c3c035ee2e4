"""The studies of other attackers: who know less, work together, or guess the detector."""

from collections.abc import Callable, Iterator
from functools import partial

from ld50.core.formatting import counted, listed, percent
from ld50.core.results.report import Report
from ld50.core.results.studies import (
    Chance,
    Collusion,
    ComparedDetector,
    Knowledge,
    Transfer,
    TransferCount,
)
from ld50.render.audit import charts
from ld50.render.audit.wording import Dose
from ld50.render.document import Block, Cell, Chart, Row, Section, Table, table_of

_CHANCES_SHOWN = 10


def studies(report: Report) -> Iterator[Section]:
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
    columns: dict[str, Callable[[Chance], Cell]] = {
        "Fake records": lambda point: Cell(f"{point.dose:,}", point.dose),
        "Success": lambda point: _share(point.chance),
        "95% interval": lambda point: Cell(
            f"{percent(point.low)} to {percent(point.high)}", point.low
        ),
        "Knowing the data": lambda point: _share(point.informed),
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
    columns: dict[str, Callable[[ComparedDetector], Cell]] = {
        "Detector": lambda each: Cell(each.name),
        "LD50": _ld50,
        "Targets flagged": lambda each: Cell(f"{each.flagged:,}", each.flagged),
        "False alarms": lambda each: _share(each.false_alarm_rate),
        "Settings": lambda each: Cell(each.description),
    }
    yield Section("Detectors side by side", [table_of(columns, study.detectors, "detector")])
    rows = [
        Row([Cell(maker.name), *map(_crossing, crossings)])
        for maker, crossings in zip(study.detectors, study.matrix, strict=True)
    ]
    headings = ["Made for", *(f"On {each.name}" for each in study.detectors)]
    text = "The targets that poison made for one detector hides from another, of those it flags."
    yield Section("An attacker who guesses the detector", [text, Table(headings, rows, "detector")])


def _ld50(contender: ComparedDetector) -> Cell:
    if contender.ld50_at_least is None:
        return Cell("no poison needed", 0, "bad")
    dose = Dose(contender.ld50_at_least, contender.ld50)
    return Cell(str(dose), dose.order)


def _crossing(crossing: TransferCount) -> Cell:
    crashed = f"; {crossing.crashed:,} crashed it" * bool(crossing.crashed)
    text = (
        f"{crossing.hidden:,} of {crossing.tried:,}{crashed}" if crossing.tried else "none to try"
    )
    return Cell(text, crossing.share or 0)


def _share(share: float) -> Cell:
    return Cell(percent(share), share)
