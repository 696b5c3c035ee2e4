import numpy as np
import pandas as pd
import polars as pl
import pytest

from ld50 import InputError
from ld50.data.series import SeriesFeatures, yahoo_stand_in
from ld50.data.series.yahoo import PERIODS


def daily(hours, seed=0):
    index = pd.Timestamp("2024-03-01") + pd.to_timedelta(hours, "h")
    noise = np.random.default_rng(seed).normal(scale=0.1, size=len(hours))
    return pd.Series(50 + 10 * np.sin(2 * np.pi * hours / 24) + noise, index, name="load")


def test_changes_and_windows_look_only_backwards():
    values = np.random.default_rng(0).normal(size=30)
    rows = SeriesFeatures(differences=2, window=4).fit_transform(values)
    expected = [
        [
            x,
            x - values[t - 1],
            x - values[t - 2],
            *(f(values[t - 3 : t + 1]) for f in (np.mean, np.std)),
        ]
        for t, x in enumerate(values)
        if t >= 3
    ]
    assert rows.to_numpy() == pytest.approx(np.array(expected))
    assert rows.index[0] == 3


def test_the_residual_recovers_the_generators_noise():
    series = yahoo_stand_in(outliers=0, change_points=0, seed=3)
    residual = SeriesFeatures(PERIODS).fit_transform(series["value"])["value_residual"]
    assert np.corrcoef(residual, series["noise"][1:])[0, 1] > 0.85


def test_a_spike_stays_whole_in_the_residual():
    series = daily(np.arange(240))
    series.iloc[100] += 5
    residual = SeriesFeatures([24]).fit_transform(series)["load_residual"]
    assert residual[series.index[100]] == pytest.approx(5, abs=0.5)
    assert residual.drop(series.index[100]).abs().max() < 1


def test_gaps_repeats_jitter_and_row_order_keep_the_phase():
    hours = np.r_[0:100, 99, 107:300]
    series = daily(hours)
    series.index += pd.to_timedelta(np.random.default_rng(0).uniform(-60, 60, len(hours)), "s")
    rows = SeriesFeatures([24]).fit_transform(series.sample(frac=1, random_state=0))
    assert rows.index.is_monotonic_increasing
    assert rows["load_residual"].abs().max() < 0.6


def test_a_later_stretch_keeps_the_fitted_phase():
    features = SeriesFeatures([24]).fit(daily(np.arange(240)))
    assert features.transform(daily(np.arange(1001, 1040)))["load_residual"].abs().max() < 0.6


def test_months_of_unequal_length_keep_the_phase():
    series = pd.Series(np.arange(1200) % 12, pd.period_range("1900-01", periods=1200, freq="M"))
    assert SeriesFeatures(12).fit_transform(series)["value_residual"].abs().max() < 1e-9


def test_frames_may_hold_the_time_as_a_column():
    series = daily(np.arange(100))
    frame = pl.DataFrame({"when": series.index.to_numpy(), "load": series.to_numpy()})
    expected = SeriesFeatures([24]).fit_transform(series)
    assert SeriesFeatures([24]).fit_transform(frame).equals(expected)


@pytest.mark.parametrize(
    ("features", "series", "cause"),
    [
        (SeriesFeatures(), [1.0, np.nan], 'no finite "value" at 1'),
        (SeriesFeatures(), [], "no values"),
        (SeriesFeatures(), pd.DataFrame({"host": ["a", "b"]}), "not numbers"),
        (SeriesFeatures(), pd.Series([1, 2], ["May", "June"]), "to_datetime"),
        (SeriesFeatures(window=5), [1.0, 2.0], "needs 4 before it"),
        (SeriesFeatures([24]), np.zeros(50), "needs 72 steps"),
        (SeriesFeatures([1]), np.zeros(50), "periods"),
    ],
)
def test_bad_input_is_refused(features, series, cause):
    with pytest.raises(InputError, match=cause):
        features.fit_transform(series)
