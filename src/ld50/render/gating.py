"""The gate: does any target fall to fewer records than the user accepts?"""

from collections import Counter
from dataclasses import dataclass
from numbers import Integral
from typing import Literal

from ld50.core.errors import InputError
from ld50.core.findings import Finding, needs_poison
from ld50.core.report import Report
from ld50.core.words import counted
from ld50.render.doses import Dose, dose_cell, target_name, worst_first

Outcome = Literal["failed", "incomplete", "not_found", "proved"]


@dataclass(frozen=True)
class Check:
    name: str
    outcome: Outcome
    reason: str


@dataclass(frozen=True)
class Gate:
    """It passes only if every check is "proved" or "not_found"."""

    fail_under: int
    targets: tuple[Check, ...]
    """One for each target, worst first."""
    others: tuple[Check, ...]
    """On the audit as a whole."""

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
        limit, tally = f"{self.fail_under:,}", Counter(check.outcome for check in self.targets)
        phrases: dict[Outcome, str] = {
            "failed": f"hidden with fewer than {counted(self.fail_under, 'record')}",
            "incomplete": "not searched that far (see --budget)",
            "not_found": f"with no attack found under {limit}, but no proof",
            "proved": f"proved to need at least {limit}",
        }
        parts = [f"{counted(tally[key], 'target')} {phrases[key]}" for key in phrases if tally[key]]
        sentences = [f"Gate at {counted(self.fail_under, 'record')} {verdict}."]
        sentences += [check.reason for check in self.others]
        return " ".join(sentences + [f"{'; '.join(parts)}."] * bool(parts))


def gate(report: Report, fail_under: int, *, allow_missed: bool = False) -> Gate:
    """Judge a report, for its requested goal and threat. The result is true if it passes.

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
    if (unexamined := report.selection.unexamined) and not allow_missed:
        reason = f"{counted(unexamined, 'labelled row')} not examined (see --max-targets)."
        others.append(Check("labelled rows are examined", "not_found", reason))
    if report.alerts and fail_under > 1:
        others.append(Check("the doses hold", "failed", "An alert undoes the doses."))
    if not report.complete or len(report.findings) != report.selection.chosen:
        others.append(Check("the audit is complete", "incomplete", "The audit was cut short."))
    elif not report.findings:
        others.append(Check("the audit has targets", "incomplete", "No target was audited."))
    targets = tuple(_check(finding, fail_under) for finding in worst_first(report))
    return Gate(fail_under, targets, tuple(others))


def outcome_of(finding: Finding, fail_under: int) -> Outcome:
    dose = Dose.of(finding)
    if not needs_poison(finding) or dose.order < fail_under:
        return "failed"
    if dose.at_least >= fail_under or dose.impossible:
        return "proved"
    searched = dose.cleared >= fail_under - 1 and not finding.cut_short
    return "not_found" if searched else "incomplete"


def _check(finding: Finding, fail_under: int) -> Check:
    outcome, fewer = outcome_of(finding, fail_under), f"fewer than {counted(fail_under, 'record')}"
    reasons: dict[Outcome, str] = {
        "failed": f"It falls to {fewer}.",
        "incomplete": f"The search did not cover every attack size of {fewer}.",
        "not_found": f"No attack of {fewer} was found. That is not a proof.",
        "proved": f"It is proved that no attack of {fewer} works.",
    }
    reason = f"Dose: {dose_cell(finding).text}. {reasons[outcome]}"
    return Check(target_name(finding), outcome, reason)
