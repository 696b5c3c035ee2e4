"""The detector families, and the detectors that the command knows by name."""

from collections.abc import Iterator
from pkgutil import resolve_name
from typing import Any

from ld50.core.contract import Builder, Family
from ld50.core.errors import InputError
from ld50.core.records import Training

# In order of preference, and by name, so that an audit imports only what it needs. The last
# takes any detector.
FAMILIES = (
    "ld50.families.dbscan.family:DbscanFamily",
    "ld50.families.centroid.family:CentroidFamily",
    "ld50.families.range_check:RangeFamily",
    "ld50.families.votes.detector:PartitionFamily",
    "ld50.families.dbscan.vetted:VettedFamily",
    "ld50.families.centroid.leash:LeashFamily",
    "ld50.families.centroid.rollback:RollbackFamily",
    "ld50.families.generic.family:GenericFamily",
)


def families() -> Iterator[type[Family]]:
    return map(resolve_name, FAMILIES)


def family_for(detector: Any, training: Training, seed: int) -> Family:
    if isinstance(detector, type):
        raise InputError(f"Pass a detector, not its class: {detector.__name__}(...).")
    family = next(family for family in families() if family.handles(detector, training))
    return family(detector, training, seed)


def builder_for(name: str) -> Builder:
    for family in families():
        if name in family.builders:
            return family.builders[name]
    known = ", ".join(known for family in families() for known in family.builders)
    raise InputError(f'There is no detector "{name}". Use one of {known}, or file.py:function.')
