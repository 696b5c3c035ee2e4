import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.cluster import DBSCAN
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ld50
from ld50.kernels.dbscan.repeats import fit_distinct


def repeated(distinct, rows=900, width=3, seed=0):
    rng = np.random.default_rng(seed)
    weights = rng.pareto(0.8, distinct)
    return rng.normal(size=(distinct, width))[rng.choice(distinct, rows, p=weights / weights.sum())]


ROWS = repeated(150)


class Renamed(DBSCAN):
    pass


class Counting(DBSCAN):
    def fit(self, X, y=None, sample_weight=None):
        self.rows_ = len(X)
        return super().fit(X, y, sample_weight)


@pytest.mark.parametrize(
    ("dbscan", "rows"),
    [
        *((DBSCAN(0.7, min_samples=4 * n + 1), repeated(150, seed=n)) for n in range(6)),
        (DBSCAN(0.9, metric="manhattan"), ROWS.astype(np.float32)),
        (DBSCAN(0.6, metric="chebyshev"), pd.DataFrame(ROWS, columns=["a", "b", "c"])),
        (DBSCAN(0.3, metric="hamming"), (ROWS * 2).astype(int)),
        (DBSCAN(0.02, metric="cosine"), np.vstack([ROWS, np.zeros((40, 3))])),
        (DBSCAN(0.02, metric="cosine"), sparse.csr_matrix(np.maximum(ROWS, 0))),
        (DBSCAN(0.02, metric="cosine"), np.zeros((600, 2))),
        (DBSCAN(5), repeated(150, width=20)),
        (DBSCAN(1e-6, min_samples=1000), ROWS),
        # Brute force, which "auto" takes for three rows, would lose these differences.
        (DBSCAN(2, min_samples=400), 1.7e9 + np.repeat([[0.0], [1.0], [5.0]], 300, axis=0)),
        (Renamed(0.7), ROWS),
        (Counting(0.7), ROWS),
    ],
)
def test_it_leaves_what_scikit_learns_fit_leaves(dbscan, rows):
    ours, theirs = vars(fit_distinct(clone(dbscan), rows)), vars(clone(dbscan).fit(rows))
    assert ours.keys() == theirs.keys()
    for name in theirs:
        pair = (m[name].toarray() if sparse.issparse(m[name]) else m[name] for m in (ours, theirs))
        assert np.array_equal(*pair), name


@pytest.fixture
def fitted_sizes(monkeypatch):
    sizes, fit = [], DBSCAN.fit

    def counting(self, X, y=None, sample_weight=None):
        sizes.append(X.shape[0])
        return fit(self, X, y, sample_weight)

    monkeypatch.setattr(DBSCAN, "fit", counting)
    return sizes


DATA, TARGETS = repeated(40, rows=2400), np.array([[7.0, 0, 0], [0, -8.0, 0]])
OTHER_METRIC = make_pipeline(StandardScaler(), DBSCAN(0.5, metric="manhattan"))
QUICK = {"max_refits": 8, "workers": 1}


@pytest.mark.parametrize(
    "run",
    [
        lambda: ld50.audit(ld50.Recipe(name="dbscan", scale="standard"), DATA, TARGETS, **QUICK),
        lambda: ld50.audit(OTHER_METRIC, DATA, TARGETS, knowledge=1, collusion=True, **QUICK),
        lambda: ld50.audit(DBSCAN(0.5, min_samples=700), DATA, TARGETS, **QUICK),
        lambda: ld50.audit(DBSCAN(0.5), sparse.csr_matrix(DATA), TARGETS, **QUICK),
        lambda: ld50.harden(OTHER_METRIC, DATA, TARGETS, max_targets=1, **QUICK),
        lambda: ld50.scan(DATA[:300], DATA[300:], OTHER_METRIC, TARGETS),
        lambda: ld50.VettedClusters(OTHER_METRIC, trusted=DATA[:900]).fit(DATA),
        lambda: ld50.RangeChecked(OTHER_METRIC, {0: (-9, 9)}).fit(DATA),
    ],
)
def test_no_fit_is_given_all_the_copies(run, fitted_sizes):
    run()
    assert 0 < max(fitted_sizes) < 600
