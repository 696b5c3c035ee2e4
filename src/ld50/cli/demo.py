"""`ld50 demo`."""

from importlib.util import find_spec
from pathlib import Path

from ld50.cli.audit import audit
from ld50.cli.console import say
from ld50.cli.options.audit_outputs import AuditOutputs
from ld50.cli.options.groups import group_of
from ld50.core.errors import InputError

_COMMAND = "--label anomaly -d dbscan -p min_samples=30 --scale standard --frozen"
_FLAGS = {"label": "anomaly", "param": ["min_samples=30"], "scale": "standard", "frozen": True}


def demo(outputs: AuditOutputs) -> int:
    """Audit DBSCAN on real data: sensor readings from a space shuttle.

    The data is the UCI Statlog (Shuttle) set, in the ODDS form that River ships.
    """
    data = shuttle_file()
    if not outputs.quiet:
        say(f"$ ld50 audit {data.name} {_COMMAND}")
    return int(group_of(audit).build({"data": data, "resume": False} | _FLAGS | vars(outputs)))


def shuttle_file() -> Path:
    """Find the data without importing River, which would take longer than the audit."""
    river = find_spec("river")
    if river is None or river.origin is None:
        raise InputError("The demo's data comes with River. Install it: pip install river.")
    return Path(river.origin).parent / "datasets" / "shuttle.csv.gz"
