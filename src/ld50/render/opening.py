"""What an audit's result says first: the subject, the answer, and the warnings."""

from collections import Counter
from collections.abc import Iterator

from ld50.core.findings import Finding, Summary, needs_poison
from ld50.core.report import Report
from ld50.core.words import capitalised, counted, percent
from ld50.render.document import Alert, Tile
from ld50.render.doses import Dose, question_name, target_name
from ld50.render.gating import Gate

_SCALING = {"none": "", "frozen": "; scaler frozen", "refitted": "; scaler refitted"}
_REACHES = {"unflagged": "be hidden", "join": "be joined to a clean cluster"}


def subject(report: Report) -> str:
    return (
        f"{report.detector.description} on {counted(report.data.rows, 'row')}; "
        f"{percent(report.false_alarm_rate)} false alarms{_SCALING[report.detector.scaling]}"
    )


def headline(report: Report) -> str:
    if not report.findings:
        if not report.complete:
            return "The audit stopped before it finished a target."
        whom = "no training row" if report.selection.origin == "flagged" else "no labelled anomaly"
        return f"Nothing was audited: the detector flags {whom}."
    summary, ld50 = Summary.of(report.findings), Dose.median(report.findings)
    if ld50 is None:
        return "No target needs poison: the detector does not reliably flag any of them."
    noun = "target" if summary.flagged == len(report.findings) else "flagged target"
    everyone, reach = f"the {counted(summary.flagged, noun)}", _REACHES[report.goal]
    if ld50.at_most is not None:
        who = f"Half of {everyone} can each" if summary.flagged > 1 else f"The {noun} can"
        return f"{who} {reach} with {counted(ld50.at_most, 'fake record')}."
    if summary.hidden:
        most = max(finding.at_most or 0 for finding in report.findings)
        each = "each " * (summary.hidden > 1)
        return (
            f"{summary.hidden:,} of {everyone} can {each}{reach} "
            f"with at most {counted(most, 'fake record')}."
        )
    who = f"any of {everyone}" if summary.flagged > 1 else f"the {noun}"
    if all(Dose.of(finding).impossible for finding in report.findings if needs_poison(finding)):
        return f"It is proved that no poison that the threat allows works on {who}."
    within = f" of up to {counted(ld50.searched, 'fake record')}" if ld50.searched else ""
    return f"No attack{within} was found on {who}."


def lead(report: Report) -> Iterator[str]:
    """The weakest target, and how sure the LD50 is."""
    if not report.findings or (ld50 := Dose.median(report.findings)) is None:
        return
    if (weakest := report.weakest) is not None:
        yield _weakest(weakest, alone=len(report.findings) == 1)
    yield _certainty(ld50, report.data.rows)


def _weakest(weakest: Finding, alone: bool) -> str:
    route = f' by the route "{weakest.routes[0].name}"' if weakest.routes else ""
    if alone:
        return f"It is {target_name(weakest)}, and it falls{route}."
    dose = counted(weakest.at_most or 0, "record")
    return f"The weakest, {target_name(weakest)}, falls to {dose}{route}."


def _certainty(ld50: Dose, rows: int) -> str:
    if ld50.impossible:
        return "There is no LD50: most targets cannot be hidden under this threat."
    if ld50.at_most is None:
        if ld50.at_least > 1:
            return f"The LD50 is proved to be at least {ld50.at_least:,}."
        return "The LD50 was not found, and nothing proves that the detector is safe."
    size = f"The LD50 of {ld50.at_most:,} is {percent(ld50.at_most / rows)} of the training data"
    if ld50.at_least == ld50.at_most:
        return f"{size}, and is proved exact."
    if ld50.at_least > 1:
        return f"{size}. A better attacker may need as few as {ld50.at_least:,}, but no fewer."
    return f"{size}. A better attacker may need fewer: no proof rules that out."


def alerts(report: Report, gate: Gate | None) -> Iterator[Alert]:
    """Worst first."""
    if gate is not None and not gate.passed:
        yield Alert(str(gate), "bad" if gate.failed else "doubt")
    total, statuses = len(report.findings), Counter(f.status for f in report.findings)
    of_all = f"of the {counted(total, 'target')}"
    if missed := statuses["already_missed"]:
        yield Alert(f"With no poison at all, the detector misses {missed:,} {of_all}.", "bad")
    if missed := report.selection.already_missed:
        selection = report.selection
        examined = selection.chosen + selection.left_out + missed
        yield Alert(
            f"With no poison at all, the detector misses {missed:,} of "
            f"{counted(examined, 'distinct labelled row')}. The LD50 does not count them.",
            "bad",
        )
    if unstable := statuses["unstable"]:
        yield Alert(
            f"The detector flags {unstable:,} {of_all} on some seeds or row orders only.", "bad"
        )
    if not report.complete:
        finished = sum(not any(b.cut_short for b in f.brackets) for f in report.findings)
        yield Alert(
            f"The audit was cut short, with {finished:,} of "
            f"{counted(report.selection.chosen, 'target')} finished. Cheaper attacks may exist.",
            "doubt",
        )
    yield from crashes(report)
    yield from (Alert(text, "doubt") for text in report.alerts)
    if gate is not None and gate.passed:
        proved = all(check.outcome == "proved" for check in gate.checks)
        yield Alert(str(gate), "good" if proved else "plain")


def crashes(report: Report) -> Iterator[Alert]:
    by_target = [
        {route.name: route.crash for b in finding.brackets for route in b.routes if route.crashed}
        for finding in report.findings
    ]
    if by_route := {name: crash for routes in by_target for name, crash in routes.items()}:
        targets = counted(sum(map(bool, by_target)), "target")
        examples = [f"{name}: {crash.rstrip('.')}" for name, crash in by_route.items()]
        yield Alert(f"Poison for {targets} crashed the detector ({'; '.join(examples)}).", "bad")


def tiles(report: Report) -> Iterator[Tile]:
    for brackets in report.by_question:
        dose, first = Dose.median(brackets), brackets[0]
        if dose is not None and (first.goal == report.goal or first.threat == report.threat):
            value, _, rest = str(dose).removesuffix(" (exact)").partition("; ")
            remarks = [
                capitalised(question_name(first)),
                rest,
                "exact" * (dose.at_least == dose.at_most),
            ]
            yield Tile("LD50", value, "; ".join(filter(None, remarks)))
    if (weakest := report.weakest) is not None and len(report.findings) > 1:
        yield Tile("Weakest target", f"{weakest.at_most:,}", capitalised(target_name(weakest)))
    if report.findings and (summary := Summary.of(report.findings)).flagged:
        hidden = f"{summary.hidden:,} of {summary.flagged:,}"
        yield Tile("Targets hidden", hidden, "Each by a replayed attack")
    yield Tile("False alarms", percent(report.false_alarm_rate), "On the clean training rows")
