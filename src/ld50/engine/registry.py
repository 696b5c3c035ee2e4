"""The detector families, and the detectors that the command knows by name."""

from collections.abc import Iterator
from pkgutil import resolve_name
from typing import Any

from ld50.core.contract import Builder, Family
from ld50.core.errors import InputError
from ld50.core.records import Training
from ld50.detectors.identity import describe

# In order of preference, and by name, so that an audit imports only what it needs.
FAMILIES = (
    "ld50.families.dbscan.family:DbscanFamily",
    "ld50.families.centroid.family:CentroidFamily",
    "ld50.families.generic.family:GenericFamily",
)


def families() -> Iterator[type[Family]]:
    for name in FAMILIES:  # TEMPORARY until all three exist
        try:
            yield resolve_name(name)
        except ModuleNotFoundError:
            continue


def family_for(detector: Any, training: Training, seed: int) -> Family:
    if isinstance(detector, type):
        raise InputError(f"Pass a detector, not its class: {detector.__name__}(...).")
    for family in families():
        if family.handles(detector, training):
            return family(detector, training, seed)
    raise InputError(f"ld50 cannot audit {describe(detector)}.")


def builder_for(name: str) -> Builder:
    for family in families():
        if name in family.builders:
            return family.builders[name]
    known = ", ".join(known for family in families() for known in family.builders)
    raise InputError(f'There is no detector "{name}". Use one of {known}, or file.py:function.')
