"""`ld50 verify`."""

from pathlib import Path
from typing import Annotated

import ld50
from ld50.cli.audit import AttackerData
from ld50.cli.console import DONE, FAILED, INCOMPLETE, emit, importing, progress
from ld50.cli.options.detector import DetectorOptions, Parameters, Versus
from ld50.cli.options.groups import option
from ld50.cli.options.python_file import validity_function
from ld50.cli.report import SavedReport
from ld50.core.errors import InputError
from ld50.core.formatting import printable


def verify(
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
            "Your own detector, as it was audited. A built-in is in the report.",
            "--detector",
            "-d",
            metavar="FILE.py:FUNCTION",
        ),
    ] = None,
    param: Parameters = None,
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
    given = DetectorOptions(detector=detector or "", param=param, built_in=ld50.Recipe(name=""))
    if (detector or param) and not given.source_file:
        raise InputError("-d and -p are for your own file.py:function. A built-in needs neither.")
    with progress() as advance:
        with importing():
            run_verify = ld50.verify
        result = run_verify(
            saved,
            data,
            targets,
            detector=given.load() if detector else None,
            attacker_data=attacker_data,
            versus={name: rival.load() for name, rival in given.rivals(versus).items()},
            valid=validity_function(valid).function if valid else None,
            search=search,
            progress=advance,
        )
    emit("".join(f"{printable(line)}\n" for line in result.lines()))
    return DONE if result.passed else FAILED if result.problems else INCOMPLETE
