"""Local outlier factors that begin with the same rows, and search among those only once."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.neighbors import KDTree, LocalOutlierFactor
from sklearn.pipeline import Pipeline

from ld50.core.arrays import MOST_TREE_FEATURES, Floats, Ints
from ld50.estimators.frozen_threshold import FrozenThreshold
from ld50.estimators.wrappers import rows_of

_ROUNDING = 1 + 1e-9


@dataclass(eq=False)
class SharedSearch:
    """The neighbours that the first `size` rows of each fit have among themselves."""

    size: int
    found: tuple[Floats, Floats, Ints] | None = None

    def among(self, rows: Floats, count: int) -> tuple[Floats, Ints] | None:
        """Give the rows' neighbours. None if they are not the first fit's, as after rescaling."""
        if self.found is None:
            gaps, places = KDTree(rows).query(rows, count)
            self.found = rows.copy(), gaps, places
        return self.found[1:] if np.array_equal(rows, self.found[0]) else None

    def close(self) -> None:
        """Drop the stored rows, so that fitted voters do not keep them."""
        self.size, self.found = 0, None


class _SharingFactor(LocalOutlierFactor):  # type: ignore[misc]
    """A `LocalOutlierFactor` that reuses a `SharedSearch`, and fits to the very same numbers."""

    shared: SharedSearch
    _fitting: Any = None

    def fit(self, X: Any, y: Any = None) -> Any:
        self._fitting = X
        try:
            return super().fit(X)
        finally:
            del self._fitting

    def __sklearn_clone__(self) -> "_SharingFactor":
        return _factor_like(self, self.shared)

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        if X is None and self._can_share() and (found := self._training_neighbours()):
            return found
        return super().kneighbors(X, n_neighbors, return_distance)

    def _can_share(self) -> bool:
        """Say whether a fit is under way, for which scikit-learn has chosen a Euclidean KD-tree."""
        if self._fitting is None or sparse.issparse(self._fitting):
            return False
        narrow = self.n_features_in_ <= MOST_TREE_FEATURES
        by_default = narrow and self.n_neighbors < self.n_samples_fit_ // 2
        is_tree = by_default if self.algorithm == "auto" else self.algorithm == "kd_tree"
        return bool(is_tree and self.effective_metric_ == "euclidean")

    def _training_neighbours(self) -> tuple[Floats, Ints] | None:
        """Give each row's neighbours, searching again only where an added row changes them."""
        rows, size, count = np.asarray(self._fitting, float), self.shared.size, self.n_neighbors_
        # The row itself comes first, and one more neighbour shows a tie for the last place.
        if size < count + 2 or not (old := self.shared.among(rows[:size], count + 2)):
            return None
        room = (0, len(rows) - size), (0, 0)
        gaps, places = np.pad(old[0][:, :-1], room), np.pad(old[1][:, :-1], room)
        stale = np.ones(len(rows), bool)
        # How ties fall depends on the whole tree.
        stale[:size] = (np.diff(old[0]) == 0).any(axis=1)
        if len(rows) > size:
            to_new = KDTree(rows[size:]).query(rows[:size])[0][:, 0]
            stale[:size] |= to_new <= gaps[:size, -1] * _ROUNDING
        if stale.any():
            gaps[stale], places[stale] = super().kneighbors(
                rows_of(self._fitting, stale), count + 1
            )
        return without_self(gaps, places)


def without_self(gaps: Floats, places: Ints) -> tuple[Floats, Ints]:
    """Drop each row from its own neighbours, after a search for each row among all rows."""
    others = places != np.arange(len(places))[:, None]
    others[others.all(axis=1), 0] = False  # among many equal rows, it may not find itself
    return gaps[others].reshape(len(gaps), -1), places[others].reshape(len(gaps), -1)


def sharing(detector: Any, shared: SharedSearch) -> Any:
    """Give a detector that fits as this one does, but whose LOF, if any, uses the search."""
    if type(detector) is LocalOutlierFactor:
        return _factor_like(detector, shared)
    if type(detector) is FrozenThreshold:
        return FrozenThreshold(sharing(detector.detector, shared), detector.threshold)
    if type(detector) is Pipeline:
        name, last = detector.steps[-1]
        return clone(detector).set_params(**{name: sharing(last, shared)})
    return detector


def _factor_like(factor: LocalOutlierFactor, shared: SharedSearch) -> _SharingFactor:
    copy = _SharingFactor(**factor.get_params(deep=False))
    copy.shared = shared
    return copy
