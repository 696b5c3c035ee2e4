"""Lower bounds on DBSCAN's dose, with eps as the unit.

Assumes Euclidean distance in a space that poison cannot move. See docs/theory/dbscan.md.

Unflagged: some core point lies within 1 of the target, and its ball needs what clean rows lack.

Join: a chain of core points leads from there to a goal row, and crosses every shell around the
target. `lacks` bounds what a ball in each shell needs, and `crossing` adds up the balls that
cannot overlap. That still lets dense spots in different directions help one chain. So each such
spot is surveyed in turn: if reaching it, plus going on from it, costs the number being proved,
no cheaper chain passes there, and the shells are measured again without it.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from ld50.core.arrays import Floats, Ints
from ld50.families.dbscan.neighbourhood import Survey, Surveyor
from ld50.families.dbscan.proof.deficits import Table, Zones, fill_clean, fill_poison
from ld50.families.dbscan.proof.shells import (
    CLEAN_END,
    CLEAN_ON,
    FURTHEST_START,
    NEVER,
    POISON_END,
    POISON_ON,
    Shells,
    least_poison,
    shells_up_to,
)

_FINENESS, _SPOT_FINENESS = 8, 4
_SPOT_SPACING = 0.8
_MOST_SPOTS = 12
_ROUNDS = 3
_FLAT = 100.0


def empty_space_dose(gap: float, alpha: int) -> int:
    """What a bridge needs, at most, to a goal row `gap` away with nothing between or around."""
    hops = int(np.ceil(gap))
    return max(alpha, 3) * ((hops + 1) // 3) + hops % 3


class Shelling:
    """The shells around one surveyed point, and the bound that they give."""

    def __init__(
        self, surveyor: Surveyor, survey: Survey, fineness: int, limit: float, rough: bool = False
    ) -> None:
        """`rough` saves counting each clean row's neighbours: it is taken as any other place."""
        self.survey, self._alpha = survey, surveyor.geometry.alpha
        self.shells: Shells = shells_up_to(limit, survey.rows.distance, fineness)
        self._clean = None if rough else surveyor.own_balls(survey, limit + 1 / _FINENESS)

    def table(self, zones: Zones, earlier: Table | None = None) -> Table:
        """The lacks outside `zones`. An `earlier` table, for smaller zones, saves work."""
        survey, count = self.survey, len(self.shells.number)
        if earlier is None:
            table = Table(np.full((count, 4), -1), np.full((count, 2, len(survey.axes)), np.nan))
        else:
            table = Table(earlier.lacks.copy(), earlier.fullest.copy())
        rows = survey.rows
        fill_poison(table, rows, self.shells, survey.gap, survey.horizon, zones, self._alpha)
        if self._clean is not None:
            fill_clean(table, rows, *self._clean, self.shells, zones)
        else:
            table.lacks[:, [CLEAN_ON, CLEAN_END]] = table.lacks[:, [POISON_ON, POISON_END]]
        return table

    def zones(self, centres: Floats, radii: Floats, binds_clean: bool = True) -> Zones:
        radii = np.broadcast_to(radii, (len(self.shells.number), len(centres))).copy()
        return Zones(np.ascontiguousarray(centres), radii, np.full(len(centres), binds_clean))

    def out_of_bounds(self, nearest_valid: Floats) -> Zones:
        """Valid records lie beyond the plane through the nearest one; a large ball stays behind."""
        gap = float(np.linalg.norm(nearest_valid))
        if gap == 0:
            return self.zones(np.empty((0, len(nearest_valid))), np.empty(0))
        radius = np.array([(_FLAT + gap) * (1 - 1e-9)])
        return self.zones(-_FLAT / gap * nearest_valid[None], radius, binds_clean=False)

    def bound(self, table: Table, start: float = 1.0) -> tuple[int, Ints]:
        first_shells = round(start * self.shells.fineness)
        return least_poison(self.shells, table.lacks, first_shells, self._alpha)


def unflagged_bound(
    surveyor: Surveyor, survey: Survey, nearest_valid: Floats
) -> tuple[int, Floats]:
    """The bound, NEVER if there is no attack; and a place that seems best for the poison."""
    # One shell with no goal: any ball will do.
    rows = survey.rows._replace(goal=np.zeros_like(survey.rows.goal))
    known = survey.horizon >= 2
    shelling = Shelling(surveyor, replace(survey, rows=rows, gap=np.inf), 1, 1.0)
    table = shelling.table(shelling.out_of_bounds(nearest_valid))
    by_poison = table.lacks[0, POISON_ON]
    by_clean = table.lacks[0, CLEAN_ON]
    if np.linalg.norm(nearest_valid) > 1 and (rows.distance[1:2] > 1).all():
        return NEVER, table.fullest[0, 0]
    return int(min(by_poison, by_clean)) if known else 0, table.fullest[0, 0]


@dataclass(frozen=True, eq=False)
class _Spot:
    centre: Floats
    onward: Ints
    """The bound from within 1, 2, 3... quarters of eps of the centre to the goal."""


class JoinProof:
    def __init__(self, surveyor: Surveyor, survey: Survey, nearest_valid: Floats) -> None:
        self._surveyor, self._survey, self._alpha = surveyor, survey, surveyor.geometry.alpha
        self._shelling = Shelling(surveyor, survey, _FINENESS, survey.gap + 1)
        self._bounds = self._shelling.out_of_bounds(nearest_valid)
        self._table = self._shelling.table(self._bounds)

    @cached_property
    def quick(self) -> int:
        """NEVER if there is no attack."""
        return self._shelling.bound(self._table)[0]

    def dense_places(self) -> Floats:
        """The fullest ball of each shell: good sites for an attack."""
        centres = self._table.fullest.reshape(-1, len(self._survey.axes))
        lacks = self._table.lacks[:, [POISON_ON, POISON_END]].ravel()
        return centres[~np.isnan(centres).any(axis=1) & (lacks < self._alpha - 1)]

    def refined(self, enough: int) -> int:
        """The best bound found by trying to prove `enough`, and then smaller numbers."""
        spots: list[_Spot] = []
        tried: list[Floats] = []
        proved, table, claim, unproved = self.quick, self._table, enough, enough + 1
        while proved < claim < unproved:
            bound, without = self._try_to_prove(claim, table, spots, tried)
            proved = max(proved, min(bound, claim))
            if bound < claim:  # what is too dear for this claim is too dear for smaller ones
                table, unproved = without, claim
            claim = (proved + unproved + 1) // 2
        return proved

    def _try_to_prove(
        self, claim: int, table: Table, spots: list[_Spot], tried: list[Floats]
    ) -> tuple[int, Table]:
        """The bound on chains that keep clear of every spot that would cost them `claim`."""
        bound, inside = self._shelling.bound(table)
        for _ in range(_ROUNDS):
            self._survey_spots(claim, table, inside, spots, tried)
            if not spots:
                break
            onward = np.array([spot.onward for spot in spots])
            quarters = (inside[:, None, None] + onward >= claim).sum(axis=2)
            zones = self._shelling.zones(
                np.array([spot.centre for spot in spots]), quarters / _SPOT_FINENESS * (1 - 1e-6)
            )
            merged = Zones(*map(_join_zones, self._bounds, zones, (0, 1, 0)))
            earlier, table = table, self._shelling.table(merged, table)
            bound, inside = self._shelling.bound(table)
            if bound >= claim or np.array_equal(earlier.lacks, table.lacks):
                break
        return bound, table

    def _survey_spots(
        self, claim: int, table: Table, inside: Ints, spots: list[_Spot], tried: list[Floats]
    ) -> None:
        helpful = (table.lacks[:, POISON_ON] < self._alpha) & (inside < claim)
        centres = table.fullest[:, 0]
        helpful &= ~np.isnan(centres).any(axis=1)
        if tried:
            helpful &= cdist(centres, tried).min(axis=1) >= _SPOT_SPACING
        while helpful.any() and len(spots) < _MOST_SPOTS:
            shell = helpful.argmax()
            tried.append(centre := centres[shell])
            helpful &= np.linalg.norm(centres - centre, axis=1) >= _SPOT_SPACING
            origin = self._survey.to_global(centre[None])[0]
            gap = self._surveyor.gap_from(origin)
            if inside[shell] + empty_space_dose(gap - 0.5, self._alpha) >= claim:
                spots.append(_Spot(centre, self._onward(origin, gap)))

    def _onward(self, origin: Floats, gap: float) -> Ints:
        # The last ball, among the many goal rows, is slow to bound and adds little.
        survey = replace(self._surveyor.around(origin, gap + 1), horizon=0.0)
        shelling = Shelling(self._surveyor, survey, _SPOT_FINENESS, gap - 0.5, rough=True)
        table = shelling.table(shelling.zones(survey.rows.points[:0], np.empty(0)))
        starts = np.arange(1, FURTHEST_START * _SPOT_FINENESS + 1) / _SPOT_FINENESS
        return np.array([shelling.bound(table, s)[0] if s < gap - 1 else 0 for s in starts])


def _join_zones(first: np.ndarray, second: np.ndarray, axis: int) -> np.ndarray:
    return np.concatenate([first, second], axis=axis)
