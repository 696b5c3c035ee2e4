import numpy as np
import pandas as pd
import pytest
from pyod.models.knn import KNN
from scipy import sparse
from sklearn.base import clone
from sklearn.cluster import DBSCAN, HDBSCAN
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ld50 import Partitioned
from ld50.estimators.near_accepted import NearAccepted
from ld50.estimators.shared_neighbours import SharedSearch, sharing

RNG = np.random.default_rng(0)
ROWS, ASKED = RNG.normal(size=(300, 2)), RNG.normal(size=(60, 2)) * 2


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


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("algorithm", "shares"), [("auto", True), ("brute", False)])
def test_voters_share_a_search_only_where_scikit_learn_uses_a_tree(algorithm, shares):
    frame, search = pd.DataFrame(ROWS, columns=["a", "b"]), SharedSearch(250)
    lof = LocalOutlierFactor(6, algorithm=algorithm, novelty=True)
    scores = sharing(lof, search).fit(frame).negative_outlier_factor_
    assert np.array_equal(scores, lof.fit(frame).negative_outlier_factor_)
    assert (search.found is not None) == shares
