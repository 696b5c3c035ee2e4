"""The result of `harden`."""

from dataclasses import dataclass, field
from math import log, sqrt
from statistics import fmean, median_low
from typing import Any

from ld50.core.results.base import Result
from ld50.core.results.findings import Finding, median_found
from ld50.core.results.report import Report

_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Option:
    """One detector, attacked and measured.

    Every option is attacked on the same targets. One that it misses with no poison has a dose of 0,
    so that no option gains by losing its weakest targets.
    """

    name: str
    detector: Any = field(repr=False)
    """An unfitted estimator."""
    code: str = field(repr=False)
    """Python that makes it, as `hardened`, from your `detector` and the `trusted` rows."""
    false_alarm_rate: float
    recall: float
    report: Report = field(repr=False)
    """The audit."""
    cautions: tuple[str, ...] = field(default=(), repr=False)
    page_code: str = field(default="", repr=False)
    """The code as pages show it: it reads any categories from the rows, and lists none."""

    @property
    def ld50(self) -> int | None:
        """The median dose of the attacks found. None if they hid under half of the targets."""
        return median_found(list(map(_found, self.report.findings)))

    @property
    def ld50_at_least(self) -> int:
        """The median dose that is proved to be needed."""
        return median_low(finding.at_least for finding in self.report.findings)

    @property
    def dose(self) -> int:
        """The LD50, where a target with no attack found counts as the budget that was searched."""
        return median_low(map(_credited, self.report.findings))

    @property
    def weakest(self) -> int | None:
        """The fewest records that hid any target that needs poison."""
        return None if self.report.weakest is None else self.report.weakest.at_most

    @property
    def strength(self) -> tuple[float, float]:
        """The rank: the geometric mean of the proved and the found LD50, then of all doses.

        An exact dose counts in full, and one that is merely found only as its square root.
        """
        doses = [max(f.at_least, 1) * _credited(f) for f in self.report.findings]
        return sqrt(max(self.ld50_at_least, 1) * self.dose), fmean(log(1 + d) for d in doses)


@dataclass(frozen=True, eq=False, repr=False)
class Hardening(Result):
    """The result of `harden`: the unchanged detector, and the options measured against it."""

    unchanged: Option
    options: tuple[Option, ...]
    """Strongest first."""
    extra_false_alarms: float
    lost_recall: float
    judged_rows: int
    """The held-out rows behind each false-alarm rate."""
    judged_targets: int
    """The held-out targets behind each recall."""
    failed: dict[str, str]
    """Changes that could not be tried on this detector, each with the error."""
    notes: tuple[str, ...] = ()
    complete: bool = True
    """False if the run was interrupted, or a limit on refits or time ended a search."""

    @property
    def best(self) -> Option | None:
        """The strongest option that helps within the limits, or None if there is none."""
        return next((o for o in self.options if self.helps(o) and not self.excesses(o)), None)

    def helps(self, option: Option) -> bool:
        """Say whether the option raises the dose above the unchanged detector's."""
        before = self.unchanged
        if before.ld50 is not None:
            return option.dose > before.dose
        # How far a search went in vain differs by detector, so only a proof can show a gain.
        no_weaker = option.ld50 is None or option.ld50 > before.dose
        return no_weaker and option.ld50_at_least > before.ld50_at_least

    def excesses(self, option: Option) -> list[str]:
        """Name the limits that the option breaks."""
        more_alarms = option.false_alarm_rate - self.unchanged.false_alarm_rate
        over = {
            "false alarms": more_alarms - self.extra_false_alarms,
            "recall": self.unchanged.recall - option.recall - self.lost_recall,
        }
        return [name for name, excess in over.items() if excess > _ROUNDING]

    def to_dict(self) -> dict[str, Any]:
        plain = {name: v for name, v in vars(self).items() if name not in ("unchanged", "options")}
        return {
            "best": self.best and self.best.name,
            **plain,
            "threat": self.unchanged.report.threat.model_dump(mode="json"),
            "unchanged": self._entry(self.unchanged),
            "options": [self._entry(option) for option in self.options],
        }

    def _entry(self, option: Option) -> dict[str, Any]:
        names = ("name", "ld50", "ld50_at_least", "dose", "weakest", "false_alarm_rate", "recall")
        return {
            **{name: getattr(option, name) for name in (*names, "code", "cautions")},
            "alerts": option.report.alerts,
            "helps": self.helps(option),
            "within_limits": not self.excesses(option),
            "doses": [[finding.at_least, _found(finding)] for finding in option.report.findings],
        }


def _found(finding: Finding) -> int | None:
    """Give the size of the best attack. A target that is not reliably flagged needs none."""
    return 0 if finding.status == "unstable" else finding.at_most


def _credited(finding: Finding) -> int:
    """Give the size of the best attack or, with none, the most that was searched or proved."""
    found = _found(finding)
    return max(finding.searched, finding.at_least) if found is None else found
