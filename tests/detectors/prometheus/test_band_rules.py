"""A band's Prometheus rules fire, on promtool, just where the band alarms."""

import shutil

import numpy as np
import pytest
import yaml
from band_oracles import plain_alarms, timed

import ld50
from ld50.detectors.prometheus.band_rules import disagreements

needs_promtool = pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool")
SERIES = 'latency{job="a \\"b\\""}'


def shifting(count=120):
    rng = np.random.default_rng(1)
    return 100 + rng.standard_t(3, count) + np.repeat([0, 0, 25, 25], count // 4)


@needs_promtool
@pytest.mark.parametrize(
    "band",
    [
        ld50.Band("zscore", 12, 2.2, learns="clipped", relearn_after=6, slow_window=30),
        ld50.Band("mad", 12, 2.5, slow_window=31, slow_width=2, consecutive=2),
        ld50.Band("ewma", 10, 2, learns="clipped", sides="upper"),
        ld50.Band("quantile", 15, 0.5, quantile=0.8, sides="lower"),
        ld50.Band("mad", 20, 2, period=4, learns="clipped", slow_window=32),
        ld50.Band("seasonal", 20, 2, period=4),
    ],
    ids=repr,
)
def test_promtool_fires_where_a_plain_loop_alarms(band, tmp_path):
    (path := tmp_path / "band.yml").write_text(ld50.rules_for(band, SERIES, "30m"))
    firing = ld50.PrometheusRules(path).firing(timed(values := shifting(), step="30min"))
    assert 3 < firing.OutsideBand.sum() < 100
    assert firing.OutsideBand.tolist() == plain_alarms(band, values).tolist()


@needs_promtool
def test_the_check_sees_rules_that_differ(monkeypatch):
    band = ld50.Band("mad", 12, 2.5)
    assert disagreements(band, "requests_total", "1m", True, [shifting()]) == 0
    monkeypatch.setattr("ld50.detectors.prometheus.band_rules.MAD_SCALE", 1)
    assert disagreements(band, "requests_total", "1m", True, [shifting()]) > 0


def test_the_group_runs_once_a_step():
    (group,) = yaml.safe_load(ld50.rules_for(ld50.Band(consecutive=4), "load", "5m"))["groups"]
    assert (group["interval"], group["rules"][-1]["for"]) == ("5m", "15m")


@pytest.mark.parametrize(
    ("band", "series", "step", "message"),
    [
        (ld50.Band(learns="accepted"), "load", "5m", "spans of time"),
        (ld50.Band("holt-winters", period=4), "load", "5m", "forecast"),
        (ld50.Band(), "load) or vector(1", "5m", "not a metric's name"),
        (ld50.Band(), "load", "soon", "no time between"),
    ],
)
def test_what_cannot_be_written_is_refused(band, series, step, message):
    with pytest.raises(ld50.InputError, match=message):
        ld50.rules_for(band, series, step)
