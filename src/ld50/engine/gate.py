"""`ld50.gate`, for CI: fail if any target falls to fewer records than the user accepts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Literal

from ld50.core.errors import InputError, as_keyword
from ld50.core.results.base import Result
from ld50.core.results.findings import Dose, Finding, needs_poison
from ld50.core.results.report import Report
from ld50.core.source import DropCause
from ld50.core.threat import Attacker, Threat
from ld50.engine.gate_reasons import explained

Outcome = Literal["failed", "incomplete", "not_found", "proved"]
"""Worst first. The last two pass."""


@dataclass(frozen=True)
class GateCheck:
    """One test of the gate, on one target or on the audit as a whole."""

    outcome: Outcome
    cause: str
    """Why, as a key such as "attacked"."""
    finding: Finding | None = None
    dropped_by: DropCause | None = None
    name: str = ""
    """The target, or what was checked."""
    reason: str = ""
    """The cause in words."""


@dataclass(frozen=True, repr=False)
class Gate(Result):
    """A gate's verdict. It is true if it passed: every check is "proved" or "not_found"."""

    report: Report
    fail_under: int
    targets: tuple[GateCheck, ...]
    """One check for each target, worst first."""
    others: tuple[GateCheck, ...]
    """The checks on the audit as a whole that did not pass."""

    @property
    def threat(self) -> Threat:
        """The threat that was judged."""
        return self.report.threat

    @property
    def checks(self) -> tuple[GateCheck, ...]:
        return self.others + self.targets

    @property
    def failed(self) -> bool:
        """Whether a weakness was found. An incomplete gate has neither failed nor passed."""
        return any(check.outcome == "failed" for check in self.checks)

    @property
    def passed(self) -> bool:
        return all(check.outcome in ("proved", "not_found") for check in self.checks)

    def __bool__(self) -> bool:
        return self.passed

    def to_dict(self) -> dict[str, Any]:
        return {
            "fail_under": self.fail_under,
            "passed": self.passed,
            "failed": self.failed,
            "threat": self.threat.model_dump(mode="json"),
            "checks": [vars(c) | {"finding": c.finding and c.finding.name} for c in self.checks],
        }


def gate(
    report: Report, fail_under: int, *, allow_missed: bool = False, attacker: Attacker | None = None
) -> Gate:
    """Judge a report, for its requested goal and threat. The result is true if it passes.

    It passes only if every candidate was audited: call `audit` with `max_targets=None`, or give
    it the targets.

    Args:
        report: An audit's result.
        fail_under: A target that fewer records hide, or that needs none, fails the gate.
        allow_missed: Overlook rows that the label marks as anomalies and that the detector misses
            with no poison. Targets that were given are never overlooked.
        attacker: Judge a narrower attacker than the audit's own: "recorded" or "in_range".
    """
    if not isinstance(fail_under, Integral) or fail_under < 1:
        raise InputError(f"fail_under must be a whole number of at least 1, not {fail_under!r}.")
    report, others = report.under(attacker or report.threat.attacker), []
    if report.selection.already_missed and not allow_missed:
        others.append(GateCheck("failed", "labelled_rows_missed"))
    if report.alerts and fail_under > 1:
        others.append(GateCheck("failed", "alert"))
    findings = report.worst_first
    if allow_missed and report.selection.origin == "label" and report.options.hide:
        findings = [finding for finding in findings if finding.status != "already_missed"]
        others += [GateCheck("incomplete", "no_targets")] * (bool(report.findings) and not findings)
    targets = tuple(GateCheck(*judge(f, fail_under), f) for f in findings)
    together = report.collusion.together if report.collusion else 0
    if 0 < together < fail_under and all(check.outcome != "failed" for check in targets):
        others.append(GateCheck("failed", "collusion"))
    judged = Gate(report, int(fail_under), targets, (*others, *_omissions(report)))

    def worded(check: GateCheck) -> GateCheck:
        name, reason = explained(check, judged, as_keyword)
        return replace(check, name=name, reason=reason)

    return replace(
        judged, targets=tuple(map(worded, targets)), others=tuple(map(worded, judged.others))
    )


def judge(finding: Finding, fail_under: int) -> tuple[Outcome, str]:
    """Return one target's outcome and its cause."""
    dose = Dose.of(finding)
    if not needs_poison(finding):
        return "failed", finding.status
    if dose.order < fail_under:
        return "failed", "attacked"
    if finding.fewest < fail_under:
        return "failed", "attacked_on_own_seed"
    if dose.at_least >= fail_under or dose.impossible:
        return "proved", "proved"
    if finding.cut_short:
        return "incomplete", "search_cut_short"
    if dose.covered < fail_under - 1:
        return "incomplete", "budget_too_small"
    if any(route.crashed for route in finding.routes):
        return "incomplete", "crashed"
    return "not_found", "not_found"


def _omissions(report: Report) -> Iterator[GateCheck]:
    """Check that the audit judged all that it was given."""
    selection = report.selection
    if not report.complete or len(report.findings) != selection.chosen:
        yield GateCheck("incomplete", "audit_cut_short")
    elif not report.findings:
        yield GateCheck("incomplete", "no_targets")
    if selection.unaudited:
        yield GateCheck("incomplete", "unaudited")
    for cause in selection.dropped or ():
        yield GateCheck("incomplete", "dropped", dropped_by=cause)
    if selection.dropped is None and (suspect := _uncounted_drop(report)):
        yield GateCheck("incomplete", "perhaps_dropped", dropped_by=suspect)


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
