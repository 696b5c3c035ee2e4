"""`ld50 audit`."""

import time
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

from ld50.cli import watchdog
from ld50.cli.console import importing, progress
from ld50.cli.options.attack import SearchOptions, ThreatOptions
from ld50.cli.options.audit_outputs import AuditOutputs
from ld50.cli.options.config_file import Config
from ld50.cli.options.data import DataOptions
from ld50.cli.options.detector import DetectorOptions
from ld50.cli.options.studies import StudyOptions
from ld50.cli.options.workers import RunOptions

if TYPE_CHECKING:
    from ld50.core.results.findings import Finding
    from ld50.core.results.report import Report


def audit(
    data: DataOptions,
    detector: DetectorOptions,
    attacker: ThreatOptions,
    search: SearchOptions,
    studies: StudyOptions,
    running: RunOptions,
    outputs: AuditOutputs,
    config: Config = None,
) -> int:
    """Find the fewest fake training records that hide each target.

    \b
    ld50 audit train.csv --targets attacks.csv -p eps=0.4 -p min_samples=30
    ld50 audit flows.csv.gz --label class --scale minmax --html report.html
    ld50 audit train.parquet -d detector.py:build --fail-under 25
    """
    began = time.perf_counter()
    outputs.check([*data.inputs, *detector.inputs, *studies.inputs(detector), config])
    settings = {"threat": attacker.threat(), **search.keywords()}
    with ExitStack() as run:
        with progress(outputs.quiet, partial=True) as advance:
            model = detector.load()
            settings |= studies.keywords(detector)
            advance("Reading the data", 0, 1)
            files = data.read(studies.attacker_data, model)
            settings |= {"label": files.data.label, "normal": data.normal or (), **files.frames}
            with importing():
                from ld50.engine import audit as auditing
                from ld50.engine import prepare
            # A gate must judge every candidate, unless a sample of them already fails it.
            for max_targets in settings.pop("max_targets"), None:
                run.close()
                workers = run.enter_context(running.started(advance, began))
                plan = prepare.plan_audit(
                    model, max_targets=max_targets, progress=advance, **settings
                )
                watchdog.deliver_with(partial(_deliver_part, outputs, files.noted_in(plan.report)))
                workers.on_result = watchdog.keep
                try:
                    report = auditing.run_audit(plan, workers)
                except auditing.AuditInterrupted as interruption:
                    report = interruption.report
                if search.max_targets or workers.stopped or not _needs_all(report, outputs):
                    break
        return outputs.conclude(files.noted_in(report))


def _deliver_part(outputs: AuditOutputs, report: "Report", found: "dict[int, Finding]") -> None:
    """Deliver the findings of an audit that was stopped, in an incomplete report."""
    from ld50.engine.refuted_proofs import distrusting_refuted

    part = {"findings": tuple(found[place] for place in sorted(found)), "complete": False}
    outputs.conclude(distrusting_refuted(report.model_copy(update=part)))


def _needs_all(report: "Report", outputs: AuditOutputs) -> bool:
    """Tell whether the gate's verdict depends on candidates that the report leaves out."""
    from ld50.engine.gate import gate

    if outputs.fail_under is None or not report.selection.unaudited:
        return False
    return not gate(report, outputs.fail_under, allow_missed=outputs.allow_missed).failed
