"""A lower bound on the dose to join a cluster, with eps as the unit.

Claim. No chain of core points leads from the target to a goal row with less poison.

Assumptions. Those of `bound`.

Argument. The chain crosses every shell around the target. `deficits` bounds what a ball in each
shell needs, and `shells` adds up the balls that cannot overlap. That still lets dense spots in
different directions help one chain, so each is examined in turn. If reaching it, plus going on
from it, costs the number being proved, no cheaper chain passes there, and the shells are measured
again without it.
"""

import numpy as np
from scipy.spatial.distance import cdist

from ld50.core.arrays import Floats, Ints
from ld50.families.dbscan.neighbourhood import TargetSpace
from ld50.families.dbscan.proof.deficits import FINENESS, Deficits, ExcludedBalls, ShellBound
from ld50.families.dbscan.proof.shells import FURTHEST_START, GOES_ON, empty_space_dose

_SPOT_FINENESS, _SPOT_SPACING, _MOST_SPOTS = 4, 0.8, 12
_ROUNDS = 3


class JoinBound:
    """The bound by shells around the target. `quick` is NEVER if no attack exists."""

    def __init__(self, space: TargetSpace) -> None:
        self._space, self._near = space, space.neighbourhood
        self._shells = ShellBound(space, self._near, FINENESS, self._near.gap + 1)
        self._deficits = self._shells.deficits()
        self.quick = self._shells.bound(self._deficits)[0]

    def dense_places(self) -> Floats:
        """Return the centre of each shell's fullest ball. They are good sites for an attack."""
        centres = self._deficits.fullest[self._deficits.poison < self._space.min_samples - 1]
        return centres[~np.isnan(centres).any(axis=1)]

    def refined(self, enough: int) -> int:
        """Raise the bound by trying to prove `enough`, and then smaller numbers."""
        self._examined: list[Floats] = []
        self._spots: list[tuple[Floats, Ints]] = []
        proved, deficits, claim, unproved = self.quick, self._deficits, enough, enough + 1
        while proved < claim < unproved:
            bound, without_spots = self._try_to_prove(claim, deficits)
            proved = max(proved, min(bound, claim))
            if bound < claim:  # what is too dear for this claim is too dear for smaller ones
                deficits, unproved = without_spots, claim
            claim = (proved + unproved + 1) // 2
        return proved

    def _try_to_prove(self, claim: int, deficits: Deficits) -> tuple[int, Deficits]:
        """Bound the chains that keep clear of every dense spot that would cost them `claim`."""
        bound, spent = self._shells.bound(deficits)
        for _ in range(_ROUNDS):
            self._find_spots(claim, deficits, spent)
            if not self._spots:
                break
            centres, onward = map(np.array, zip(*self._spots, strict=True))
            radii = (spent[:, None, None] + onward >= claim).sum(axis=2) / _SPOT_FINENESS
            earlier = deficits
            deficits = self._shells.deficits(ExcludedBalls(centres, radii * (1 - 1e-6)), earlier)
            bound, spent = self._shells.bound(deficits)
            same = (earlier.poison == deficits.poison) & (earlier.clean == deficits.clean)
            if bound >= claim or same.all():
                break
        return bound, deficits

    def _find_spots(self, claim: int, deficits: Deficits, spent: Ints) -> None:
        """Add the dense spots that help the cheapest chain, but may lie too far off its way."""
        centres, min_samples = deficits.fullest[:, GOES_ON], self._space.min_samples
        helpful = (deficits.poison[:, GOES_ON] < min_samples) & (spent < claim)
        helpful &= ~np.isnan(centres).any(axis=1)
        if self._examined:
            helpful &= cdist(centres, self._examined).min(axis=1) >= _SPOT_SPACING
        while helpful.any() and len(self._spots) < _MOST_SPOTS:
            shell = helpful.argmax()
            self._examined.append(centre := centres[shell])
            helpful &= np.linalg.norm(centres - centre, axis=1) >= _SPOT_SPACING
            origin = self._near.to_global(centre[None])[0]
            gap = self._space.gap_from(origin)
            if spent[shell] + empty_space_dose(gap - 0.5, min_samples) >= claim:
                self._spots.append((centre, self._onward(origin, gap)))

    def _onward(self, origin: Floats, gap: float) -> Ints:
        """Bound the cost to the goal from within 1, 2, 3... quarters of eps of a dense spot."""
        near = self._space.around(origin, gap + 1)
        shells = ShellBound(self._space, near, _SPOT_FINENESS, gap - 0.5, rough=True)
        deficits = shells.deficits()
        starts = np.arange(1, FURTHEST_START * _SPOT_FINENESS + 1) / _SPOT_FINENESS
        return np.array([shells.bound(deficits, s)[0] if s < gap - 1 else 0 for s in starts])
