"""`ld50 scan`."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from ld50.cli.console import DONE, FAILED, importing, progress
from ld50.cli.options.config_file import Config
from ld50.cli.options.data import Reading
from ld50.cli.options.detector import DetectorOptions
from ld50.cli.options.groups import option
from ld50.cli.options.outputs import OUTPUT, Outputs
from ld50.core.errors import InputError
from ld50.core.files import check_outputs

_SCAN = "Scan"


@dataclass(frozen=True)
class ScanOptions:
    batch: Annotated[Path, typer.Argument(metavar="BATCH", help="The new training rows.")]
    trusted: Annotated[Path, option(_SCAN, "Clean rows from the same source.", metavar="FILE")]
    targets: Annotated[
        Path | None,
        option(
            _SCAN,
            "Known attacks, which the retrained detector should still flag. By default, the "
            "trusted rows that --label marks as not normal.",
            metavar="FILE",
        ),
    ] = None
    alarm_rate: Annotated[
        float,
        option(_SCAN, "The share of clean batches that may raise the alarm.", metavar="SHARE"),
    ] = 0.01
    retrain: Annotated[
        Literal["together", "alone"],
        option(
            _SCAN, "The batch is learned together with the trusted rows, or alone.", metavar="HOW"
        ),
    ] = "together"
    seed: Annotated[int, option(_SCAN, "The same seed gives the same result.", metavar="N")] = 0
    cleaned: Annotated[
        Path | None,
        option(OUTPUT, "Write a copy of the batch without the suspects.", metavar="FILE"),
    ] = None


def scan(
    options: ScanOptions,
    reading: Reading,
    detector: DetectorOptions,
    outputs: Outputs,
    config: Config = None,
) -> int:
    """Check new training rows for poison, before a retrain. Exits 1 on an alarm.

    \b
    ld50 scan today.csv --trusted last_month.csv --cleaned today_cleaned.csv
    ld50 scan today.csv --trusted last_month.csv --targets attacks.csv -d detector.py:build
    """
    inputs = [options.batch, options.trusted, options.targets, reading.nab_labels, config]
    inputs += detector.inputs
    outputs.check([*inputs, options.cleaned])
    if options.cleaned is not None:
        check_outputs({"--cleaned": options.cleaned}, filter(None, inputs))
    with progress(outputs.quiet) as advance:
        model = detector.load()
        how = reading.read_options(model)
        if options.cleaned is not None and (how.series or how.http):
            raise InputError("--cleaned copies rows of a table, not of a time series or traffic.")
        advance("Reading the data", 0, 1)
        with importing():
            from ld50.data.files import write_without
            from ld50.data.from_files import read_inputs
            from ld50.defence.file_notes import with_file_notes
            from ld50.defence.scan import run as scanning
            from ld50.render.scan.layout import document_of, headline
        trusted, batch = read_inputs(options.trusted, options.batch, how)
        assert batch is not None
        targets = read_inputs(options.trusted, options.targets, how)[1] if options.targets else None
        advance("Scanning", 0, 1)
        result = scanning.scan(
            batch.frame,
            trusted.frame,
            model,
            targets and targets.frame,
            false_alarms=options.alarm_rate,
            retrain=options.retrain,
            label=trusted.label,
            normal=reading.normal or (),
            seed=options.seed,
        )
    result = with_file_notes(result, trusted, batch, targets)
    # A row that could not be read was not scanned, so it must not pass as cleaned.
    left_out = [*batch.frame.index[result.suspects], *batch.skipped]
    cleaned = options.cleaned
    return outputs.deliver(
        FAILED if result.alarm else DONE,
        headline(result),
        partial(document_of, result),
        {"json": result.to_json},
        {cleaned: partial(write_without, batch, left_out, cleaned)} if cleaned else None,
    )
