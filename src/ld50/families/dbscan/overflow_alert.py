"""The alert for a record so large that DBSCAN's distances overflow.

Brute force takes the NaN of an overflowed distance for 0, so such a record is near all rows.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from ld50.core.arrays import Floats
from ld50.core.isolation import isolated
from ld50.core.schema import LARGEST_VALUE
from ld50.core.threat import Threat
from ld50.core.valid import ValidRecords
from ld50.detectors.incremental_steps import sample_of
from ld50.detectors.pipelines import Mobility
from ld50.families.dbscan.geometries import Geometries
from ld50.kernels.dbscan.geometry import is_euclidean

_OVERFLOW = (
    "One record with features near 1e308 overflows scikit-learn's distances, counts as a neighbour "
    "of other rows, and so can hide a target. The doses hold only if training refuses features "
    'beyond 1e150, or uses algorithm="kd_tree".'
)

_HUGE = float(np.finfo(np.float64).max) / 2
_ROWS = 200


def overflow_alerts(geometries: Geometries, threat: Threat) -> tuple[str, ...]:
    """Give the alert if the real DBSCAN finds a neighbour for a record far from everything."""
    geometry, training = geometries.clean, geometries.training
    if geometry.algorithm != "brute" or not is_euclidean(geometry.dbscan):
        return ()
    dbscan = clone(geometry.dbscan).set_params(algorithm="brute", min_samples=2)
    # Rows with extreme values overflow first.
    rows = training.outline[:_ROWS]
    for record in _huge_records(geometries, threat):
        with isolated(0), suppress(Exception):  # a step may refuse the record, in any way
            features = _features(geometries, np.vstack([rows, record]))
            if abs(features[-1]).max() > LARGEST_VALUE and dbscan.fit_predict(features)[-1] >= 0:
                return (_OVERFLOW,)
    return ()


def _features(geometries: Geometries, rows: Floats) -> Any:
    """Transform the rows after a refit on them, in which most scalers tame a huge value."""
    training, steps = geometries.training, geometries.clean.steps
    if geometries.traits.mobility == Mobility.FIXED:
        return geometries.clean.features(rows)
    refitted = clone(steps).fit(training.schema.decode(np.vstack([sample_of(training), rows])))
    return replace(geometries.clean, steps=refitted).features(rows)


def _huge_records(geometries: Geometries, threat: Threat) -> Iterator[Floats]:
    """Yield records that are extreme in each column that the threat leaves open on that side."""
    geometry = geometries.clean
    valid = ValidRecords(geometries.training, threat, geometry.reference)
    sizes = [_HUGE / max(geometry.scale.max(), 1)]
    if not geometry.linear:  # a power or an exponential gets there from a smaller value
        sizes += [_HUGE ** (1 / 2), _HUGE ** (1 / 3), _HUGE ** (1 / 4), np.log(_HUGE)]
    for limit in valid.high, valid.low:
        if (is_open := np.abs(limit) == LARGEST_VALUE).any():
            for size in sizes:
                yield np.where(is_open, np.copysign(size, limit), geometry.reference)
