import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.cluster import DBSCAN

from ld50 import VettedClusters
from ld50.estimators.dbscan_fit import KERNEL_MIN_ROWS, fit_dbscan
from ld50.estimators.near_accepted import NearAccepted

RNG = np.random.default_rng(0)
ROWS = RNG.standard_t(3, size=(KERNEL_MIN_ROWS + 100, 3))


@pytest.mark.parametrize(
    ("dbscan", "rows"),
    [
        (DBSCAN(0.4), ROWS),
        (DBSCAN(0.4), ROWS.astype(np.float32)),
        (DBSCAN(0.4), pd.DataFrame(ROWS, columns=["a", "b", "c"])),
        (DBSCAN(2), (ROWS * 5).astype(int)),
        (DBSCAN(0.4, metric="manhattan"), ROWS),
        (DBSCAN(0.4, algorithm="brute"), ROWS + 1e8),
        (DBSCAN(0.4, algorithm="brute"), np.vstack([ROWS, np.full(3, 1e200)])),
    ],
)
def test_it_leaves_what_scikit_learns_fit_leaves(dbscan, rows):
    ours, theirs = vars(fit_dbscan(clone(dbscan), rows)), vars(clone(dbscan).fit(rows))
    assert ours.keys() == theirs.keys()
    assert all(np.array_equal(ours[name], theirs[name]) for name in theirs)


@pytest.mark.parametrize(
    ("dbscan", "rows", "message"),
    [(DBSCAN(-1), ROWS, "eps"), (DBSCAN(), np.vstack([ROWS, np.full(3, np.nan)]), "NaN")],
)
def test_it_refuses_what_scikit_learn_refuses(dbscan, rows, message):
    with pytest.raises(ValueError, match=message):
        fit_dbscan(dbscan, rows)


def test_vetting_one_dense_ball_takes_linear_memory():
    rows = RNG.random((20_000, 3)) / 2
    VettedClusters(DBSCAN(1)).fit(ROWS)  # compiles
    tracemalloc.start()
    labels = VettedClusters(DBSCAN(1), trusted=rows).fit_predict(np.vstack([rows, rows[:9] + 9]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert labels.tolist() == [0] * len(rows) + [-1] * 9
    assert peak < 1000 * len(rows)


@pytest.mark.parametrize("min_samples", [1, 2, 9])
@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
@pytest.mark.parametrize(("step", "offset"), [(1e-9, 0), (0.25, 0), (1e-9, 1e7)])
def test_a_voter_judges_many_rows_as_it_judges_few(min_samples, algorithm, step, offset):
    rows = (ROWS / step).round() * step + offset
    dbscan = DBSCAN(0.75, min_samples=min_samples, algorithm=algorithm)
    voter = NearAccepted(dbscan).fit(rows[:300])
    assert voter.flags(rows).tolist() == (voter.margins(rows) > 0).tolist()
