import os
import signal
import sys
import threading
import types
import warnings
from contextlib import suppress

import numpy as np
import pytest
import sklearn
from elsewhere import received
from refitting import FAR, Lonely, Sigmas, blob, stacked
from sklearn.cluster import DBSCAN
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from threadpoolctl import threadpool_info

import ld50
from ld50.core.compiling import compilations
from ld50.engine.jobs import workers as module
from ld50.engine.jobs.processes import Processes
from ld50.engine.jobs.workers import Workers

TARGETS = stacked(FAR, -FAR, FAR * 2, FAR * -1.5, FAR * 1.2)


@pytest.fixture
def elsewhere(monkeypatch):
    """This process does the first job only, however long a worker takes to start."""
    monkeypatch.setattr(Processes, "unclaimed", lambda self: iter(()))
    return received(monkeypatch)


def run(job, count, kind, **running):
    with Workers(**running) as workers, workers.on(None, ()):
        return workers.run("Testing", job, count, kind)


def test_a_worker_gives_the_same_report_for_a_detector_with_a_lambda(elsewhere):
    detector = make_pipeline(FunctionTransformer(lambda rows: rows / 2), DBSCAN(eps=0.5))
    alone = ld50.audit(detector, blob(), TARGETS, knowledge=2, workers=1)
    assert not elsewhere
    shared = ld50.audit(detector, blob(), TARGETS, knowledge=2, workers=2)
    assert shared.model_dump_json() == alone.model_dump_json()
    assert set(elsewhere) == {"Auditing targets", "Attacking with limited knowledge"}


def test_a_worker_has_one_thread_shared_arrays_and_what_the_user_set(elsewhere, monkeypatch):
    own = types.ModuleType("own_settings")
    own.__file__, own.limit = "/nowhere/own_settings.py", 7
    monkeypatch.setitem(sys.modules, own.__name__, own)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    large = np.arange(100_000.0)

    def job(number):
        if number:
            warnings.warn("From afar.", FutureWarning, stacklevel=1)
        return {
            "process": os.getpid(),
            "threads": max(pool["num_threads"] for pool in threadpool_info()),
            "set": own.limit + sklearn.get_config()["working_memory"],
            "plain": large.flags.writeable and large.flags.aligned,
            "copied": large.flags.owndata,
            "sum": int(large.sum()),
        }

    with sklearn.config_context(working_memory=70), pytest.warns(FutureWarning, match="afar"):
        here, there = run(job, 3, dict[str, int], workers=2)[:2]
    assert here == there | {"process": os.getpid(), "copied": True}
    assert (there["threads"], there["set"], there["copied"]) == (1, 77, False)
    assert there["process"] != os.getpid()


def test_the_jobs_of_a_killed_worker_are_done_here(elsewhere):
    parent = os.getpid()

    def job(number):
        if number == 2 and os.getpid() != parent:
            os.kill(os.getpid(), signal.SIGKILL)
        return number, os.getpid() == parent

    with pytest.warns(UserWarning, match="A worker failed"):
        done = run(job, 4, tuple[int, bool], workers=2)
    assert done == [(0, True), (1, False), (2, True), (3, True)]


def test_an_error_in_a_worker_is_raised_here(elsewhere):
    with pytest.warns(UserWarning, match="A worker failed"), pytest.raises(ZeroDivisionError):
        run(lambda number: 1 // (2 - number), 3, int, workers=2)


def test_a_detector_that_cannot_be_pickled_is_audited_here():
    class Locking(Sigmas):
        lock = threading.Lock()

    with pytest.warns(UserWarning, match="stays on one core"):
        assert ld50.audit(Locking(), blob(), TARGETS, workers=2).complete


@pytest.mark.parametrize(
    ("seconds", "count", "compiling", "shared"),
    [
        (0.02, 50, 0, []),
        (0.1, 50, 0, []),
        (20, 2, 0, []),
        (20, 3, 0, [(1, 1)]),
        (20, 50, 0, [(1, 7)]),
        (20, 50, 3, [(4, 7)]),
        (0.125, 1000, 0, [(9, 3)]),
    ],
)
def test_workers_start_when_they_pay(monkeypatch, seconds, count, compiling, shared):
    clock, calls = types.SimpleNamespace(now=0.0), []
    monkeypatch.setattr(module, "SECONDS_A_PROCESS", 3.0)
    monkeypatch.setattr(module, "cpu_count", lambda: 8)
    monkeypatch.setattr(module, "thread_count", lambda: 16)
    monkeypatch.setattr(module.time, "perf_counter", lambda: clock.now)
    monkeypatch.setattr(Workers, "_share", lambda _, s, n, fork: calls.append((len(s.results), n)))
    monkeypatch.setattr(compilations, "count", compilations.count)

    def job(number):
        clock.now += seconds
        compilations.count += number < compiling
        return number

    assert run(job, count, int) == list(range(count))
    assert calls == shared


@pytest.mark.parametrize(
    ("before", "seconds", "compiled", "shared"),
    [
        (0.5, 0.002, 0, []),
        (0.5, 0.02, 0, [(2, 3)]),
        (3, 20, 0, [(0, 7)]),
        (3, 20, 1, [(1, 7)]),
    ],
)
def test_forks_start_sooner(monkeypatch, before, seconds, compiled, shared):
    clock, calls = types.SimpleNamespace(now=0.0), []
    monkeypatch.setattr(module, "SECONDS_A_FORK", 0.1)
    monkeypatch.setattr(module, "can_fork", lambda: True)
    monkeypatch.setattr(module, "cpu_count", lambda: 8)
    monkeypatch.setattr(module, "thread_count", lambda: 8)
    monkeypatch.setattr(module.time, "perf_counter", lambda: clock.now)
    monkeypatch.setattr(Workers, "_share", lambda _, s, n, fork: calls.append((len(s.results), n)))
    monkeypatch.setattr(compilations, "count", compiled)

    def job(number):
        clock.now += seconds
        return number

    with Workers() as workers, workers.on(None, (), built_in=True):
        clock.now += before
        assert workers.run("Testing", job, 50, int) == list(range(50))
    assert calls == shared


def test_the_time_limit_ends_a_search_midway(monkeypatch):
    fits = []

    class Slow(Lonely):
        def fit_flags(self, rows):
            fits.append(len(rows))
            return super().fit_flags(rows)

    monkeypatch.setattr(module.time, "perf_counter", lambda: len(fits))
    whole = ld50.audit(Slow(), blob(), TARGETS[:2])
    limit = len(fits) - 3
    fits.clear()
    cut = ld50.audit(Slow(), blob(), TARGETS[:2], time_limit=limit)
    assert (cut.complete, cut.findings, len(fits)) == (False, whole.findings[:1], limit)


@pytest.mark.parametrize("becomes", [None, SystemError])
def test_a_ctrl_c_that_the_detector_hides_still_stops_and_spoils_no_finding(becomes):
    class Deaf(Sigmas):
        def flags(self, rows):
            if np.array_equal(rows, TARGETS[1:2]) and self.mean[0] != blob().mean(axis=0)[0]:
                with suppress(KeyboardInterrupt):
                    signal.raise_signal(signal.SIGINT)
                if becomes:
                    raise becomes
            return super().flags(rows)

    with pytest.raises(ld50.AuditInterrupted) as raised:
        ld50.audit(Deaf(), blob(), TARGETS)
    assert len(raised.value.report.findings) == 1
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize(
    ("running", "message"),
    [
        ({"workers": 0}, "workers"),
        ({"time_limit": 0}, "time_limit"),
        ({"scheduler": ""}, "scheduler"),
        ({"scheduler": "tcp://127.0.0.1:0", "workers": 2}, "its own workers"),
        ({"journal": __file__}, "Cannot write"),
    ],
)
def test_a_bad_setting_is_named(running, message):
    with pytest.raises(ld50.InputError, match=message):
        Workers(**running)
