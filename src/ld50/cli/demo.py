"""`ld50 demo`."""

from importlib.util import find_spec
from pathlib import Path

from ld50.cli.audit import audit
from ld50.cli.console import say
from ld50.cli.options.attack import SearchOptions, ThreatOptions
from ld50.cli.options.audit_outputs import AuditOutputs
from ld50.cli.options.data import DataOptions
from ld50.cli.options.detector import DetectorOptions
from ld50.cli.options.studies import StudyOptions
from ld50.cli.options.workers import RunOptions
from ld50.core.errors import InputError

_DETECTOR = DetectorOptions("dbscan", ["min_samples=30"], scale="standard", frozen=True)


def demo(outputs: AuditOutputs) -> int:
    """Audit DBSCAN on real data: sensor readings from a space shuttle.

    The data is the UCI Statlog (Shuttle) set, in the ODDS form that River ships.
    """
    data = DataOptions(shuttle_file(), label="anomaly")
    if not outputs.quiet:
        parameters = " ".join(f"-p {pair}" for pair in _DETECTOR.param or ())
        say(
            f"$ ld50 audit {data.data.name} --label {data.label} -d {_DETECTOR.detector} "
            f"{parameters} --scale {_DETECTOR.scale} --frozen"
        )
    usual = ThreatOptions(), SearchOptions(), StudyOptions(), RunOptions(resume=False)
    return audit(data, _DETECTOR, *usual, outputs)


def shuttle_file() -> Path:
    """Found without importing River, which would take longer than the audit."""
    river = find_spec("river")
    if river is None or river.origin is None:
        raise InputError("The demo's data comes with River. Install it: pip install river.")
    return Path(river.origin).parent / "datasets" / "shuttle.csv.gz"
