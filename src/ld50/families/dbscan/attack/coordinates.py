"""Between places in a survey and the valid records that lie there."""

import numpy as np

from ld50.core.arrays import Floats, Ints
from ld50.core.valid import ValidRecords
from ld50.families.dbscan.geometries import Geometries
from ld50.families.dbscan.neighbourhood import Survey
from ld50.kernels.dbscan.geometry import Geometry, category_axes

_NEWTON_STEPS = 4
_STAIRS_A_HOP = 16
_MOST_STAIRS = 40_000


class Chart:
    def __init__(
        self,
        geometries: Geometries,
        geometry: Geometry,
        survey: Survey,
        origin: Floats,
        valid: ValidRecords,
    ) -> None:
        """`origin` is the raw row at the survey's origin."""
        self._geometries, self._geometry, self._origin = geometries, geometry, origin
        self.survey, self.valid = survey, valid

    def raw_rows(self, members: Ints) -> Floats:
        """Of the survey's rows."""
        places = self.survey.places[members]
        rows = self._geometries.raw_rows(self._geometry, places)
        rows[places < 0] = self._origin
        return rows

    def places(self, rows: Floats) -> Floats:
        return self.survey.to_local(self._geometry.embed(rows))

    def rows_at(self, places: Floats) -> Floats:
        """Raw rows at or near these places, with any value but real categories."""
        if not self._geometry.linear:
            return self._solve_for_rows(places)
        schema, points = self.valid.schema, self.survey.to_global(places)
        rows = np.empty((len(places), len(schema.columns)))
        rows[:, ~schema.categorical] = points[:, : np.sum(~schema.categorical)]
        for column, axes in category_axes(schema).items():
            rows[:, column] = points[:, axes].argmax(axis=1)
        return rows

    def box(self) -> tuple[Floats, Floats]:
        """The valid values' limits along the survey's axes, as far as they are a box there."""
        survey, valid = self.survey, self.valid
        limits = np.repeat([[-np.inf], [np.inf]], len(survey.origin), axis=1)
        if self._geometry.linear:
            numeric = ~valid.schema.categorical
            limits[:, : numeric.sum()] = np.clip([valid.low, valid.high], -1e200, 1e200)[:, numeric]
            for column, axes in category_axes(valid.schema).items():
                if len(valid.categories[column]) == 1:
                    limits[:, axes] = np.arange(axes.stop - axes.start) == valid.categories[column]
        low, high = survey.to_local(limits)
        return low, high

    def stairs(self, corners: Floats, hops: int, rng: np.random.Generator) -> Floats:
        """Valid records along the lines between raw `corners`, which span about `hops` eps.

        Whole-number columns take their steps at different points, so that each is a short hop.
        """
        width = corners.shape[1]
        steps = min(_STAIRS_A_HOP * hops, _MOST_STAIRS * 4)
        flights = max(1, min(6, _MOST_STAIRS // (8 * steps)))
        along = np.linspace(0, len(corners) - 1, steps, endpoint=False)
        leg, share = along.astype(np.int64), (along % 1)[:, None]
        line = corners[leg] + share * (corners[leg + 1] - corners[leg])
        moving = np.flatnonzero(self.valid.whole & (np.ptp(corners, axis=0) > 0))
        flown = []
        for _ in range(flights):
            phase = np.full(width, 0.5)
            phase[moving] = (rng.permutation(len(moving)) + rng.random(len(moving))) / len(moving)
            stepped = np.where(self.valid.whole, np.floor(line + phase), line)
            switched = np.where(share > phase, corners[leg + 1], corners[leg])
            flown.append(np.where(self.valid.schema.categorical, switched, stepped))
        return self.valid.snap(np.vstack(flown))

    def _solve_for_rows(self, places: Floats) -> Floats:
        """Gauss-Newton on the real preprocessing, from the nearest clean rows."""
        known, training = self.survey.rows.points, self._geometries.training
        gaps = np.einsum("ij,ij->i", known, known) - 2 * places @ known.T
        rows = self.raw_rows(gaps.argmin(axis=1))
        # Between the data and the target, the preprocessing is at least defined.
        low, high = np.minimum(training.low, self._origin), np.maximum(training.high, self._origin)
        free = np.flatnonzero(~self.valid.schema.categorical & (high > low))
        for _ in range(_NEWTON_STEPS if len(free) else 0):
            size = 1e-3 * np.abs(rows[:, free]) + 1e-6 * (high - low)[free]
            size = np.where(self.valid.schema.whole[free], np.ceil(size), size)
            size *= np.where(rows[:, free] > (low + high)[free] / 2, -1, 1)
            nudged = np.repeat(rows[:, None], len(free) + 1, axis=1)
            nudged[:, np.arange(len(free)) + 1, free] += size
            found = self.places(nudged.reshape(-1, rows.shape[1])).reshape(*nudged.shape[:2], -1)
            slopes = (found[:, 1:] - found[:, :1]).transpose(0, 2, 1)
            moves = np.linalg.pinv(slopes, rcond=1e-9) @ (places - found[:, 0])[:, :, None]
            rows[:, free] += moves[:, :, 0] * size
            rows = np.clip(np.where(self.valid.schema.whole, rows.round(), rows), low, high)
        return rows
