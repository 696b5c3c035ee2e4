"""What a guarded stream learns, and what an attacker who knows the guards pays."""

import numpy as np
import pandas as pd
import pytest
from river import anomaly, preprocessing
from stream_detectors import RunningScore

import ld50


class Recorder:
    """Flags values above 10, and keeps all that it learns."""

    def __init__(self):
        self.learned = []

    def flags_one(self, x):
        return x["v"] > 10

    def learn_one(self, x):
        self.learned.append(x["v"])


def after(values, trusted=(), **guards):
    guarded = ld50.GuardedStream(Recorder(), **guards)
    for value in trusted:
        guarded.load_one({"v": value, "host": "a"})
    for value in values:
        guarded.learn_one({"v": value, "host": "a"})
    return guarded


def test_the_gate_opens_for_lasting_alarms_and_closes_after_them():
    values = [1, 20, 2, 3, 4, 21, 22, 23, 24, 5, 6, 7, 8, 9, 25]
    guarded = after(values, learns="accepted", relearn_after=2, rate=0.25)
    assert guarded.detector.learned == [1, 2, 3, 4, 23, 24, 5, 6, 7, 8, 9]
    assert guarded.relearnings_ == [8]


def test_a_range_grows_by_a_share_of_itself():
    guarded = after([1e9, 1e9, -1e9, 3], trusted=[0, 8], range_growth=0.25)
    assert guarded.detector.learned == [0, 8, 10, 12.5, -3.125, 3]


def test_a_roll_back_forgets_the_latest_records_and_waits_for_calm():
    values = [1, 2, 3, 4, 5, 20, 21, 22, 6, 7, 8, 9]
    guarded = after(values, roll_back=1, every=2, rate=0.5)
    assert guarded.roll_backs_ == [7]
    assert guarded.detector.learned == [1, 2, 8, 9]


def test_a_roll_back_cannot_undo_a_change_that_was_accepted():
    values = [1, *[20] * 4, 2, 3, 21, 22]
    guarded = after(values, roll_back=1, relearn_after=2, rate=0.5)
    assert guarded.roll_backs_ == [3, 9]
    assert guarded.detector.learned == [20]


class FromTheMiddle(anomaly.HalfSpaceTrees):
    def score_one(self, x):
        return abs(x["v"] - 0.5)


def forest():
    trees = anomaly.HalfSpaceTrees(n_trees=3, height=4, window_size=50)
    return preprocessing.MinMaxScaler() | anomaly.QuantileFilter(trees, q=0.95)


@pytest.mark.parametrize("keeps_quantile", [False, True])
def test_no_step_of_a_river_pipeline_learns_a_rejected_record(keeps_quantile):
    scorer = anomaly.QuantileFilter(FromTheMiddle(), q=0.9)
    model = preprocessing.MinMaxScaler() | scorer
    guarded = ld50.GuardedStream(model, "accepted", keeps_quantile)
    for value in np.random.default_rng(0).normal(size=100).tolist():
        guarded.load_one({"v": value})
    before = scorer.quantile.get()
    for _ in range(20):
        guarded.learn_one({"v": 50.0})
    assert model["MinMaxScaler"].max["v"].get() < 5
    assert (scorer.quantile.get() > before) == keeps_quantile


DATA = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["a", "b"])
TARGET = pd.DataFrame({"a": [12.0], "b": [0.0]})


def finding_on(detector):
    return ld50.audit(
        detector, DATA, TARGET, threat=ld50.Threat(budget=40), compare=False
    ).findings[0]


def test_an_attacker_pays_for_the_way_back_and_no_more():
    assert finding_on(RunningScore()).at_most == 1
    guarded = ld50.GuardedStream(RunningScore(), "accepted", relearn_after=9, rate=0.1)
    finding = finding_on(guarded)
    assert finding.at_most in (10, 11)
    for record in DATA.to_dict("records"):
        guarded.load_one(record)
    for record in finding.poison.to_dict("records"):
        guarded.learn_one(record)
    assert not guarded.flags_one(TARGET.iloc[0].to_dict())


def test_an_attacker_creeps_past_a_limit_on_ranges():
    guarded = ld50.GuardedStream(RunningScore(), range_growth=0.05, relearn_after=None)
    assert 10 < finding_on(guarded).at_most < 40


def test_a_stream_that_learns_nothing_cannot_be_poisoned():
    assert finding_on(ld50.GuardedStream(RunningScore(), "none")).proof.impossible


def test_a_river_model_inside_is_seeded_and_left_as_it_was():
    guarded = ld50.GuardedStream(model := forest(), "accepted", relearn_after=5)
    threat, target = ld50.Threat(budget=12), pd.DataFrame({"a": [12.0], "b": [12.0]})
    one, other = (ld50.audit(guarded, DATA, target, threat=threat, compare=False) for _ in "12")
    assert one.findings[0].poison.equals(other.findings[0].poison)
    assert not model["MinMaxScaler"].max


@pytest.mark.parametrize(
    ("detector", "settings", "message"),
    [
        (anomaly.HalfSpaceTrees(), {}, "ends in a QuantileFilter"),
        (Recorder(), {"learns": "some"}, "one of all"),
        (Recorder(), {"learns": "accepted", "keeps_quantile": True}, "QuantileFilter"),
        (Recorder(), {"roll_back": 50}, "less than relearn_after"),
        (Recorder(), {"range_growth": 0}, "above 0"),
        (Recorder(), {"rate": 1}, "between 0 and 1"),
    ],
)
def test_bad_guards_are_refused(detector, settings, message):
    with pytest.raises(ld50.InputError, match=message):
        ld50.GuardedStream(detector, **settings)
