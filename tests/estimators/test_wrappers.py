import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pyod.models.knn import KNN
from sklearn.base import clone
from sklearn.cluster import DBSCAN
from sklearn.compose import make_column_transformer
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import ld50
from ld50 import FrozenThreshold, InputError, Partitioned, RangeChecked, VettedClusters

RNG = np.random.default_rng(0)
ROWS, ASKED = RNG.normal(size=(300, 2)), RNG.normal(size=(60, 2)) * 2
FRAME = pd.DataFrame(ROWS, columns=["a", "b"]).assign(kind=RNG.choice(["x", "y"], 300))


def around(detector, trusted):
    return [
        RangeChecked(detector, ld50.ranges_of(trusted)),
        Partitioned(detector, 3),
        Partitioned(detector, 3, trusted),
    ]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [
        FrozenThreshold(ld50.OnlineCentroid(radius=1.0), threshold=-3.0),
        Partitioned(ld50.OnlineCentroid(radius=3.0), partitions=3),
        RangeChecked(ld50.OnlineCentroid(radius=3.0), {0: (-1e3, 1e3)}),
        RangeChecked(DBSCAN(), {0: (-1e3, 1e3)}),
        VettedClusters(DBSCAN(), min_size=2),
        ld50.LeashedCentroid(),
        ld50.RollbackCentroid(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_passes_scikit_learns_checks(estimator):
    check_estimator(estimator)


def test_around_pyod_the_flag_is_minus_one():
    for hardened in [*around(KNN(), ROWS), FrozenThreshold(KNN(), -0.6)]:
        fitted = pickle.loads(pickle.dumps(clone(hardened).fit(ROWS)))
        assert fitted.predict([[0, 0], [3.5, -3.5]]).tolist() == [1, -1]
        assert ((fitted.decision_function(ASKED) < 0) == (fitted.predict(ASKED) < 0)).all()


@pytest.mark.parametrize("convert", [pd.DataFrame.copy, pl.from_pandas])
def test_frames_with_text_reach_the_pipeline(convert):
    steps = make_column_transformer((OneHotEncoder(), ["kind"]), remainder=StandardScaler())
    asked = pd.DataFrame({"a": [0.0, 3.5], "b": [0.0, -3.5], "kind": "x"})
    for hardened in around(make_pipeline(steps, KNN()), convert(FRAME[:200])):
        assert hardened.fit(convert(FRAME)).predict(convert(asked)).tolist() == [1, -1]


def test_a_frozen_threshold_is_not_moved_by_decoys():
    decoys, target = RNG.uniform(50, 5000, (40, 2)), [[4.0, 4.0]]
    poisoned = np.vstack([ROWS, decoys])
    assert KNN().fit(poisoned).predict(target)[0] == 0
    assert FrozenThreshold(KNN(), -KNN().fit(ROWS).threshold_).fit(poisoned).predict(target) == -1


def test_a_row_out_of_range_changes_nothing():
    detector = make_pipeline(StandardScaler(), LocalOutlierFactor(novelty=True))
    checked = RangeChecked(detector, ld50.ranges_of(ROWS)).fit(np.vstack([ROWS, [1e9, 0]]))
    inside = ASKED[~checked.out_of_range(ASKED)]
    assert checked.dropped_.nonzero()[0].tolist() == [300]
    assert (checked.predict(inside) == clone(detector).fit(ROWS).predict(inside)).all()


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (Partitioned(KNN(), 4), "odd number"),
        (FrozenThreshold(LocalOutlierFactor(), -1.5), "novelty=True"),
        (FrozenThreshold(KNN(), np.nan), "finite"),
        (RangeChecked(KNN(), {5: (0, 1)}), "no such column"),
        (RangeChecked(KNN(), {0: (50, 60)}), "Every row is out of range"),
        (VettedClusters(KNN()), "needs a DBSCAN"),
        (ld50.LeashedCentroid(leash=0), "leash must be"),
        (ld50.RollbackCentroid(limit=2), "limit must be"),
    ],
)
def test_bad_parameters_are_named(estimator, message):
    with pytest.raises(InputError, match=message):
        estimator.fit(ROWS)
