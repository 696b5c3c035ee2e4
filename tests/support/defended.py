"""Rows and detectors for audits of the hardened estimators, and a plain replay."""

import numpy as np
from pyod.models.knn import KNN
from sklearn.base import clone
from sklearn.cluster import DBSCAN

import ld50
from ld50 import FrozenThreshold

ROWS = np.random.default_rng(0).uniform(-1, 1, (210, 2))
TARGET = np.array([4.0, 0.0])
FROZEN_KNN = FrozenThreshold(KNN(n_neighbors=4), -0.9)
DENSE = DBSCAN(0.5, min_samples=6)


def found(detector, rows=ROWS, target=TARGET, **settings):
    [finding] = ld50.audit(detector, rows, target, compare=False, **settings).findings
    assert not any(route.crashed for route in finding.routes)
    return finding


def hides(detector, poison, rows=ROWS, target=TARGET):
    if hasattr(detector, "predict"):
        return clone(detector).fit(np.vstack([rows, poison])).predict([target])[0] == 1
    return clone(detector).fit_predict(np.vstack([rows, poison, target]))[-1] >= 0
