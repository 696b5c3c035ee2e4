import numpy as np
from sklearn.cluster import DBSCAN

from ld50 import VettedClusters

RNG = np.random.default_rng(0)
ROWS, ASKED = RNG.normal(size=(300, 2)), RNG.normal(size=(60, 2)) * 2


def test_vetting_flags_small_and_unseen_clusters():
    rows = np.vstack([ROWS, np.full((6, 2), 9.0), np.full((30, 2), -9.0)])
    plain = DBSCAN(0.6).fit_predict(rows) < 0
    small = VettedClusters(DBSCAN(0.6), min_size=20).fit_predict(rows) < 0
    unseen = VettedClusters(DBSCAN(0.6), trusted=ROWS).fit_predict(rows) < 0
    assert (plain[300:].sum(), small[300:].sum(), unseen[300:].sum()) == (0, 6, 36)
    assert (unseen[:300] == plain[:300]).all()


def test_a_border_row_passes_in_every_order():
    rows = np.array([[-1, -0.9, -0.8, -0.7, -0.6, 0, 1, 2, 2.2, 2.5]]).T
    for order in (np.arange(10), np.arange(10)[::-1]):
        labels = VettedClusters(DBSCAN(1, min_samples=4), min_size=3).fit_predict(rows[order])
        assert (labels[np.argsort(order)] >= 0).tolist() == [True] * 7 + [False] * 3
