import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
from band_oracles import plain_alarms, timed
from river import anomaly, compose
from statsmodels.tsa.holtwinters import ExponentialSmoothing

from ld50 import Band, InputError

SERIES = timed(np.random.default_rng(0).standard_t(3, 400) + 3 * np.sin(np.arange(400) * np.pi / 6))


def mad(values):
    return 1.4826 * np.median(np.abs(values - np.median(values)))


@pytest.mark.parametrize("window", [20, 21])
@pytest.mark.parametrize("include_current", [False, True])
def test_bands_equal_pandas(window, include_current):
    past = SERIES if include_current else SERIES.shift()
    rolling, smoothed = (
        past.rolling(window),
        past.ewm(span=window, adjust=False, min_periods=window),
    )
    expected = {
        "zscore": (rolling.mean(), rolling.std(ddof=0)),
        "ewma": (smoothed.mean(), smoothed.std(bias=True)),
        "mad": (rolling.median(), rolling.apply(mad, raw=True)),
    }
    for kind, (centre, spread) in expected.items():
        bounds = Band(kind, window, 2.5, include_current=include_current).bounds(SERIES)
        np.testing.assert_allclose(bounds.lower, centre - 2.5 * spread, atol=1e-9)
        np.testing.assert_allclose(bounds.upper, centre + 2.5 * spread, atol=1e-9)
    low, high = rolling.quantile(0.25), rolling.quantile(0.75)
    fences = Band("quantile", window, 1.5, quantile=0.75, include_current=include_current)
    np.testing.assert_allclose(fences.bounds(SERIES).upper, high + 1.5 * (high - low), atol=1e-9)
    np.testing.assert_allclose(fences.bounds(SERIES).lower, low - 1.5 * (high - low), atol=1e-9)


def test_a_season_keeps_its_phase_over_gaps():
    kept = np.delete(np.arange(400), [30, 31, 32, 200])
    series = SERIES.iloc[kept]
    by_slot = series.groupby(kept % 12)
    upper = by_slot.transform(
        lambda s: s.rolling(5).mean().shift() + 3 * s.rolling(5).std(ddof=0).shift()
    )
    band = Band("seasonal", window=60, period=12)
    np.testing.assert_allclose(band.bounds(series).upper, upper, atol=1e-9)
    assert band.flags(series.reindex(SERIES.index))[series.index].equals(band.flags(series))


def test_holt_winters_equals_statsmodels():
    values = SERIES.to_numpy()
    first = values[:12]
    model = ExponentialSmoothing(
        values[12:],
        trend="add",
        seasonal="add",
        seasonal_periods=12,
        initialization_method="known",
        initial_level=first.mean(),
        initial_trend=0,
        initial_seasonal=first - first.mean(),
    )
    fit = model.fit(
        smoothing_level=0.3, smoothing_trend=0.05, smoothing_seasonal=0.2, optimized=False
    )
    errors = pd.Series(np.abs(values[12:] - fit.fittedvalues))
    spread = errors.groupby(errors.index % 12).transform(
        lambda s: s.ewm(alpha=0.2, adjust=False).mean().shift()
    )
    bounds = Band("holt-winters", period=12, alpha=0.3, beta=0.05, gamma=0.2).bounds(values)
    np.testing.assert_allclose(bounds.upper[12:], fit.fittedvalues + 3 * spread, atol=1e-9)


@pytest.mark.parametrize("kind", ["zscore", "ewma", "mad", "quantile"])
def test_every_option_equals_a_plain_loop_in_a_batch_and_in_a_stream(kind):
    values = SERIES.to_numpy()[:70]
    options = product(["both", "upper", "lower"], [False, True], ["all", "accepted", "clipped"])
    for number, (sides, include_current, learns) in enumerate(options):
        band = Band(
            kind,
            18,
            1.2,
            period=[None, 2][number % 2],
            quantile=0.75 if kind == "quantile" else None,
            sides=sides,
            consecutive=1 + (number % 4 == 0),
            include_current=include_current,
            learns=learns,
        )
        expected, streamed = plain_alarms(band, values), []
        for x in values:
            streamed.append(band.flags_one({"load": x}))
            band.learn_one({"load": x})
        assert band.flags(values).tolist() == streamed == expected.tolist(), band


def test_a_huge_value_leaves_no_trace_once_it_has_left_the_window():
    values = 1e9 + SERIES.to_numpy()
    spiked = np.where(np.arange(400) == 50, 1e100, values)
    clean, after = (Band(window=20).bounds(v).upper[71:] - 1e9 for v in (values, spiked))
    np.testing.assert_allclose(after, clean, atol=1e-6)
    np.testing.assert_allclose(clean, Band(window=20).bounds(SERIES).upper[71:], atol=1e-5)


@pytest.mark.parametrize("kind", ["zscore", "ewma", "mad", "quantile"])
def test_a_constant_stretch_alarms_at_any_change_and_at_nothing_else(kind):
    values = [0.1] * 30 + [0.1000001]
    assert np.flatnonzero(Band(kind, 7).flags(values)).tolist() == [30]
    assert Band(kind, 7).scores(values).tolist() == [0] * 30 + [np.inf]


def test_it_runs_in_a_river_pipeline_and_survives_pickling():
    model = compose.Select("load") | anomaly.ThresholdFilter(Band(window=20), 1, False)
    scores = []
    for place, x in enumerate(SERIES):
        model = pickle.loads(pickle.dumps(model)) if place == 100 else model
        scores.append(model.score_one({"load": x, "host": "a"}))
        model.learn_one({"load": x, "host": "a"})
    assert scores == Band(window=20).scores(SERIES).tolist()
    assert model.clone().score_one({"load": 1e9}) == 0


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Band("median"), "kind must be one of"),
        (lambda: Band(window=1), "window must be from 2"),
        (lambda: Band(window="1h"), "window must be from 2"),
        (lambda: Band(width=0), "width must be a number above 0"),
        (lambda: Band("seasonal"), "period must be the steps in a season"),
        (lambda: Band("seasonal", 30, period=12), "two or more whole periods"),
        (lambda: Band(quantile=0.9), "quantile must be left out"),
        (lambda: Band("ewma", alpha=0.1), "alpha must be left out"),
        (lambda: Band("holt-winters", period=4, include_current=True), "False for a forecast"),
        (lambda: Band().flags([1.0, np.inf]), "of inf at 1"),
        (lambda: Band().flags(np.ones((5, 2))), "one metric, not 2"),
        (lambda: Band().flags(pd.Series([1.0], ["monday"])), "needs a timestamp"),
        (lambda: Band().learn_one({"a": 1, "b": 2}), "the record has 2 values"),
        (lambda: Band().score_one("high"), "is not a number"),
    ],
)
def test_bad_input_gets_one_line(make, message):
    with pytest.raises(InputError, match=message):
        make()
