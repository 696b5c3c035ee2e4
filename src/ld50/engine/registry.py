"""The detector families, and the detectors that the command knows by name."""

from typing import Any

from ld50.core.contract import Builder, Family
from ld50.core.errors import InputError
from ld50.core.records import Training
from ld50.detectors.identity import describe

FAMILIES: tuple[type[Family], ...] = ()

BUILDERS: dict[str, Builder] = {}


def family_for(detector: Any, training: Training, seed: int) -> Family:
    if isinstance(detector, type):
        raise InputError(f"Pass a detector, not its class: {detector.__name__}(...).")
    for family in FAMILIES:
        if family.handles(detector, training):
            return family(detector, training, seed)
    raise InputError(f"ld50 cannot audit {describe(detector)}.")
