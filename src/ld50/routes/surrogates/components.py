"""A simulation of PyOD's PCA, by a low-rank update of the data's moments."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from ld50.core.arrays import Floats, spread_of
from ld50.estimators.conventions import is_class
from ld50.routes.surrogates.simulation import Added, Scorer, Simulation


class ComponentSimulation(Simulation):
    @classmethod
    def handles(cls, estimator: Any) -> bool:
        return is_class(estimator, "pyod.models.pca.PCA") and estimator.standardization

    def refitted(self, added: Added, seed: int | None) -> tuple[Scorer, Floats]:
        pca, total, offsets = self.estimator, self.size + added.size, added.features - self.mean
        move = added.counts @ offsets / total
        scatter = (self._scatter + (offsets.T * added.counts) @ offsets) / total
        covariance = scatter - np.outer(move, move)
        spread = spread_of(np.ones((1, 1)), np.sqrt(covariance.diagonal().clip(0)))
        variances, axes = np.linalg.eigh(covariance / np.outer(spread, spread))
        shares = (variances / variances.sum())[::-1][: pca.n_components_]
        axes = axes.T[::-1][: pca.n_components_]
        # The score is a distance to each axis's tip, so its sign matters. This is scikit-learn's.
        axes = axes * np.sign(np.take_along_axis(axes, np.abs(axes).argmax(axis=1)[:, None], 1))
        usable = shares > 16 * len(spread) * np.finfo(float).eps * shares[0]
        chosen = np.flatnonzero(usable | (not pca.weighted))[-(pca.n_selected_components or 0) :]
        weights = 1 / shares[chosen] if pca.weighted else np.ones(len(chosen))

        def scores(features: Floats) -> Floats:
            distances = cdist((features - self.mean - move) / spread, axes[chosen])
            return np.asarray((distances * weights).sum(axis=1))

        return scores, scores(np.vstack([self.kept, added.features]))

    @cached_property
    def _scatter(self) -> Floats:
        offsets = self.clean - self.mean
        return np.asarray(offsets.T @ offsets)
