"""`ld50 harden`."""

import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from ld50.cli import watchdog
from ld50.cli.console import DONE, FAILED, INCOMPLETE, importing, progress
from ld50.cli.options.attack import MaxRefits, MaxSeconds, ThreatOptions
from ld50.cli.options.config_file import Config
from ld50.cli.options.data import DataOptions
from ld50.cli.options.detector import DetectorOptions
from ld50.cli.options.groups import option
from ld50.cli.options.outputs import OUTPUT, Outputs
from ld50.cli.options.workers import RunOptions

if TYPE_CHECKING:
    from ld50.defence.harden.result import Hardening

_LIMITS, _SEARCH = "Limits for the best option", "Search"
_NO_OPTION = "# No change helps within the limits.\n"


@dataclass(frozen=True)
class HardenOptions:
    """Each field is a keyword of `ld50.harden`."""

    extra_false_alarms: Annotated[
        float, option(_LIMITS, "How far the false-alarm rate may rise.", metavar="SHARE")
    ] = 0.01
    lost_recall: Annotated[float, option(_LIMITS, "How far recall may fall.", metavar="SHARE")] = (
        0.05
    )
    max_targets: Annotated[
        int, option(_SEARCH, "On how many targets each option is attacked.", metavar="N")
    ] = 5
    max_refits: MaxRefits = None
    max_seconds: MaxSeconds = None
    seed: Annotated[int, option(_SEARCH, "The same seed gives the same result.", metavar="N")] = 0


@dataclass
class HardenOutputs(Outputs):
    code: Annotated[
        Path | None, option(OUTPUT, "Write the Python that builds the best option.", metavar="FILE")
    ] = None


def harden(
    data: DataOptions,
    detector: DetectorOptions,
    attacker: ThreatOptions,
    search: HardenOptions,
    running: RunOptions,
    outputs: HardenOutputs,
    config: Config = None,
) -> int:
    """Find changes that raise the dose, and their price. Exits 1 if none helps within the limits.

    \b
    ld50 harden train.csv --targets attacks.csv -d lof --scale standard
    ld50 harden flows.csv --label class -d detector.py:build --html options.html
    """
    began = time.perf_counter()
    outputs.check([*data.inputs, *detector.inputs, config])
    threat = attacker.threat()
    with ExitStack() as run:
        with progress(outputs.quiet, partial=True) as advance:
            model = detector.load()
            advance("Reading the data", 0, 1)
            files = data.read(detector=model)
            with importing():
                from ld50.data.split import prepare
                from ld50.defence.file_notes import with_file_notes
                from ld50.defence.harden.run import harden_with
            targets = files.targets and files.targets.frame
            inputs = prepare(files.data.frame, targets, files.data.label, data.normal or ())
            workers = run.enter_context(running.started(advance, began))

            def back_up(part: "Hardening") -> None:
                part = _without_detectors(with_file_notes(part, files.data, files.targets))
                watchdog.deliver_with(partial(_deliver, outputs, part))

            result = harden_with(workers, model, inputs, threat, on_part=back_up, **vars(search))
        return _deliver(outputs, with_file_notes(result, files.data, files.targets))


def _deliver(outputs: HardenOutputs, result: "Hardening", *_: object) -> int:
    """Write the outputs, and give the exit code."""
    from ld50.render.harden.layout import document_of, headline

    source = _NO_OPTION if result.best is None else f"{result.best.code}\n"
    code = INCOMPLETE if not result.complete else FAILED if result.best is None else DONE
    contents = {"json": result.to_json, "code": lambda: source}
    return outputs.deliver(code, headline(result), lambda: document_of(result), contents)


def _without_detectors(result: "Hardening") -> "Hardening":
    """A copy that can be pickled, whatever the user's detector holds. No output needs them."""
    unchanged, *options = (replace(o, detector=None) for o in (result.unchanged, *result.options))
    return replace(result, unchanged=unchanged, options=tuple(options))
