"""A simulation of scikit-learn's and PyOD's isolation forests.

It draws other trees than the real forest, from the same distribution. So it tells how often an
attack works, and nothing about the user's own seed.
"""

from functools import cached_property
from typing import Any

import numpy as np
from sklearn.ensemble import IsolationForest

from ld50.core.arrays import Floats
from ld50.estimators.conventions import is_class
from ld50.routes.surrogates.simulation import Added, Scorer, Simulation

_TYPICAL_TREES = 200
"""With no seed it stands for a typical retrain, and so has at least this many trees."""
_AUTO_SAMPLES, _AUTO_THRESHOLD = 256, 0.5


class ForestSimulation(Simulation):
    most_kept = 500, 150

    @classmethod
    def handles(cls, estimator: Any) -> bool:
        known = type(estimator) is IsolationForest or is_class(
            estimator, "pyod.models.iforest.IForest"
        )
        return known and estimator.max_features == 1 and isinstance(estimator.max_features, float)

    def clean_scores(self) -> Floats:
        nothing = self.clean[:0], np.zeros(0, np.int64)
        unscaled = np.zeros_like(self.mean), np.ones_like(self.mean)
        return self._scorer(Added(*nothing, *unscaled), self._seed)(self.clean)

    def refitted(self, added: Added, seed: int | None) -> tuple[Scorer, Floats]:
        if np.abs((added.features - added.shift) / added.scale).max(initial=0) > 1e38:
            raise OverflowError("only the real forest can say what it does with infinities")
        scorer = self._scorer(added, seed)
        is_fixed = isinstance(self.estimator.contamination, str)
        return scorer, scorer(self.kept[:0] if is_fixed else np.vstack([self.kept, added.features]))

    def threshold(self, scores: Floats, weights: Floats) -> float:
        return super().threshold(scores, weights) if len(scores) else _AUTO_THRESHOLD

    @cached_property
    def _shuffled(self) -> Floats:
        return np.random.default_rng(self._seed).permutation(self.clean)

    def _scorer(self, added: Added, seed: int | None) -> Scorer:
        from ld50.kernels.forest import grow, mean_path, path_lengths

        trees, size = self.estimator.n_estimators, self.size + added.size
        if seed is None:
            trees, seed = max(trees, _TYPICAL_TREES), self._seed
        asked = (
            _AUTO_SAMPLES if self.estimator.max_samples == "auto" else self.estimator.max_samples
        )
        samples = max(2, min(size, int(asked * size if isinstance(asked, float) else asked)))
        poison = added.features, added.counts.cumsum(), added.shift, added.scale
        forest = grow(self._shuffled, *poison, int(trees), samples, seed % 2**32)

        def scores(features: Floats) -> Floats:
            rows = ((features - added.shift) / added.scale).astype(np.float32)
            return np.asarray(2 ** (-path_lengths(forest, rows) / mean_path(samples)))

        return scores
