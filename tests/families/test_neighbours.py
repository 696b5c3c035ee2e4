"""k-NN's proof is given only where the detector measures distances as the proof does."""

import numpy as np
import pytest
from pyod.models.knn import KNN
from sklearn.base import clone
from sklearn.neighbors import BallTree

import ld50

pytestmark = pytest.mark.minimum_versions


def audited(detector, features):

    data = np.random.default_rng(0).normal(size=(200, features))
    target = np.full((1, features), 8.0)
    finding = ld50.audit(detector, data, target, max_refits=1, compare=False).findings[0]
    return data, target, finding


@pytest.mark.parametrize("features", [4, 20])
@pytest.mark.parametrize("p", [1, 2, 3])
def test_fewer_copies_than_proved_never_hide_the_target(features, p):
    detector = KNN(0.1, 15, "mean", p=p)
    data, target, finding = audited(detector, features)
    assert finding.proof or (features == 20 and p != 2)
    poisoned = np.vstack([data, np.repeat(target, finding.at_least - 1, axis=0)])
    assert clone(detector).fit(poisoned).predict(target) == 1


def test_there_is_no_proof_if_new_rows_are_scored_by_another_distance(monkeypatch):
    def by_euclid(self, X):
        return BallTree(np.asarray(self.tree_.data)).query(X, self.n_neighbors)[0].mean(axis=1)

    monkeypatch.setattr(KNN, "decision_function", by_euclid)
    assert audited(KNN(0.1, 15, "mean", p=2), 4)[2].proof
    finding = audited(KNN(0.1, 15, "mean", p=1), 4)[2]
    assert finding.status != "already_missed"
    assert not finding.proof
