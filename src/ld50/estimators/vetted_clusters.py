"""A DBSCAN that does not take a new cluster for normal."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin, clone
from sklearn.cluster import DBSCAN

from ld50.core.arrays import Ints, Mask
from ld50.core.errors import InputError
from ld50.estimators.dbscan_fit import fit_dbscan
from ld50.estimators.near_accepted import search_like
from ld50.estimators.parameters import check_count
from ld50.estimators.steps import SplitPipeline, split
from ld50.estimators.wrappers import Wrapper, copy_of, matrix_of


class VettedClusters(ClusterMixin, Wrapper):  # type: ignore[misc]
    """Flags DBSCAN's noise, and also its clusters that are small or unseen in trusted data.

    Whether a row is flagged does not depend on the order of the rows.

    Args:
        detector: A DBSCAN, or a pipeline that ends in one.
        min_size: A cluster with fewer core points is flagged.
        trusted: Clean rows, in the form of the data. If given, a cluster is flagged unless one of
            its core points is within eps of a core point of these rows. So clusters may still
            grow and move, but none can be founded.

    Attributes:
        labels_: Each row's cluster, numbered from 0, or -1 if it is flagged.
        core_sample_indices_: The core points of the clusters that passed.
        landmarks_: If there are trusted rows, the positions of their core points.

    >>> rows = [[0.0], [0.1], [0.2], [9.0], [9.0]]
    >>> VettedClusters(DBSCAN(min_samples=2), trusted=rows[:3]).fit_predict(rows)
    array([ 0,  0,  0, -1, -1])
    """

    def __init__(self, detector: Any, min_size: int = 1, trusted: Any = None) -> None:
        self.detector = detector
        self.min_size = min_size
        self.trusted = trusted

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows, and flag the clusters that fail. `y` is ignored."""
        self.check_parameters()
        table, self.pipeline_ = self._table(X, reset=True), SplitPipeline.of(self.detector)
        dbscan = fit_dbscan(self.pipeline_.model, self.pipeline_.prepared(copy_of(table)))
        labels, cores = dbscan.labels_.copy(), dbscan.core_sample_indices_
        passes = np.bincount(labels[cores]) >= self.min_size
        if self.trusted is not None:
            passes &= self._seen(labels[cores])
        kept = passes[labels[cores]]
        # DBSCAN gives a border row to the first cluster that reaches it, which may have failed.
        borders = np.setdiff1d(np.flatnonzero(np.r_[~passes, False][labels]), cores)
        if len(borders) and kept.any():
            features = self._features(table)[borders]
            near, which = self._within_eps(features, dbscan.components_[kept])
            labels[borders[near]] = labels[cores[kept]][which[near]]
        self.labels_ = np.r_[np.where(passes, np.cumsum(passes) - 1, -1), -1][labels]
        self.core_sample_indices_ = cores[kept]
        return self

    def check_parameters(self) -> None:
        """Raise an `InputError` unless the parameters are valid."""
        check_count(self, "min_size")
        last = split(self.detector)[1]
        if not isinstance(last, DBSCAN) or last.metric == "precomputed":
            raise InputError("VettedClusters needs a DBSCAN that is given rows, not distances.")

    def _seen(self, cluster_of_core: Ints) -> Mask:
        """Say, for each cluster, whether it touches a core point of the trusted rows."""
        dbscan, seen = self.pipeline_.model, np.zeros(cluster_of_core.max(initial=-1) + 1, bool)
        trusted = self._table(self.trusted)
        reference = fit_dbscan(clone(dbscan), self._features(trusted))
        self.landmarks_ = reference.core_sample_indices_
        # One core point settles most clusters.
        firsts = np.unique(cluster_of_core, return_index=True)[1]
        for cores in (firsts, np.arange(len(cluster_of_core))) if len(self.landmarks_) else ():
            if len(asked := cores[~seen[cluster_of_core[cores]]]):
                near = self._within_eps(dbscan.components_[asked], reference.components_)[0]
                seen[cluster_of_core[asked[near]]] = True
        return seen

    def _features(self, table: Any) -> Any:
        return matrix_of(self.pipeline_.features(copy_of(table)))

    def _within_eps(self, features: Any, others: Any) -> tuple[Mask, Ints]:
        """Say whether each row has one of the others within eps, and give the nearest."""
        dbscan = self.pipeline_.model
        gaps, nearest = search_like(dbscan, others, 1).kneighbors(features)
        return gaps[:, 0] <= dbscan.eps, nearest[:, 0]
