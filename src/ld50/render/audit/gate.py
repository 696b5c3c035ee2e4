"""The gate for CI: fail if any target falls to fewer records than the user accepts."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Literal

from ld50.core.errors import InputError
from ld50.core.formatting import counted, printable
from ld50.core.results.findings import Finding, needs_poison
from ld50.core.results.report import Report
from ld50.core.source import DropCause
from ld50.core.threat import Threat
from ld50.render.audit.wording import DROPPED, REACHED, Dose, dose_cell, target_name, worst_first

Outcome = Literal["failed", "incomplete", "not_found", "proved"]

_OUTCOMES: tuple[Outcome, ...] = ("failed", "incomplete", "not_found", "proved")
_MENDS: dict[DropCause, str] = {
    "invalid": "Mend those rows, or give only valid ones with --targets.",
    "latest": "Raise --latest, or split the file of targets.",
    "no_history": "Start the series earlier, or lower --window and --differences.",
    "where": "Take those rows out of the file of targets.",
}


@dataclass(frozen=True)
class Check:
    """One test of the gate, on one target or on the audit as a whole."""

    name: str
    outcome: Outcome
    reason: str
    summary: str = ""
    """For a target: the phrase under which the verdict counts it."""


@dataclass(frozen=True)
class Gate:
    """A gate's verdict. It is true if it passed: every check is "proved" or "not_found"."""

    fail_under: int
    targets: tuple[Check, ...]
    """One check for each target, worst first."""
    others: tuple[Check, ...]
    """The checks on the audit as a whole that did not pass."""
    threat: Threat | None = None
    """The threat that was judged."""

    @property
    def checks(self) -> tuple[Check, ...]:
        return self.others + self.targets

    @property
    def failed(self) -> bool:
        return any(check.outcome == "failed" for check in self.checks)

    @property
    def passed(self) -> bool:
        return all(check.outcome in ("proved", "not_found") for check in self.checks)

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        verdict = "passed" if self.passed else "failed" if self.failed else "incomplete"
        sentences = [f"Gate at {counted(self.fail_under, 'record')} {verdict}."]
        sentences += [check.reason for check in self.others]
        ordered = sorted(self.targets, key=lambda check: _OUTCOMES.index(check.outcome))
        if tally := Counter(check.summary for check in ordered):
            parts = [f"{counted(count, 'target')} {summary}" for summary, count in tally.items()]
            sentences.append(f"{'; '.join(parts)}.")
        if self.threat is not None and self.threat.describe() != Threat().describe():
            sentences.append(f"Threat: {printable(self.threat.describe())}.")
        return " ".join(sentences)


def gate(report: Report, fail_under: int, *, allow_missed: bool = False) -> Gate:
    """Judge a report, for its requested goal and threat. The result is true if it passes.

    It passes only if every candidate was audited: call `audit` with `max_targets=None`, or give
    it the targets.

    Args:
        report: An audit's result.
        fail_under: A target that fewer records hide, or that needs none, fails the gate.
        allow_missed: Overlook rows that the label marks as anomalies and that the detector misses
            with no poison. Targets that were given are never overlooked.
    """
    if not isinstance(fail_under, Integral) or fail_under < 1:
        raise InputError(f"fail_under must be a whole number of at least 1, not {fail_under!r}.")
    others = []
    if (missed := report.selection.already_missed) and not allow_missed:
        reason = f"{counted(missed, 'labelled row')} missed with no poison (see --allow-missed)."
        others.append(Check("labelled rows are flagged", "failed", reason))
    if report.alerts and fail_under > 1:
        others.append(Check("the doses hold", "failed", "An alert undoes the doses."))
    others += [Check(name, "incomplete", reason) for name, reason in _gaps(report)]
    targets = tuple(_check(finding, fail_under) for finding in worst_first(report))
    return Gate(fail_under, targets, tuple(others), report.threat)


def outcome_of(finding: Finding, fail_under: int) -> Outcome:
    """Judge one target."""
    return _judge(finding, fail_under)[0]


def _gaps(report: Report) -> Iterator[tuple[str, str]]:
    """List what the audit was given and did not judge: a check's name, and the cause and mend."""
    selection = report.selection
    if not report.complete or len(report.findings) != selection.chosen:
        yield "the audit is complete", "The audit was cut short."
    elif not report.findings:
        yield "the audit has targets", "No target was audited. Give some with --targets."
    if selection.unaudited:
        parts = [
            f"{counted(count, noun)} {fate}"
            for count, noun, fate in (
                (selection.left_out, "flagged row", "not audited"),
                (selection.unexamined, "labelled row", "not examined"),
            )
            if count
        ]
        mend = "Audit with --max-targets all (in Python, max_targets=None)."
        yield "every candidate is audited", f"{' and '.join(parts)}. {mend}"
    for cause, count in (selection.dropped or {}).items():
        reason = f"{counted(count, 'possible target')} {DROPPED[cause]}. {_MENDS[cause]}"
        yield f"no target is {DROPPED[cause]}", reason
    if selection.dropped is None and (suspect := _uncounted_drop(report)):
        reason = f"Targets may have been {DROPPED[suspect]}: this report does not count them."
        yield f"no target is {DROPPED[suspect]}", f"{reason} Run the audit again."


def _uncounted_drop(report: Report) -> DropCause | None:
    """Tell how the reader may have left targets out of a report that does not count them."""
    data, origin = report.data, report.selection.origin
    source = data.targets_source if origin == "given" else data.source
    if source is None or data.source is None:
        return None
    if source.skipped:
        return "invalid"
    series, http = data.source.options.series, data.source.options.http
    if origin == "given" and http and http.latest == report.selection.candidates:
        return "latest"
    if origin != "flagged" and series and (series.differences or series.window > 1):
        return "no_history"
    return None


def _judge(finding: Finding, fail_under: int) -> tuple[Outcome, str]:
    """Give a target's outcome, and a phrase that says why."""
    dose, limit = Dose.of(finding), f"{fail_under:,}"
    if not needs_poison(finding):
        unstable = "flagged on some seeds or row orders only"
        return "failed", unstable if finding.status == "unstable" else "missed with no poison"
    if dose.order < fail_under:
        return "failed", f"{REACHED[finding.goal]} with fewer than {counted(fail_under, 'record')}"
    if dose.at_least >= fail_under or dose.impossible:
        return "proved", f"proved to need at least {limit}"
    if finding.cut_short:
        return "incomplete", "with a search cut short (see --max-refits and --max-seconds)"
    if dose.covered < fail_under - 1:
        return "incomplete", "not searched that far (see --budget)"
    if any(route.crashed for route in finding.routes):
        mend = "refuse such records before training, and say so with --range or --in-range"
        return "incomplete", f"with poison that crashed the detector ({mend})"
    return "not_found", f"with no attack found under {limit}, but no proof"


def _check(finding: Finding, fail_under: int) -> Check:
    outcome, summary = _judge(finding, fail_under)
    reason = f"Dose: {dose_cell(finding).text}. Target {summary}."
    return Check(target_name(finding), outcome, reason, summary)
