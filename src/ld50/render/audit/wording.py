"""Doses, targets and goals in words."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from typing import Self

from ld50.core.results.findings import Bracket, Finding, Summary, needs_poison
from ld50.core.results.report import Report
from ld50.core.source import DropCause
from ld50.render.document import Cell

REACHED = {"unflagged": "hidden", "join": "joined to a clean cluster"}
"""What a target is once the poison reaches each goal."""
DROPPED: dict[DropCause, str] = {
    "invalid": "left out by --skip-invalid",
    "latest": "left out by --latest",
    "no_history": "left out at the start of the series",
    "where": "left out by --where",
}
_GOALS = {"unflagged": "unflagged", "join": "join a cluster"}
_NO_POISON_NEEDED = {"already_missed": "already missed", "unstable": "unstable"}


@dataclass(frozen=True)
class Dose:
    """The bounds on one target's dose, or on the median over many."""

    at_least: int
    at_most: int | None
    searched: int = 0
    impossible: bool = False

    @classmethod
    def of(cls, bracket: Bracket) -> Self:
        impossible = bracket.proof is not None and bracket.proof.impossible
        return cls(bracket.at_least, bracket.at_most, bracket.searched, impossible)

    @classmethod
    def median(cls, brackets: Sequence[Bracket]) -> Self | None:
        """Compute the LD50. It is None where no target needs poison."""
        summary = Summary.of(brackets)
        if summary.ld50_at_least is None:
            return None
        unhidden = [cls.of(bracket) for bracket in brackets if bracket.status == "not_found"]
        searched = min((dose.covered for dose in unhidden), default=0)
        impossible = 2 * sum(dose.impossible for dose in unhidden) > summary.flagged
        return cls(summary.ld50_at_least, summary.ld50, searched, impossible)

    @property
    def covered(self) -> int:
        """The most records for which an attack was either ruled out or searched for."""
        return max(self.searched, self.at_least - 1)

    @property
    def order(self) -> float:
        """The key to sort by: the smallest attack's size, or infinity if none was found."""
        return inf if self.at_most is None else self.at_most

    def __str__(self) -> str:
        """Write the bounds as a table shows them.

        >>> for dose in Dose(3, 3), Dose(58, 61), Dose(1, 9), Dose(4, None, 256), Dose(900, None):
        ...     print(dose)
        3 (exact)
        58 to 61
        at most 9
        at least 4; not found within 256
        at least 900
        """
        if self.impossible:
            return "impossible"
        if self.at_most == self.at_least:
            return f"{self.at_most:,} (exact)"
        if self.at_most is not None:
            start = f"{self.at_least:,} to" if self.at_least > 1 else "at most"
            return f"{start} {self.at_most:,}"
        parts = [f"at least {self.at_least:,}"] * (self.at_least > 1)
        parts += [f"not found within {self.searched:,}"] * (self.searched >= self.at_least)
        return "; ".join(parts) or "not found"


def dose_cell(bracket: Bracket) -> Cell:
    """Write a target's dose, or why it needs none, as a table cell."""
    if not needs_poison(bracket):
        return Cell(_NO_POISON_NEEDED[bracket.status], 0, "bad")
    dose = Dose.of(bracket)
    remarks = ", a tie" * bracket.tied + ", cut short" * bracket.cut_short
    return Cell(f"{dose}{remarks}", dose.order, "doubt" if bracket.cut_short else "plain")


def cheapest(brackets: Sequence[Bracket]) -> int | None:
    """Find the size of the smallest attack on a target that needs one."""
    return min((bracket.at_most for bracket in brackets if bracket.at_most), default=None)


def goal_name(bracket: Bracket) -> str:
    return _GOALS[bracket.goal]


def question_name(bracket: Bracket) -> str:
    """Name a bracket's goal and threat."""
    return f"{goal_name(bracket)}, {bracket.threat.describe()}"


def contrast(bracket: Bracket, asked: Bracket) -> str:
    """Say how a bracket's goal and threat differ from the requested ones."""
    parts = [goal_name(bracket)] * (bracket.goal != asked.goal)
    if bracket.threat != asked.threat:
        before = asked.threat.describe().split(", ")
        parts += [part for part in bracket.threat.describe().split(", ") if part not in before]
    return ", ".join(parts)


def worst_first(report: Report) -> list[Finding]:
    """Sort the findings: those that need no poison, then by dose."""
    return sorted(report.findings, key=lambda f: (needs_poison(f), Dose.of(f).order, f.at_least))


def target_noun(report: Report) -> str:
    """Name the kind of target that the LD50 counts, where that is not every target."""
    if not all(map(needs_poison, report.findings)):
        return "flagged target"
    return "audited target" if len(report.findings) < report.selection.chosen else "target"


def most_targets(report: Report) -> str:
    """Name the majority of the targets that the LD50 counts: "most targets", or "the target"."""
    noun = target_noun(report)
    return f"the {noun}" if sum(map(needs_poison, report.findings)) == 1 else f"most {noun}s"


def target_name(finding: Finding) -> str:
    """Name a target by its row and its label."""
    if finding.label in (None, ""):
        return finding.name
    return f"{finding.name} ({'' if isinstance(finding.label, str) else 'label '}{finding.label})"
