"""Where an audit's report goes, and the gate that sets the exit code."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import ld50
from ld50.cli.console import DONE, FAILED, INCOMPLETE
from ld50.cli.options.groups import option
from ld50.cli.options.outputs import OUTPUT, Outputs
from ld50.cli.options.parsing import as_flag
from ld50.core.errors import InputError
from ld50.core.files import Content

_GATE = "Gate"


@dataclass
class AuditOutputs(Outputs):
    """The outputs of any result, and the poison and the gate."""

    poison: Annotated[
        Path | None,
        option(
            OUTPUT,
            "Write every attack, with its target's name: as CSV, or exactly as FILE.parquet.",
            metavar="FILE",
        ),
    ] = None
    poison_for: Annotated[
        str | None,
        option(
            OUTPUT,
            "Write one target's only, in just the data's columns: its row, or \"weakest\".",
            metavar="ROW",
        ),
    ] = None
    fail_under: Annotated[
        int | None,
        option(_GATE, "Exit with 1 if any target falls to a dose below N.", metavar="N"),
    ] = None
    allow_missed: Annotated[
        bool, option(_GATE, "Overlook labelled rows that the detector misses with no poison.")
    ] = False
    attacker: Annotated[
        Literal["recorded", "in_range", "any_value"] | None,
        option(
            _GATE,
            "Judge this attacker: recorded, in_range or any_value. By default the widest.",
            metavar="WHICH",
        ),
    ] = None
    junit: Annotated[Path | None, option(_GATE, "Write the gate as JUnit XML.", metavar="FILE")] = (
        None
    )

    def check(self, inputs: Iterable[Path | str | None]) -> None:
        if self.fail_under is not None and self.fail_under < 1:
            raise InputError(f"--fail-under must be at least 1, not {self.fail_under}.")
        if self.junit and self.fail_under is None:
            raise InputError("--junit reports the gate. Set one with --fail-under.")
        if self.attacker and self.fail_under is None:
            raise InputError("--attacker is for the gate. Set one with --fail-under.")
        if self.poison_for is not None and not self.poison:
            raise InputError("--poison-for needs a file. Name one with --poison.")
        super().check(inputs)

    def check_attacker(self, threat: "ld50.Threat", compare: bool) -> None:
        """Refuse, before any work, a gate on an attacker that the audit will not answer."""
        answered = [threat, *(threat.narrower() if compare else ())]
        if self.attacker and self.attacker not in (other.attacker for other in answered):
            mend = (
                "Leave --no-compare out"
                if threat.narrower() and not compare
                else "Widen the threat"
            )
            raise InputError(f"The audit would not answer --attacker {self.attacker}. {mend}.")

    def gate(self, report: "ld50.Report") -> "ld50.Gate":
        """Judge the report by the gate that was set."""
        assert self.fail_under is not None
        return ld50.gate(
            report, self.fail_under, allow_missed=self.allow_missed, attacker=self.attacker
        )

    def conclude(self, report: "ld50.Report") -> int:
        """Deliver the report, and give the exit code."""
        from ld50.core.results.redaction import without_values
        from ld50.render.audit.gate import verdict_of
        from ld50.render.audit.junit import junit_of
        from ld50.render.audit.layout import document_of
        from ld50.render.audit.poison_files import poison_csv, poison_parquet
        from ld50.render.audit.summary import headline, subject

        if report.series is not None:
            from ld50.render.series.layout import document_of, headline, subject

        exact = self.poison is not None and self.poison.suffix.lower() in (".parquet", ".pq")
        contents: dict[str, Callable[[], Content]] = {
            "json": report.to_json,
            "poison": partial(poison_parquet if exact else poison_csv, report, self.poison_for),
        }
        code, line, gate = DONE if report.complete else INCOMPLETE, headline(report), None
        if self.fail_under is not None:
            gate = self.gate(report)
            contents["junit"] = lambda: junit_of(gate, subject(without_values(report)), as_flag)
            code = DONE if gate.passed else FAILED if gate.failed else INCOMPLETE
            line += f" {verdict_of(gate, as_flag)}"
        return self.deliver(code, line, partial(document_of, report, gate, as_flag), contents)
