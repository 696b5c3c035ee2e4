"""The tables of an audit. They show any family's routes, proofs, figures and notes alike."""

from collections.abc import Callable, Sequence
from math import inf
from statistics import median_low

from ld50.core.formatting import capitalised, counted, percent, quantity, sentence
from ld50.core.results.findings import Bracket, Dose, Finding, Route, Summary, needs_poison
from ld50.core.results.report import Report
from ld50.engine.gate import Gate, Outcome, judge
from ld50.render.audit.wording import (
    cheapest,
    contrast,
    dose_cell,
    goal_and_threat,
    goal_name,
    ld50_cell,
)
from ld50.render.document import (
    Bullets,
    Cell,
    Columns,
    Facts,
    Table,
    count_cell,
    share_cell,
    table_of,
)

PAPER = "Paper's estimate"
_BLANK = Cell("", inf)
_OUTCOMES: dict[Outcome, Cell] = {
    "failed": Cell("fails", 0, "bad"),
    "incomplete": Cell("incomplete", 1, "doubt"),
    "not_found": Cell("not found", 2),
    "proved": Cell("proved", 3, "good"),
}


def ld50_table(report: Report) -> Table:
    """Tabulate the LD50 for each goal and threat."""
    columns: Columns[tuple[Bracket, ...]] = {
        "Goal": lambda brackets: Cell(goal_name(brackets[0])),
        "Poison": lambda brackets: Cell(brackets[0].threat.describe()),
        "LD50": lambda brackets: ld50_cell(Dose.median(brackets)),
        "Weakest": lambda brackets: count_cell(n) if (n := cheapest(brackets)) else _BLANK,
        "Hidden": _hidden,
        PAPER: _paper,
    }
    return table_of(columns, report.by_goal_and_threat, "question")


def targets_table(report: Report, gate: Gate | None) -> Table:
    """Tabulate each target's doses, weakest first."""
    asked, *others = report.findings[0].brackets
    columns: Columns[Finding] = {
        "Target": lambda finding: Cell(finding.name, finding.position),
        "Label": lambda finding: Cell("" if finding.label is None else str(finding.label)),
        "Gate": lambda f: _BLANK if gate is None else _OUTCOMES[judge(f, gate.fail_under)[0]],
        "Dose": dose_cell,
        "Cheapest route": lambda f: Cell(f.routes[0].name if f.at_most and f.routes else ""),
        "Repeat rate": lambda f: _BLANK if f.repeat_rate is None else share_cell(f.repeat_rate),
    }
    for place, other in enumerate(others, 1):
        columns[capitalised(contrast(other, asked))] = _dose_of(place)
    columns[PAPER] = lambda f: _paper([b for b in f.brackets if "paper" in b.figures][:1])
    return table_of(columns, report.worst_first, "target", details)


def details(finding: Finding) -> Facts:
    """List all that is known of a target, for each goal and threat."""
    return Facts([(capitalised(goal_and_threat(b)), _describe(b)) for b in finding.brackets])


def paper_estimates(brackets: Sequence[Bracket]) -> list[float]:
    """Collect the published estimates of the doses, where a family gives any."""
    return [b.figures["paper"].value for b in brackets if "paper" in b.figures and needs_poison(b)]


def _dose_of(place: int) -> Callable[[Finding], Cell]:
    return lambda finding: dose_cell(finding.brackets[place])


def _hidden(brackets: Sequence[Bracket]) -> Cell:
    summary = Summary.of(brackets)
    return Cell(f"{summary.hidden:,} of {summary.flagged:,}", summary.hidden)


def _paper(brackets: Sequence[Bracket]) -> Cell:
    if not (estimates := paper_estimates(brackets)):
        return _BLANK
    return Cell(quantity(median_low(estimates)), median_low(estimates))


def _describe(bracket: Bracket) -> Bullets:
    """List a bracket's dose, proof, routes, figures and notes."""
    dose = f"Dose: {dose_cell(bracket).text}"
    if bracket.proof is not None:
        dose += f". Proof: {bracket.proof.name}"
    elif needs_poison(bracket) and not bracket.exact:
        dose += ". No proof"
    lines = [dose]
    if bracket.routes:
        lines.append(f"Routes: {'; '.join(map(_route, bracket.routes))}")
    if bracket.repeat_rate is not None:
        lines.append(f"The attack works on {percent(bracket.repeat_rate)} of other seeds")
    if bracket.tied:
        lines.append("It only brings the target's score level with the threshold")
    if bracket.cut_short:
        lines.append(f"The search was cut short after {counted(bracket.refits, 'refit')}")
    figures = bracket.figures.values()
    lines.append(". ".join(f"{capitalised(f.label)}: {quantity(f.value, f.unit)}" for f in figures))
    return Bullets([sentence(line) for line in [*lines, *bracket.notes] if line])


def _route(route: Route) -> str:
    remarks = "; ".join(filter(None, (route.note, route.crash)))
    if route.count is None:
        return f"{route.name} ({remarks or 'not found'})"
    return f"{route.name} {route.count:,}" + f" ({remarks})" * bool(remarks)
