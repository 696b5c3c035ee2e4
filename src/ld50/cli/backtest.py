"""`ld50 backtest`."""

import time
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

import ld50
from ld50.cli.console import DONE, INCOMPLETE, importing, progress
from ld50.cli.options.config_file import Config
from ld50.cli.options.data import DataOptions, Reading
from ld50.cli.options.detector import DetectorOptions
from ld50.cli.options.library import BacktestFlags
from ld50.cli.options.outputs import Outputs
from ld50.cli.options.schedule import ScheduleOptions
from ld50.cli.options.workers import WorkerOptions
from ld50.core.errors import InputError


def backtest(
    *,
    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="The history: CSV, Parquet and more.")
    ],
    over_time: ScheduleOptions,
    reading: Reading,
    detector: DetectorOptions,
    options: BacktestFlags,
    running: WorkerOptions,
    outputs: Outputs,
    config: Config = None,
) -> int:
    """Run the detector through a history with no poison, retraining it on a schedule.

    \b
    ld50 backtest flows.csv -d lof --time start --retrain-window 14D --retrain-every 1D
    ld50 backtest flows.csv --label class --retrain-window 5000 --retrain-every 500
    """
    if over_time.schedule is None:
        raise InputError("A backtest needs --retrain-window and --retrain-every.")
    began, history = time.perf_counter(), DataOptions(data=data, reading=reading)
    outputs.check([*history.inputs, *detector.inputs, config])
    with ExitStack() as run:
        with progress(outputs.quiet) as advance:
            model = detector.load()
            advance("Reading the data", 0, 1)
            files = over_time.read(history, model)
            with importing():
                from ld50.defence.file_notes import with_file_notes
                from ld50.render.over_time.backtest import document_of, headline
            result = ld50.backtest(
                model,
                files.data.frame,
                label=files.data.label,
                normal=reading.normal or (),
                groups=files.groups,
                workers=run.enter_context(running.started(advance, began)),
                **over_time.keywords(files),
                **dict(options),
            )
        result, code = with_file_notes(result, files.data), DONE if result.complete else INCOMPLETE
        contents = {"json": result.to_json}
        return outputs.deliver(code, headline(result), lambda: document_of(result), contents)
