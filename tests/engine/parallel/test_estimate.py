"""Estimates of the time left, on a clock that only the tests move."""

from types import SimpleNamespace

import numpy as np
import pytest
from audited import runner, write_files
from refitting import Sigmas, blob

import ld50
from ld50.cli import console
from ld50.engine import target_time
from ld50.engine.parallel import estimate
from ld50.engine.parallel.estimate import Estimate, Forecast

TARGETS = np.array([[6.0, 0, 0], [0, 7, 0], [0, 0, 8]])
CLOCK = SimpleNamespace(now=0.0)


class Slow(Sigmas):
    def fit(self, data):
        CLOCK.now += 60
        super().fit(data)


@pytest.fixture(autouse=True)
def _clock(monkeypatch):
    clock = SimpleNamespace(perf_counter=lambda: CLOCK.now, monotonic=lambda: CLOCK.now)
    for module in estimate, target_time, console:
        monkeypatch.setattr(module, "time", clock)


def audited(**keywords):
    return ld50.audit(Slow(), blob(), TARGETS, compare=False, workers=1, **keywords)


def test_it_comes_before_the_first_target_and_is_refined_after_each():
    events, times = [], []
    report = audited(
        on_estimate=lambda told: (events.append(told), times.append(CLOCK.now)),
        on_finding=lambda place, _: events.append(place),
    )
    first, _, second, _, third, _ = events
    assert events[1::2] == [0, 1, 2]
    assert first == Estimate("Auditing targets", 3 * 25 * 60, 0, 3)
    assert second.seconds == 2 * (times[1] - times[0] - 1)
    assert third.seconds == (times[2] - times[0] - 1) / 2
    assert report.to_json() == audited().to_json()


def test_it_comes_before_the_fits_on_other_seeds():
    class Random(Slow):
        def fit(self, data):
            super().fit(data + np.random.normal(size=3))

    times, started = [], CLOCK.now
    ld50.audit(
        Random(),
        blob(),
        TARGETS[:1],
        compare=False,
        on_estimate=lambda _: times.append(CLOCK.now - started),
        on_start=lambda _: times.append(CLOCK.now - started),
    )
    assert times[0] <= 3 * 60 < times[1]


@pytest.mark.parametrize(("limit", "seconds"), [({"max_refits": 4}, 240), ({"max_seconds": 9}, 9)])
def test_a_limit_on_the_search_lowers_it(limit, seconds):
    told = []
    audited(on_estimate=told.append, **limit)
    assert told[0].seconds == 3 * seconds


def test_verify_gives_it_for_its_search():
    told = []
    assert ld50.verify(audited(), blob(), detector=Slow(), on_estimate=told.append).passed
    assert [(each.done, each.seconds > 0) for each in told] == [(1, True), (2, True)]


def test_resumed_jobs_and_cores_are_allowed_for():
    told = []
    forecast = Forecast("Stage", 100, 4, told.append)
    forecast.expect(10)
    forecast.update(60)
    for done, seconds in (61, 21), (68, 20), (100, 1):
        CLOCK.now += seconds
        forecast.update(done)
    assert [each.seconds for each in told] == [250, 100, 200, 160]


def test_the_command_speaks_only_of_long_work_and_of_large_changes(monkeypatch, capsys):
    monkeypatch.setattr(console, "LONG_SECONDS", 30)
    announce = console.announcing()
    for done, seconds in enumerate([20, 600, 650, 500, 3000, 100]):
        announce(Estimate("Stage", seconds, done, 9, measured=True))
        CLOCK.now += 10
    assert capsys.readouterr().err.splitlines() == [
        "Stage: about 10 minutes for the other 8.",
        "Stage: about 50 minutes for the other 5.",
        "Stage: about 2 minutes for the other 4.",
    ]


def test_the_command_gives_it_on_standard_error_unless_quiet(tmp_path, monkeypatch, capsys):
    write_files(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(console, "LONG_SECONDS", 30)
    monkeypatch.setattr("ld50.cli.options.detector.DetectorOptions.load", lambda _: Slow())
    audit = ("audit", "train.csv", "--targets", "attacks.csv", "--no-compare", "--workers", 1)
    result = runner(capsys)(*audit)
    assert "Auditing targets: about 75 minutes for 3, going by the time of one fit." in result.err
    assert "minutes" not in result.out
    assert runner(capsys)(*audit, "--quiet").err == ""
