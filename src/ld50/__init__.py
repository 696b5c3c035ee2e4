"""How much poisoned training data defeats your anomaly detector?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ld50.core.errors import InputError as InputError
    from ld50.core.recipe import Recipe as Recipe
    from ld50.core.report import Bracket as Bracket
    from ld50.core.report import Finding as Finding
    from ld50.core.report import Report as Report
    from ld50.core.report import load_report as load_report
    from ld50.core.threat import Threat as Threat
    from ld50.engine.auditing import audit as audit

# Imported on first use, so that `ld50 --help` does not load the numeric stack.
_HOMES = {
    "Bracket": "core.report",
    "Finding": "core.report",
    "InputError": "core.errors",
    "OnlineCentroid": "detectors.online_centroid",
    "Recipe": "core.recipe",
    "Report": "core.report",
    "Threat": "core.threat",
    "audit": "engine.auditing",
    "load_report": "core.report",
    "verify": "engine.verification",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ld50' has no attribute {name!r}")
    return getattr(import_module(f"ld50.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
