"""`ld50 verify`."""

from pathlib import Path
from typing import Annotated

import ld50
from ld50.cli.audit import AttackerData
from ld50.cli.console import DONE, FAILED, INCOMPLETE, announcing, emit, importing, progress
from ld50.cli.options.detector import DetectorOptions, Parameters, Versus
from ld50.cli.options.groups import option
from ld50.cli.options.program import ProgramOptions
from ld50.cli.options.python_file import validity_function
from ld50.cli.report import SavedReport
from ld50.core.errors import InputError
from ld50.core.formatting import printable


def verify(
    *,
    saved: SavedReport,
    data: Annotated[
        Path | None,
        option("Data", "The training data, if not where the report says.", metavar="FILE"),
    ] = None,
    targets: Annotated[
        Path | None, option("Data", "The same for a file of targets.", metavar="FILE")
    ] = None,
    detector: Annotated[
        str | None,
        option(
            "Detector",
            "Your own file.py:function, saved model or rule file, as audited. Not a built-in.",
            "--detector",
            "-d",
            metavar="NAME",
        ),
    ] = None,
    param: Parameters = None,
    false_alarms: Annotated[
        float | None,
        option("Detector", "As audited, for your own model or program.", metavar="SHARE"),
    ] = None,
    program: ProgramOptions,
    attacker_data: AttackerData = None,
    versus: Versus = None,
    valid: Annotated[
        str | None,
        option("Threat", "The validity function, as it was audited.", metavar="FILE.py:FUNCTION"),
    ] = None,
    search: Annotated[
        bool,
        option(
            "Options",
            "Do not repeat the whole audit. Search again only for doses that no proof settles, "
            "and leave the other figures unchecked.",
        ),
    ] = True,
) -> int:
    """Check every attack, proof and figure of a saved report."""
    rate = {} if false_alarms is None else {"false_alarms": false_alarms}
    recipe = ld50.Recipe(name="", **rate)
    given = DetectorOptions(detector=detector, param=param, built_in=recipe, program=program)
    is_own = bool(given.source_file or program)
    if (detector or param or (rate and not versus)) and not is_own:
        raise InputError(
            "-d, -p and --false-alarms are for your own detector. A built-in needs none of them."
        )
    with progress() as advance:
        with importing():
            run_verify = ld50.verify
        result = run_verify(
            saved,
            data,
            targets,
            detector=given.load() if is_own else None,
            attacker_data=attacker_data,
            versus={name: rival.load() for name, rival in given.rivals(versus).items()},
            valid=validity_function(valid).function if valid else None,
            search=search,
            progress=advance,
            on_estimate=announcing(),
        )
    emit("".join(f"{printable(line)}\n" for line in result.lines()))
    return DONE if result.passed else FAILED if result.problems else INCOMPLETE
