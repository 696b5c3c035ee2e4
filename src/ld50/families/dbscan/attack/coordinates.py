"""Converting between offsets from a target and the raw records that lie there."""

import numpy as np

from ld50.core.arrays import Floats, Ints
from ld50.core.valid import ValidRecords
from ld50.families.dbscan.neighbourhood import TargetSpace
from ld50.kernels.dbscan.geometry import category_axes

_NEWTON_STEPS = 4
_STAIRS_A_HOP, _MOST_STAIRS = 16, 40_000


def clean_rows(space: TargetSpace, members: Ints) -> Floats:
    """Return the raw rows of these members of the target's neighbourhood."""
    places = space.neighbourhood.places[members]
    rows = space.model.geometries.raw_rows(space.geometry, places)
    rows[places < 0] = space.problem.target
    return rows


def places_of(space: TargetSpace, rows: Floats) -> Floats:
    """Convert raw rows to offsets from the target."""
    return space.neighbourhood.to_local(space.geometry.embed(rows))


def rows_at(space: TargetSpace, places: Floats) -> Floats:
    """Find raw rows at or near these offsets. Their categories are real; numbers may be invalid."""
    if not space.geometry.linear:
        return _invert_preprocessing(space, places)
    schema, points = space.problem.valid.schema, space.neighbourhood.to_global(places)
    rows = np.empty((len(places), len(schema.columns)))
    rows[:, ~schema.categorical] = points[:, : np.sum(~schema.categorical)]
    for column, axes in category_axes(schema).items():
        rows[:, column] = points[:, axes].argmax(axis=1)
    return rows


def staircases(valid: ValidRecords, corners: Floats, hops: int, rng: np.random.Generator) -> Floats:
    """Lay valid records along the lines between raw `corners`, which span about `hops` eps.

    Whole-number columns take their steps at different points, so that each is a short hop.
    """
    width = corners.shape[1]
    steps = min(_STAIRS_A_HOP * hops, _MOST_STAIRS * 4)
    count = max(1, min(6, _MOST_STAIRS // (8 * steps)))
    along = np.linspace(0, len(corners) - 1, steps, endpoint=False)
    leg, share = along.astype(np.int64), (along % 1)[:, None]
    line = corners[leg] + share * (corners[leg + 1] - corners[leg])
    moving = np.flatnonzero(valid.whole & (np.ptp(corners, axis=0) > 0))
    found = []
    for _ in range(count):
        phase = np.full(width, 0.5)
        phase[moving] = (rng.permutation(len(moving)) + rng.random(len(moving))) / len(moving)
        stepped = np.where(valid.whole, np.floor(line + phase), line)
        switched = np.where(share > phase, corners[leg + 1], corners[leg])
        found.append(np.where(valid.schema.categorical, switched, stepped))
    return valid.snap(np.vstack(found))


def _invert_preprocessing(space: TargetSpace, places: Floats) -> Floats:
    """Run Gauss-Newton on the real preprocessing, from the nearest clean rows."""
    known, problem = space.neighbourhood.rows.points, space.problem
    data, schema = problem.data, problem.valid.schema
    gaps = np.einsum("ij,ij->i", known, known) - 2 * places @ known.T
    rows = clean_rows(space, gaps.argmin(axis=1))
    # Between the data and the target, the preprocessing is at least defined.
    low, high = np.minimum(data.low, problem.target), np.maximum(data.high, problem.target)
    free = np.flatnonzero(~schema.categorical & (high > low))
    for _ in range(_NEWTON_STEPS if len(free) else 0):
        size = 1e-3 * np.abs(rows[:, free]) + 1e-6 * (high - low)[free]
        size = np.where(schema.whole[free], np.ceil(size), size)
        size *= np.where(rows[:, free] > (low + high)[free] / 2, -1, 1)
        nudged = np.repeat(rows[:, None], len(free) + 1, axis=1)
        nudged[:, np.arange(len(free)) + 1, free] += size
        found = places_of(space, nudged.reshape(-1, rows.shape[1])).reshape(*nudged.shape[:2], -1)
        slopes = (found[:, 1:] - found[:, :1]).transpose(0, 2, 1)
        moves = np.linalg.pinv(slopes, rcond=1e-9) @ (places - found[:, 0])[:, :, None]
        rows[:, free] += moves[:, :, 0] * size
        rows = np.clip(np.where(schema.whole, rows.round(), rows), low, high)
    return rows
