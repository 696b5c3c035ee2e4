"""Lays out the result of `harden` as a document."""

from collections.abc import Iterator
from functools import partial

from ld50.core.formatting import counted, percent, quantity
from ld50.core.results.findings import Dose, needs_poison
from ld50.core.results.redaction import plain_error, without_values
from ld50.defence.harden.result import Hardening, Option
from ld50.render.audit.summary import crashes
from ld50.render.document import (
    Alert,
    Bullets,
    Cell,
    Code,
    Columns,
    Document,
    Facts,
    Section,
    Table,
    Tile,
    share_cell,
    table_of,
)
from ld50.render.harden.charts import dose_against

_NAMES = (
    "In the code, detector is your detector, trusted the clean rows, and targets the rows to keep "
    "flagged."
)
_RANKING = (
    "Options are ranked by the geometric mean of the proved and the found LD50, so an exact dose "
    'counts in full and a merely found one as its square root. "Not found" counts as the budget '
    "searched, and a target that an option misses with no poison counts as 0."
)


def document_of(result: Hardening) -> Document:
    """Lay out the ranked options, the code for each, and how they were measured."""
    before, best, report = result.unchanged, result.best, without_values(result.unchanged.report)
    return Document(
        title="Hardening",
        subject=f"{report.detector.description} on {counted(report.data.rows, 'row')}; "
        f"poison: {report.threat.describe()}",
        headline=headline(result),
        lead=list(_lead(result)),
        alerts=list(_alerts(result)),
        tiles=[] if best is None else list(_tiles(before, best)),
        sections=list(_sections(result)),
    )


def dose_of(option: Option) -> Dose:
    """Return the bounds on an option's LD50."""
    findings = option.report.findings
    impossible = sum(Dose.of(finding).impossible for finding in findings)
    searched = 0 if option.dose == option.ld50_at_least else option.dose
    return Dose(option.ld50_at_least, option.ld50, searched, 2 * impossible > len(findings))


def _alerts(result: Hardening) -> Iterator[Alert]:
    if not result.complete:
        yield Alert("The search was cut short: doses may be lower.", "doubt")
    report = without_values((result.best or result.unchanged).report)
    yield from crashes(report)
    yield from (Alert(text, "doubt") for text in report.alerts)


def headline(result: Hardening) -> str:
    """State the LD50 now, and with the best option."""
    now = f"For the median target, {needed(dose_of(result.unchanged))}."
    if result.best is not None:
        return f"{now} With the best option, {needed(dose_of(result.best))}."
    if any(map(result.helps, result.options)):
        return f"Nothing helps within the limits. {now}"
    if not result.options and not result.complete:
        return f"No change has been tried yet. {now}"
    return f"None of the changes tried helps. {now}"


def needed(dose: Dose) -> str:
    """Write the bounds on a dose as a clause."""
    if dose.impossible:
        return "no valid poison is enough"
    if dose.at_most == dose.at_least:
        return f"an attacker needs exactly {counted(dose.at_least, 'record')}"
    proved = f"an attacker needs at least {dose.at_least:,} records, and " * (dose.at_least > 1)
    if dose.at_most is None:
        return f"{proved}no attack is found within {counted(dose.covered, 'record')}"
    return f"{proved}the best attack found takes {counted(dose.at_most, 'record')}"


def _lead(result: Hardening) -> Iterator[str]:
    before, best = result.unchanged, result.best
    if best is None:
        dear = next(filter(result.helps, result.options), None)
        if dear is not None:
            yield f"Beyond the limits is {dear.name}: {needed(dose_of(dear))}."
            yield _price(before, dear)
        return
    yield f"It is: {best.name}. {_price(before, best)}"
    if best.weakest is not None:
        yield f"Its weakest target falls to {counted(best.weakest, 'record')}."


def _price(before: Option, after: Option) -> str:
    """Compare the false alarms and the recall of two options."""
    return (
        f"False alarms go from {percent(before.false_alarm_rate)} to "
        f"{percent(after.false_alarm_rate)}, and recall from {percent(before.recall)} to "
        f"{percent(after.recall)}."
    )


def _tiles(before: Option, best: Option) -> Iterator[Tile]:
    yield Tile("LD50", str(dose_of(best)), f"was {dose_of(before)}")
    was = percent(before.false_alarm_rate)
    yield Tile("False alarms", percent(best.false_alarm_rate), f"was {was}")
    yield Tile("Recall", percent(best.recall), f"was {percent(before.recall)}")


def _sections(result: Hardening) -> Iterator[Section]:
    charts = [dose_against(measure, result) for measure in ("false_alarm_rate", "recall")]
    yield Section("Options", [_table(result), *charts])
    if (best := result.best) is not None:
        cautions = [Bullets(best.cautions)] * bool(best.cautions)
        yield Section("Build the best option", [_NAMES, Code(best.page_code), *cautions])
    yield Section("How it was measured", [Bullets(list(_method(result)))])
    others = [
        block for o in result.options if o is not best for block in (o.name, Code(o.page_code))
    ]
    if others:
        yield Section("Build another option", others, brief=False)


def _method(result: Hardening) -> Iterator[str]:
    """Explain how the options were measured and ranked."""
    yield (
        f"False alarms are on {counted(result.judged_rows, 'held-out row')} and recall on "
        f"{counted(result.judged_targets, 'held-out target')}. The limits are "
        f"{quantity(100 * result.extra_false_alarms)} and {quantity(100 * result.lost_recall)} "
        "percentage points."
    )
    yield (
        f"Each option was attacked on {counted(len(result.unchanged.report.findings), 'target')}, "
        "by an attacker who knows it. Where no proof meets the dose, a better attack may exist."
    )
    yield _RANKING
    yield from result.notes
    for name, error in result.failed.items():
        yield f"Could not try {name}: {plain_error(error, result.unchanged.report.data.features)}"


def _table(result: Hardening) -> Table:
    ranks = {id(option): rank for rank, option in enumerate(result.options, 1)}
    columns: Columns[Option] = {
        "Rank": lambda o: Cell(str(ranks.get(id(o), "")), ranks.get(id(o), 0)),
        "Option": lambda o: Cell(o.name),
        "LD50": lambda o: Cell(str(dose_of(o)), o.dose),
        "False alarms": lambda o: share_cell(o.false_alarm_rate),
        "Recall": lambda o: share_cell(o.recall),
        "Verdict": partial(_verdict, result),
    }
    return table_of(columns, [result.unchanged, *result.options], "option", _details)


def _verdict(result: Hardening, option: Option) -> Cell:
    if option is result.unchanged:
        return Cell("")
    if option is result.best:
        return Cell("best", 0, "good")
    if not result.helps(option):
        return Cell("no gain", 3, "bad")
    excesses = result.excesses(option)
    return Cell(f"costs {' and '.join(excesses)}", 2, "doubt") if excesses else Cell("helps", 1)


def _details(option: Option) -> Facts:
    doses = [
        f"{Dose.of(f)}" + (f", by {f.routes[0].name}" if f.at_most else "")
        if needs_poison(f)
        else "missed with no poison"
        for f in option.report.findings
    ]
    cautions = [("Cautions", Bullets(option.cautions))] * bool(option.cautions)
    return Facts([("Doses", Bullets(doses)), *cautions])
