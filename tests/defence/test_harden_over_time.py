"""`harden` on a schedule. Its prices are checked against a plain loop."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from histories import FEATURES, START, daily, daily_loop, history_of
from pyod.models.knn import KNN
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ld50

HISTORY = history_of(days=9, a_day=60, hosts=200)
HISTORY = HISTORY.assign(x=HISTORY.x + HISTORY.index / 200)
ATTACKS = pd.DataFrame(np.random.default_rng(0).normal([2, 7], 0.3, (8, 2)), columns=FEATURES)
DETECTOR = make_pipeline(StandardScaler(), KNN(contamination=0.05))


@cache
def hardened():
    settings = {"schedule": daily(5), "source": "host", "max_targets": 1, "workers": 1}
    return ld50.harden(DETECTOR, HISTORY, ATTACKS, extra_false_alarms=0.03, **settings)


def test_a_vote_by_source_wins_and_counts_sources():
    result = hardened()
    best, finding = result.best, result.best.report.findings[0]
    assert (result.failed, result.unchanged.ld50) == ({}, 1)
    assert (best.detector.by, "by host" in best.name) == ("host", True)
    assert best.ld50_at_least == finding.poison.host.nunique() > 3
    assert f"{best.ld50} sources" in str(result)
    assert set(result.charts()) == {"over_time", "false_alarm_rate", "recall"}


def test_each_price_is_that_of_a_plain_loop_on_the_later_days():
    result = hardened()
    for option in (result.unchanged, *result.options, *result.unattacked):
        if not option.is_frozen and "check" not in option.name:
            stamps = ["host"] * ("host" in option.name or "cap" in option.name)
            columns = FEATURES + stamps + ["time"] * ("delay" in option.name)
            rows, _ = daily_loop(option.detector, HISTORY, 5, columns=columns)
            later = rows[rows.time >= START + pd.Timedelta(days=7)]
            assert option.false_alarm_rate == later.flagged.mean(), option.name


def test_never_retraining_is_priced_as_it_ages():
    [never] = (option for option in hardened().options if option.name == "never retrain")
    first = clone(DETECTOR).fit(HISTORY[FEATURES][:300])
    assert never.false_alarm_rate == first.predict(HISTORY[FEATURES][420:]).mean()
    assert never.false_alarm_rate > hardened().unchanged.false_alarm_rate


def test_a_delay_slows_learning():
    result = hardened()
    [delay] = (o for o in (*result.options, *result.unattacked) if o.name == "delay of 1D")
    assert delay.learning.periods > result.unchanged.learning.periods


def test_a_history_needs_earlier_and_later_periods():
    with pytest.raises(ld50.InputError, match="longer history"):
        ld50.harden(DETECTOR, HISTORY, ATTACKS, schedule=daily(8), source="host")
