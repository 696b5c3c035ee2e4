"""A way for a detector that only labels its training rows to judge new ones."""

from typing import Any, Self

import numpy as np
from sklearn.cluster import DBSCAN
from sklearn.neighbors import NearestNeighbors

from ld50.core.arrays import Floats, Mask
from ld50.detectors.wrappers import Learner, is_frame


class NearAccepted:
    """A row passes if it lies within reach of the rows that the detector accepted.

    For DBSCAN this is the verdict that it would give with the row added. For any other, the reach
    is the widest gap between an unflagged row and the next.
    """

    def __init__(self, detector: Any) -> None:
        self.detector = detector

    def fit(self, table: Any) -> Self:
        self._learner = Learner.of(self.detector)
        features, model = self._learner.prepared(table), self._learner.model
        features = features.to_numpy() if is_frame(features) else features
        self._searches: list[Any] = []
        if isinstance(model, DBSCAN):
            self._fit_dbscan(model, features)
            return self
        accepted = np.flatnonzero(Learner(None, model).fit_labels(features) >= 0)
        if len(accepted) > 1:
            self._searches = [NearestNeighbors(n_neighbors=1).fit(features[accepted])]
            self._reach = float(self._searches[0].kneighbors()[0].max())
        return self

    def margins(self, table: Any) -> Floats:
        if not self._searches:
            return np.ones(table.shape[0])
        features = self._learner.features(table)
        features = features.to_numpy() if is_frame(features) else features
        gaps = np.min([search.kneighbors(features)[0][:, -1] for search in self._searches], axis=0)
        return np.asarray(gaps / self._reach - 1 if self._reach else gaps)

    def flags(self, table: Any) -> Mask:
        return self.margins(table) > 0

    def _fit_dbscan(self, dbscan: Any, features: Any) -> None:
        """The new row counts in every ball that it is in, so each needs one row fewer."""
        others, self._reach = max(dbscan.min_samples - 1, 1), dbscan.eps
        if dbscan.min_samples == 1:
            self._reach = np.inf
        if others > features.shape[0]:
            return
        crowd = search_like(dbscan, others).fit(features)
        nearly_core = np.flatnonzero(crowd.kneighbors(features)[0][:, -1] <= dbscan.eps)
        self._searches = [crowd]
        if len(nearly_core):
            self._searches.append(search_like(dbscan, 1).fit(features[nearly_core]))


def search_like(dbscan: Any, neighbours: int) -> Any:
    """A search for the nearest rows that measures distance as this DBSCAN does."""
    shared = ("algorithm", "leaf_size", "metric", "metric_params", "n_jobs")
    settings = {name: getattr(dbscan, name) for name in shared}
    return NearestNeighbors(n_neighbors=neighbours, p=dbscan.p or 2, **settings)
