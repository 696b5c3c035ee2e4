"""`backtest`, against a plain loop."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from histories import DAY, FEATURES, START, counting_loop, daily, daily_loop, flags, history_of
from pyod.models.ecod import ECOD
from pyod.models.knn import KNN
from sklearn.cluster import DBSCAN
from sklearn.ensemble import IsolationForest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ld50

HISTORY = history_of(days=6, a_day=20)
SCALED_KNN = make_pipeline(StandardScaler(), KNN(contamination=0.1))
FOREST = IsolationForest(n_estimators=5, contamination=0.1, random_state=1)


def backtest(history=HISTORY, schedule=None, detector=SCALED_KNN, **more):
    return ld50.backtest(detector, history, schedule=schedule or daily(), source="host", **more)


@pytest.mark.parametrize("learns", ["all", "accepted"])
@pytest.mark.parametrize("detector", [SCALED_KNN, FOREST, ECOD(), DBSCAN(0.6)], ids=repr)
def test_every_verdict_is_a_plain_loops(detector, learns):
    rows = daily_loop(detector, HISTORY, 3, learns)[0]
    result = backtest(schedule=daily(3, learns), detector=detector)
    assert result.flagged.tolist() == rows.flagged.tolist()
    assert 0 < result.false_alarm_rate == rows.flagged[rows.judged].mean()
    by_day = rows[rows.judged].groupby(rows.time.dt.strftime("%Y-%m-%d")).flagged.sum()
    assert result.to_frame().false_alarms.to_dict() == by_day.to_dict()


def test_the_first_model_stands_beside_it():
    first = HISTORY.time < START + 3 * DAY
    frozen = flags(SCALED_KNN, HISTORY.loc[first, FEATURES], HISTORY.loc[~first, FEATURES])
    assert backtest().never_retrained.false_alarm_rate == frozen.mean()


@pytest.mark.parametrize("learns", ["all", "accepted"])
@pytest.mark.parametrize("time", ["time", None])
def test_lengths_may_count_rows(time, learns):
    schedule = ld50.Schedule(time=time, window=50, every="30", learns=learns)
    history = HISTORY.sample(frac=1, random_state=0) if time else HISTORY[FEATURES].to_numpy()
    result = ld50.backtest(SCALED_KNN, history, schedule=schedule, source="host" if time else None)
    expected = counting_loop(SCALED_KNN, HISTORY, 50, 30, learns)[0].flagged
    assert result.flagged.tolist() == (expected[history.index] if time else expected).tolist()
    assert [period.start for period in result.periods] == ["row 51", "row 81", "row 111"]


def test_a_window_of_rows_with_periods_of_time():
    result = backtest(schedule=ld50.Schedule(time="time", window=30, every="1D"))
    assert result.periods[0].start == "2024-03-03"
    last = flags(SCALED_KNN, HISTORY[FEATURES][70:100], HISTORY[FEATURES][100:])
    assert result.flagged[100:].tolist() == last.tolist()


def test_a_window_of_time_with_periods_of_rows():
    result = backtest(schedule=ld50.Schedule(time="time", window="2D", every=1000))
    first = HISTORY.time < HISTORY.time[0] + 2 * DAY
    expected = flags(SCALED_KNN, HISTORY.loc[first, FEATURES], HISTORY.loc[~first, FEATURES])
    assert result.flagged[~first].tolist() == expected.tolist()


def test_labels_give_recall_and_incidents():
    history = HISTORY.assign(label=0)
    history.loc[[5, 70, 71, 72, 100, 101], "label"] = 1
    history.loc[[70, 71], "x"] += 9
    history.loc[[72, 100, 101], FEATURES] = 0.0
    result, rows = backtest(history, label="label"), daily_loop(SCALED_KNN, history)[0]
    assert (result.recall, result.incidents_caught, result.incidents) == (2 / 5, 1, 2)
    assert result.false_alarm_rate == rows.flagged[rows.judged & (rows.label == 0)].mean()
    assert "holds 1 labelled row" in str(result)
    assert set(result.charts()) == {"false-alarms", "recall"}
    assert json.loads(result.to_json())["periods"][0]["incidents_caught"] == 1
    assert backtest(history, label="label", groups=["one"] * len(history)).incidents == 1


@pytest.mark.parametrize(
    "changed",
    [
        HISTORY.assign(time=HISTORY.time.astype(str)),
        HISTORY.assign(time=HISTORY.time.dt.date),
        HISTORY.assign(time=HISTORY.time.dt.normalize()),
        HISTORY.assign(time=HISTORY.time.dt.as_unit("s").astype("int64")),
        HISTORY.assign(time=HISTORY.time.dt.as_unit("ns").astype("int64")),
        HISTORY.assign(time=HISTORY.time.dt.tz_localize("Asia/Tokyo")),
        HISTORY.assign(host=HISTORY.host.mask(HISTORY.x > 1)),
        HISTORY.assign(host=HISTORY.host.astype("category")),
        pl.from_pandas(HISTORY),
        pl.from_pandas(HISTORY.assign(time=HISTORY.time.dt.tz_localize("Asia/Tokyo"))),
    ],
    ids=range(10),
)
def test_any_form_of_the_times_and_sources_gives_the_same(changed):
    assert backtest(changed).flagged.tolist() == backtest().flagged.tolist()


@pytest.mark.parametrize("start", ["2024-03-26", "2024-10-22"])
def test_days_follow_the_wall_clock_through_daylight_saving(start):
    times = pd.date_range(start, periods=9 * 24 - 3, freq="h", tz="Europe/Paris")
    history = history_of(days=1, a_day=len(times)).assign(time=times)
    result = backtest(history)
    assert result.flagged.tolist() == daily_loop(SCALED_KNN, history)[0].flagged.tolist()
    assert result.periods[2].normal == (23 if "03" in start else 25)
    hourly = backtest(history[110:150], ld50.Schedule(time="time", window="12h", every="1h"))
    assert {period.normal for period in hourly.periods} == {1}


def test_the_last_model_outlasts_a_gap():
    history = HISTORY.assign(time=HISTORY.time + DAY * (5 * (HISTORY.index >= 100)))
    result = backtest(history)
    last = flags(SCALED_KNN, HISTORY[FEATURES][80:100], HISTORY[FEATURES][100:])
    assert result.flagged[100:].tolist() == last.tolist()
    assert result.periods[2].false_alarm_rate is None
    assert result.notes[0] == "There is no row in 5 periods."
    assert result.notes[1].startswith("3 retrains had no row to learn")


def test_workers_give_the_same():
    assert backtest(workers=2).to_json() == backtest(workers=1).to_json()


def test_the_page_quotes_no_row():
    vote = ld50.Partitioned(KNN(), 3, trusted=HISTORY[FEATURES][:6].assign(x=4.321))
    assert "4.321" not in backtest(HISTORY[:80], detector=vote).to_html()


def test_a_source_that_holds_most_rows_is_named():
    history = HISTORY.assign(host=HISTORY.host.where(HISTORY.index % 10 == 0, "proxy"))
    assert "One source sends 90%" in backtest(history).notes[0]
    with pytest.raises(ld50.InputError, match=r"one voter gets 5\d of 60 rows.*fewer partitions"):
        backtest(history, detector=ld50.Partitioned(KNN(), 3, by="host"))


@pytest.mark.parametrize(
    ("history", "cause"),
    [
        (HISTORY[:60], "no period follows its first window of 3D"),
        (HISTORY.drop(columns="host"), 'no column "host".*Check source'),
        (HISTORY.drop(columns="time"), 'no column "time"'),
        (HISTORY.assign(host=None), '"host" is empty'),
        (HISTORY.assign(time=HISTORY.time.mask(HISTORY.index == 7)), "row 7.*time is missing"),
        (HISTORY.assign(time=HISTORY.time.dt.strftime("%d/%m/%y")), "row 0.*not a date like"),
        (HISTORY.assign(time=np.arange(120)), "no Unix times"),
        (HISTORY.assign(time=["2024-01-01 10:00Z", "2024-01-09 10:00"] * 60), "names a time zone"),
        (HISTORY.assign(x=HISTORY.x.mask(HISTORY.index == 99)), 'row 99, column "x".*missing'),
        (HISTORY.drop(index=range(42, 100)), "period from 2024-03-06, with 2 rows in its window"),
        (HISTORY[FEATURES].to_numpy(), "Give a data frame"),
    ],
    ids=range(11),
)
def test_bad_input_gets_one_line(history, cause):
    with pytest.raises(ld50.InputError, match=cause):
        backtest(history)


@pytest.mark.parametrize(
    "settings", [{"window": "1M"}, {"window": 0}, {"every": "0h"}, {"every": 1.5}, {"time": None}]
)
def test_a_bad_schedule_names_the_option(settings):
    with pytest.raises(ld50.InputError, match=f" {next(iter(settings))}\\.$"):
        ld50.Schedule(**{"time": "time", "window": "3D", "every": "1D"} | settings)


def test_too_many_periods_and_a_second_schedule_are_refused():
    with pytest.raises(ld50.InputError, match="wrong time"):
        backtest(schedule=ld50.Schedule(time="time", window="3D", every="1s"))
    with pytest.raises(ld50.InputError, match="own way of learning"):
        backtest(detector=ld50.Retrained(KNN()))
