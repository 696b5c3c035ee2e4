"""`ld50.verify`: is a saved report true of the data?

It checks in three steps, and stops after the first that finds a problem. The grounds: the data,
the detector and the choice of targets. The evidence: each attack is replayed and each bound proved
again. The rest, such as a route's count or an attack that was deleted, leaves no evidence, so the
search is repeated and the two reports are compared.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ld50.core.errors import InputError
from ld50.core.output import FilePath
from ld50.core.progress import Progress, silent
from ld50.core.report import Report, load_report
from ld50.detectors.identity import describe, fingerprint
from ld50.engine.auditing import finish
from ld50.engine.beginning import Begun, begin
from ld50.engine.differences import differences
from ld50.engine.evidence import beaten, faults
from ld50.engine.jobs.workers import Workers
from ld50.engine.sources import Files, gather, sources_of

MOST_LINES = 20
_GROUNDS = {"data", "detector", "selection", "false_alarm_rate"}
# Where the tables came from, and how they were held. Their content is compared by other fields.
_CIRCUMSTANCES = {
    "versions",
    "data.source",
    "data.targets_source",
    "data.features.container",
    "data.features.columns.dtype",
    "knowledge.source",
}


@dataclass(frozen=True)
class Verification:
    """It is true if the report passed."""

    problems: tuple[str, ...]
    attacks: int
    proofs: int
    complete: bool
    """Whether the report is of a whole audit. One that was cut short never passes."""
    notes: tuple[str, ...]

    @property
    def passed(self) -> bool:
        return self.complete and not self.problems

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return "\n".join(self.lines())

    def lines(self) -> Iterator[str]:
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


def verify(
    report: Report | FilePath,
    data: Any = None,
    targets: Any = None,
    *,
    detector: Any = None,
    attacker_data: Any = None,
    versus: Mapping[str, Any] | None = None,
    search: bool = True,
    progress: Progress | None = None,
) -> Verification:
    """Check every attack, proof and figure of a report. Nothing that it names is run.

    Args:
        report: A report, or the path of a saved one.
        data: What was audited: a table or a path. By default, the file that the report names.
        targets: The same for given targets. With no file either, the report's own are used.
        detector: Needed unless the detector is a built-in. It must have the report's fingerprint.
        attacker_data: The same as `data`, for the study of limited knowledge.
        versus: The compared detectors that are not built-ins, by their names in the report.
        search: If False, check only the data, the attacks and the proofs. That is quicker.
        progress: As for `audit`.

    Raises:
        InputError: If the report or the data cannot be read, or the detector is missing.
    """
    beside = Path() if isinstance(report, Report) else Path(report).parent
    stated = report if isinstance(report, Report) else load_report(report)
    given = {"data": data, "targets": targets, "attacker_data": attacker_data}
    tables, files = gather(stated, given, beside)
    check = _Check(stated, files, search and stated.complete, progress or silent)
    problems = check.changed_inputs(detector) or check.audit_again(tables, detector, versus or {})
    brackets = [bracket for finding in stated.findings for bracket in finding.brackets]
    return Verification(
        problems=tuple(problems),
        attacks=sum(bracket.status == "evadable" for bracket in brackets),
        proofs=sum(bracket.proof is not None for bracket in brackets),
        complete=stated.complete,
        notes=tuple(check.notes),
    )


class _Check:
    def __init__(self, stated: Report, files: Files | None, search: bool, tell: Progress) -> None:
        self._stated, self._files, self._search, self._tell = stated, files, search, tell
        self.notes: list[str] = []
        self._ignored = set(_CIRCUMSTANCES)
        if (files is None) != (stated.data.source is None):
            self._ignored |= {"data.left_out", "findings.name"}  # files count their rows from 1
        if files is None or stated.selection.dropped is None:
            self._ignored |= {"selection.dropped"}
        if not search:
            self._ignored |= {"detector.picked"}

    def changed_inputs(self, detector: Any) -> list[str]:
        problems = []
        if detector is not None and fingerprint(detector) != self._stated.detector.fingerprint:
            problems.append(f"{describe(detector)} is not the detector that was audited.")
        for name, source in sources_of(self._stated).items():
            table = getattr(self._files, name, None)
            if source is None or table is None:
                continue
            if table.source.sha256 != source.sha256:
                problems.append(f"{table.source.path} has changed since the audit.")
            elif table.source.skipped != source.skipped:
                problems.append(f"{table.source.path} has {table.source.skipped} invalid rows.")
        return problems

    def audit_again(
        self, tables: dict[str, Any], detector: Any, versus: Mapping[str, Any]
    ) -> list[str]:
        stated = self._stated
        settings = stated.settings() | tables
        settings["versus"] = self._rivals(versus) if self._search else ()
        if stated.selection.origin == "given" and settings["targets"] is None:
            settings["targets"] = self._own_targets()
        planned_apart = stated.knowledge is not None and stated.knowledge.sample == "given"
        if self._search and planned_apart and settings["attacker_data"] is None:
            raise InputError("Give the attacker's own rows again too (--attacker-data).")
        begun = begin(self._detector(detector), **settings, progress=self._tell)
        problems = self._compared(begun.report, _GROUNDS) or self._evidence(begun)
        # Another release may find other attacks. Only a smaller one shows the report too hopeful.
        same_release = stated.versions.get("ld50") == begun.report.versions["ld50"]
        if begun.report.alerts and not stated.alerts:
            problems += [f"It lacks this alert: {alert}" for alert in begun.report.alerts]
        if self._search and not problems:
            found = finish(begun, Workers(self._tell))
            problems = self._compared(found) if same_release else list(beaten(stated, found))
        if problems:
            self._note_other_versions(begun.report)
        elif not self._search:
            self.notes.append("The search was not repeated, so no other figure was checked.")
        elif same_release:
            self.notes.append("The search was repeated, and every figure agrees.")
        else:
            self.notes.append(
                "The search was repeated, and found no smaller attack. The report is from another "
                "version of ld50, so no other figure was checked."
            )
        return problems

    def _own_targets(self) -> Any:
        stated = self._stated
        if not stated.findings or (
            not stated.complete and len(stated.findings) < stated.selection.chosen
        ):
            raise InputError("The report does not hold all its targets. Give them (--targets).")
        self._ignored |= {"findings.name", "findings.label"}
        self.notes.append("The targets are the report's own. Give yours to check that they match.")
        return stated.data.features.decode(np.vstack([f.target.rows for f in stated.findings]))

    def _detector(self, given: Any) -> Any:
        recipe, picked = self._stated.detector.recipe, self._stated.detector.picked
        if recipe is not None:
            kept = {
                k: v for k, v in recipe.parameters.items() if not (self._search and k in picked)
            }
            return recipe.model_copy(update={"parameters": kept})
        if given is None:
            raise InputError(
                "A report holds no code, and this one's detector is not a built-in. Give it again: "
                "-d file.py:function, or detector= in Python."
            )
        return given

    def _rivals(self, given: Mapping[str, Any]) -> dict[str, Any]:
        others = self._stated.transfer.detectors[1:] if self._stated.transfer else ()
        for other in others:
            if other.recipe is None and other.name not in given:
                raise InputError(f'"{other.name}" is not a built-in. Give it again with --versus.')
        return {other.name: other.recipe or given[other.name] for other in others}

    def _compared(self, found: Report, fields: set[str] | None = None) -> list[str]:
        found = found if self._files is None else self._files.noted_in(found)
        stated, fresh = (r.model_dump(mode="json", include=fields) for r in (self._stated, found))
        return list(differences(stated, fresh, self._ignored))

    def _evidence(self, begun: Begun) -> list[str]:
        findings, targets = self._stated.findings, begun.targets
        if len(findings) > len(targets) or (len(findings) < len(targets) and self._stated.complete):
            return [f"It has {len(findings):,} findings, but there are {len(targets):,} targets."]
        if len(findings) < len(targets):  # workers finish out of order, so a stop leaves gaps
            finished = {finding.position for finding in findings}
            targets = sorted(targets, key=lambda target: target.position not in finished)
        problems: list[str] = []
        for done, finding in enumerate(findings):
            self._tell("Replaying attacks and proofs", done, len(findings))
            problems += faults(finding, targets[done], begun.solver)
        return problems

    def _note_other_versions(self, found: Report) -> None:
        stated = self._stated.versions.items()
        if others := [f"{name} {v}" for name, v in stated if found.versions.get(name) != v]:
            self.notes.append(
                f"The report was made with {', '.join(others)}, which may give other results. "
                "Install that, or check only the attacks and proofs (--no-search)."
            )
