import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pyod.models.knn import KNN
from scipy import sparse
from sklearn.base import clone
from sklearn.cluster import DBSCAN, HDBSCAN
from sklearn.compose import make_column_transformer
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import ld50
from ld50 import FrozenThreshold, InputError, Partitioned, RangeChecked, VettedClusters
from ld50.estimators.near_accepted import NearAccepted

RNG = np.random.default_rng(0)
ROWS, ASKED = RNG.normal(size=(300, 2)), RNG.normal(size=(60, 2)) * 2
FRAME = pd.DataFrame(ROWS, columns=["a", "b"]).assign(kind=RNG.choice(["x", "y"], 300))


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


def around(detector, trusted):
    return [
        RangeChecked(detector, ld50.ranges_of(trusted)),
        Partitioned(detector, 3),
        Partitioned(detector, 3, trusted),
    ]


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


def test_a_partition_depends_on_the_values_alone():
    whole = RNG.integers(0, 50, (2000, 3))
    model = Partitioned(KNN(), 7).fit(whole)
    parts, frame = model.partition_of(whole), pd.DataFrame(whole)
    for form in (whole * 1.0, sparse.csr_matrix(whole), frame, frame.astype(str)):
        assert (model.partition_of(form) == parts).all()
    assert (model.partition_of(whole[::-7]) == parts[::-7]).all()
    assert np.bincount(parts).min() > 230


def test_the_vote_is_the_majority_of_plain_fits():
    detector = make_pipeline(StandardScaler(), LocalOutlierFactor(5, novelty=True))
    for trusted in (ROWS[:0], ROWS[:100]):
        model = Partitioned(detector, 5, trusted if len(trusted) else None).fit(ROWS)
        parts = model.partition_of(ROWS)
        fits = [clone(detector).fit(np.vstack([trusted, ROWS[parts == p]])) for p in range(5)]
        assert (model.predict(ASKED) == np.sign(sum(fit.predict(ASKED) for fit in fits))).all()


def test_copies_of_a_trusted_row_reach_no_voter():
    model = Partitioned(make_pipeline(StandardScaler(), KNN()), 5, ROWS)
    flooded = clone(model).fit(np.vstack([ROWS, np.tile(ROWS[np.argmax(ROWS[:, 0])], (500, 1))]))
    assert (flooded.score_samples(ASKED) == model.fit(ROWS).score_samples(ASKED)).all()


def test_a_vote_on_trusted_rows_still_learns_a_new_kind_of_record():
    new = RNG.normal(8, 0.3, (150, 2))
    model = Partitioned(DBSCAN(0.5), 11, ROWS)
    assert model.fit(np.vstack([ROWS, new[:15]])).predict([[8, 8]]) == -1
    assert model.fit(np.vstack([ROWS, new])).predict([[8, 8]]) == 1


@pytest.mark.filterwarnings("ignore:Duplicate values")
@pytest.mark.parametrize("digits", [0, 1, 2, 9])
@pytest.mark.parametrize("scaling", ["passthrough", StandardScaler()])
def test_voters_that_share_a_search_score_as_if_fitted_alone(digits, scaling):
    trusted, new = ROWS.round(digits), np.repeat(ASKED[:9].round(digits), [1] * 8 + [12], axis=0)
    lof = make_pipeline(scaling, LocalOutlierFactor(6, novelty=True, contamination=0.1))
    model = Partitioned(lof, 7, trusted).fit(np.vstack([trusted, new]))
    for part, voter in enumerate(model.voters_):
        alone = clone(lof).fit(np.vstack([trusted, new[model.partition_of(new) == part]]))
        assert np.array_equal(voter.scores(ASKED), alone.score_samples(ASKED))
        assert voter.model.offset_ == alone[-1].offset_


@pytest.mark.parametrize(("rows", "trusted"), [(300, None), (5, None), (300, ROWS[:40])])
def test_a_vote_that_stops_early_ends_as_the_full_count(rows, trusted):
    model = Partitioned(DBSCAN(0.8, min_samples=2), 9, trusted).fit(ROWS[:rows])
    assert np.array_equal(model.predict(ASKED) < 0, model.votes(ASKED).sum(axis=1) > 4)


@pytest.mark.parametrize("min_samples", [1, 2, 5, 12])
def test_a_dbscan_votes_as_it_would_decide(min_samples):
    dbscan = DBSCAN(0.4, min_samples=min_samples)
    decided = [dbscan.fit_predict(np.vstack([ROWS, row]))[-1] < 0 for row in ASKED]
    assert NearAccepted(dbscan).fit(ROWS).flags(ASKED).tolist() == decided


def test_small_voters_keep_the_digits_of_timestamps():
    model = Partitioned(DBSCAN(1, min_samples=12), 3).fit(ROWS[:45] * 0.3 + 1.7e9)
    assert (model.predict(ASKED[:12] + 15 + 1.7e9) == -1).all()


def test_any_clusterer_can_vote():
    model = Partitioned(HDBSCAN(allow_single_cluster=True, copy=True), 3).fit(ROWS)
    assert model.predict([[0, 0], [7, 7]]).tolist() == [1, -1]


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


def test_the_leash_follows_its_definition():
    stream = RNG.normal(size=(400, 2)) * 2 + 3
    centre = anchor = ROWS[-50:].mean(axis=0)
    for row in stream:
        anchor = anchor + (row - anchor) * min(1, 2 / np.linalg.norm(row - anchor)) / 500
        centre = centre + (row - centre) * min(1, 2 / np.linalg.norm(row - centre)) / 50
        centre = anchor + (centre - anchor) * min(1, 0.5 / np.linalg.norm(centre - anchor))
    model = ld50.LeashedCentroid(radius=2.0, window=50).fit(ROWS).partial_fit(stream)
    assert model.centre_ == pytest.approx(centre)


def test_a_flood_does_not_move_the_anchor_but_time_does(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(ld50.LeashedCentroid, "now", lambda self: clock[0])
    model, flood = ld50.LeashedCentroid(radius=1.0, rate=10).fit(ROWS * 0), np.full((6000, 2), 1e3)
    assert np.linalg.norm(model.partial_fit(flood).centre_) == pytest.approx(0.25)
    clock[0] = 600.0
    assert np.linalg.norm(model.partial_fit(flood).centre_) == pytest.approx(2.25, abs=0.01)


@pytest.mark.parametrize("kind", [ld50.LeashedCentroid, ld50.RollbackCentroid])
def test_a_hardened_centroid_follows_a_benign_drift(kind):
    rng = np.random.default_rng(1)
    model = kind(window=100).fit(rng.normal(size=(1000, 2)))
    drift = np.linspace(0, 9, 20_000)[:, None] * [1, 0]
    model.partial_fit(rng.normal(size=drift.shape) + drift)
    assert np.mean(model.predict(rng.normal(size=(1000, 2)) + drift[-1]) < 0) < 0.06


def test_a_roll_back_undoes_a_drag_however_the_stream_is_cut():
    rng = np.random.default_rng(2)
    stream = rng.normal(size=(4000, 2))
    plain = ld50.OnlineCentroid(window=200).fit(ROWS)
    for place in range(0, 4000, 2):
        stream[place] = plain.centre_ + np.array([0.95 * plain.radius_, 0])
        plain.partial_fit(stream[place : place + 2])
    whole, cut = (ld50.RollbackCentroid(window=200).fit(ROWS) for _ in range(2))
    for part in np.array_split(stream, 37):
        cut.partial_fit(part)
    assert whole.partial_fit(stream).alarms_ == cut.alarms_ != []
    assert whole.centre_.tolist() == cut.centre_.tolist()
    assert plain.centre_[0] > 10
    assert whole.centre_[0] < 1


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
