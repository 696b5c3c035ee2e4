import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from centroids import plain_centre
from scipy import sparse, stats
from sklearn.utils.estimator_checks import check_estimator

from ld50 import InputError, OnlineCentroid
from ld50.kernels.centroid import RULES, Window, offer

RNG = np.random.default_rng(0)
ROWS, STREAM = RNG.normal(size=(30, 3)), RNG.normal(size=(300, 3)) + 0.5


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("rule", ["oldest", "random"])
def test_passes_scikit_learns_checks(rule):
    check_estimator(OnlineCentroid(rule))


@pytest.mark.parametrize("rule", ["infinite", "average", "oldest", "nearest"])
def test_follows_the_plain_rule(rule):
    detector = OnlineCentroid(rule, radius=2.0).fit(ROWS).partial_fit(STREAM)
    assert detector.centre_ == pytest.approx(plain_centre(rule, ROWS, STREAM, 2.0), abs=1e-12)


def test_random_out_evicts_evenly():
    slots = offer(Window.of("random", ROWS, key=5), np.zeros((30_000, 3)), np.inf)
    assert stats.chisquare(np.bincount(slots, minlength=30)).pvalue > 1e-3


@pytest.mark.parametrize("rule", RULES)
def test_batches_records_and_sparse_rows_agree(rule):
    def fresh():
        return OnlineCentroid(rule, window=30, random_state=1)

    whole = fresh().fit(ROWS).partial_fit(STREAM)
    thin = fresh().partial_fit(sparse.csr_matrix(ROWS)).partial_fit(sparse.csr_array(STREAM[:99]))
    thin = pickle.loads(pickle.dumps(thin)).partial_fit(STREAM[99:])
    single = fresh()
    for a, b, c in [*ROWS, *STREAM]:
        single.learn_one({"a": a, "b": b, "c": c})
    assert whole.centre_.tolist() == thin.centre_.tolist() == single.centre_.tolist()
    score = single.score_one({"c": 3.0, "b": 2.0, "a": 1.0})
    assert score == -whole.score_samples([[1, 2, 3]])[0] / whole.radius_


def test_works_at_the_end_of_a_river_pipeline():
    from river import preprocessing

    model = preprocessing.StandardScaler() | OnlineCentroid(window=100)
    assert model.score_one({"a": 50.0}) == 0
    for value in STREAM[:, 0]:
        model.learn_one({"a": value})
    assert model.score_one({"a": 0.5}) < 1 < model.score_one({"a": 50.0})
    assert model.clone().score_one({"a": 50.0}) == 0


def test_a_frame_names_the_features_of_records():
    detector = OnlineCentroid(radius=5.0).fit(pd.DataFrame({"a": [0.0], "b": [0.0]}))
    detector.learn_one({"b": 4, "a": 3})
    assert detector.centre_.tolist() == [3, 4]


@pytest.mark.parametrize("rate", [0, 0.02, 0.3])
def test_the_radius_meets_the_false_alarm_rate(rate):
    flagged = OnlineCentroid(false_alarms=rate).fit_predict(STREAM) < 0
    assert rate - 1 / len(STREAM) - 1e-12 <= flagged.mean() <= rate


def test_a_short_window_takes_the_last_rows_and_a_long_one_fills_up():
    rows = [[0.0], [1.0], [2.0]]
    assert OnlineCentroid(radius=9, window=2).fit(rows).centre_ == 1.5
    filling = OnlineCentroid(radius=9, window=4).fit(rows)
    assert filling.partial_fit([[5.0]]).centre_ == 2
    assert filling.partial_fit([[4.0]]).centre_ == 3


@pytest.mark.parametrize("rule", ["oldest", "infinite"])
def test_the_mean_does_not_drift_in_ten_million_updates(rule):
    stream = 1e9 + np.random.default_rng(1).normal(size=(10_000, 1))
    detector = OnlineCentroid(rule, radius=50.0, window=10_000).fit(stream)
    for _ in range(10):
        detector.partial_fit(np.tile(stream, (100, 1)))
    exact = float(sum(map(Fraction, stream[:, 0])) / len(stream))
    assert detector.window_.learned == 10_010_000
    assert abs(detector.centre_[0] - exact) <= np.spacing(exact)


def test_a_huge_evicted_row_leaves_no_trace():
    detector = OnlineCentroid(radius=1e20).fit([[1e17], [0.1]]).partial_fit([[0.3]])
    assert detector.centre_ == pytest.approx(0.2, abs=1e-15)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"radius": 0}, "radius must be a number above 0"),
        ({"radius": float("nan")}, "radius"),
        ({"radius": "1"}, "radius"),
        ({"window": 0}, "window"),
        ({"window": 2.5}, "window"),
        ({"rule": "newest"}, "one of infinite"),
        ({"false_alarms": 1}, "false_alarms"),
    ],
)
def test_bad_parameters(parameters, message):
    with pytest.raises(InputError, match=message):
        OnlineCentroid(**parameters).fit(ROWS)


def test_identical_rows_give_no_radius():
    with pytest.raises(InputError, match="identical"):
        OnlineCentroid().fit(np.full((7, 2), 0.1))


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({}, "lacks the feature 'a'"),
        ({"a": 1, "b": 1}, "unknown feature 'b'"),
        ({"a": float("inf")}, "finite"),
        ({"a": "x"}, "not a number"),
    ],
)
def test_a_bad_record_changes_nothing(record, message):
    detector = OnlineCentroid(radius=5.0).fit(pd.DataFrame({"a": [2.0]}))
    with pytest.raises(InputError, match=message):
        detector.learn_one(record)
    assert detector.centre_ == 2
