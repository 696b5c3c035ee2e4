"""The result of `verify`, and the settings for which it says that a report holds."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ld50.core.formatting import counted
from ld50.core.results.base import Result
from ld50.core.results.redaction import plain_description
from ld50.core.results.report import Report
from ld50.core.source import Source

MOST_LINES = 20


@dataclass(frozen=True, repr=False)
class Verification(Result):
    """The result of `verify`. It is true if the report passed."""

    problems: tuple[str, ...]
    attacks: int
    proofs: int
    complete: bool
    """Whether the report is of a whole audit. One that was cut short never passes."""
    notes: tuple[str, ...]
    settings: tuple[str, ...] = ()
    """The lines that say which question the report answers."""

    @property
    def passed(self) -> bool:
        return self.complete and not self.problems

    def __bool__(self) -> bool:
        return self.passed

    def to_dict(self) -> dict[str, Any]:
        return {"passed": self.passed, **vars(self)}

    def lines(self) -> Iterator[str]:
        """Word the result, one line at a time."""
        evidence = f"Attacks replayed: {self.attacks:,}. Bounds proved again: {self.proofs:,}."
        if self.problems:
            yield f"The report does not hold. Problems found: {len(self.problems):,}."
        elif self.complete:
            yield f"The report holds. {evidence}"
        else:
            yield f"The report is of an audit that was cut short, so it cannot pass. {evidence}"
        yield from (f"- {problem}" for problem in self.problems[:MOST_LINES])
        if self.problems[MOST_LINES:]:
            yield f"... and {len(self.problems) - MOST_LINES:,} more."
        yield from self.notes
        if self.passed:
            yield from self.settings


def settings_of(report: Report) -> Iterator[str]:
    """List the settings that define a report's question. No check can tell if they were edited."""
    data, selection = report.data, report.selection
    yield "It holds only for these settings. Check that they are yours:"
    yield f"- Detector: {plain_description(report.detector.description, report.data.features)}"
    normal = f" labelled {' or '.join(map(str, data.normal))}" * bool(data.normal)
    rows = counted(data.rows, "sample" if report.series else "row")
    yield f"- Data: {rows}{normal}{_in_file(data.source)}"
    if data.source and (options := data.source.options.model_dump(exclude_defaults=True)):
        yield f"- Reader options: {_as_keywords(options)}"
    if report.schedule is not None:
        source = f', with the source in "{report.source}"' * (report.source is not None)
        yield f"- Schedule: {report.schedule.describe()}{source}; doses in {report.options.unit}"
    origin = {"given": "given", "label": "chosen by label", "flagged": "flagged in the data"}
    origin["made"] = "made up"
    targets = f"{selection.chosen:,} {origin[selection.origin]}{_in_file(data.targets_source)}"
    if unaudited := selection.unaudited + sum((selection.dropped or {}).values()):
        targets += f"; {unaudited:,} more not audited, so no gate passes"
    yield f"- Targets: {targets}"
    if report.options.hide is not None:
        source = "as the report lists them" if isinstance(data.groups, tuple) else repr(data.groups)
        yield f"- Groups: {source}; hide={report.options.hide}"
    yield f"- Goal: {report.goal}" + f", cluster {report.cluster}" * (report.cluster is not None)
    threat = report.threat.model_dump(exclude_defaults=True)
    yield f"- Threat: {_as_keywords(threat) or 'any value'}"
    yield f"- Search: {_as_keywords({'seed': report.seed, 'compare': report.options.compare})}"


def _in_file(source: Source | None) -> str:
    return "" if source is None else f" in {source.path}"


def _as_keywords(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in values.items())
