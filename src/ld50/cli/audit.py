"""`ld50 audit`."""

from ld50.cli.console import progress
from ld50.cli.options.attack import SearchOptions, ThreatOptions
from ld50.cli.options.data import DataOptions
from ld50.cli.options.detector import DetectorOptions
from ld50.cli.options.settings import Config
from ld50.cli.options.verdict import AuditOutputs


def audit(
    data: DataOptions,
    detector: DetectorOptions,
    attacker: ThreatOptions,
    search: SearchOptions,
    outputs: AuditOutputs,
    config: Config = None,
) -> int:
    """Find the fewest fake training records that hide each target.

    \b
    ld50 audit train.csv --targets attacks.csv -p eps=0.4 -p min_samples=30
    ld50 audit flows.csv.gz --label class --scale minmax --html report.html
    ld50 audit train.parquet -d detector.py:build --fail-under 25
    """
    outputs.check([*data.inputs, *detector.inputs, config])
    settings = {"threat": attacker.threat(), **search.keywords()}
    with progress(outputs.quiet) as advance:
        model = detector.load()
        advance("Reading the data", 0, 1)
        table, targets = data.read()

        from ld50.engine import auditing
        from ld50.engine.sources import with_sources

        try:
            report = auditing.audit(
                model,
                table.frame,
                targets and targets.frame,
                label=table.label,
                normal=data.normal or (),
                progress=advance,
                **settings,
            )
        except auditing.AuditInterrupted as interruption:
            report = interruption.report
    return outputs.conclude(with_sources(report, table, targets))
