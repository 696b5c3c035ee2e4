import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
import types
import warnings
from contextlib import suppress

import numpy as np
import psutil
import pytest
import sklearn
from elsewhere import has_ended, leave_the_rest_to_workers, wait_until
from refitting import FAR, Lonely, Sigmas, blob, stacked
from sklearn.cluster import DBSCAN
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from threadpoolctl import threadpool_info, threadpool_limits

import ld50
from ld50.engine.parallel import workers as module
from ld50.engine.parallel.workers import Workers
from ld50.kernels.compiling import compilations

TARGETS = stacked(FAR, -FAR, FAR * 2, FAR * -1.5, FAR * 1.2)


@pytest.fixture
def elsewhere(monkeypatch):
    return leave_the_rest_to_workers(monkeypatch)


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
    large = np.arange(200_000.0)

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
        (0.125, 1000, 0, [(2, 7)]),
    ],
)
def test_workers_start_when_they_pay(monkeypatch, seconds, count, compiling, shared):
    clock, calls = types.SimpleNamespace(now=0.0), []
    monkeypatch.setattr(module, "SECONDS_A_PROCESS", 3.0)
    monkeypatch.setattr(module, "cpu_count", lambda: 8)
    monkeypatch.setattr(module, "thread_count", lambda: 16)
    monkeypatch.setattr(module.time, "perf_counter", lambda: clock.now)
    monkeypatch.setattr(Workers, "_share", lambda _, jobs, n: calls.append((len(jobs.results), n)))
    monkeypatch.setattr(compilations, "count", compilations.count)

    def job(number):
        clock.now += seconds
        compilations.count += number < compiling
        return number

    assert run(job, count, int) == list(range(count))
    assert calls == shared


def test_the_limit_of_one_thread_a_job_does_not_hide_the_cores(monkeypatch):
    calls = []
    monkeypatch.setattr(module, "SECONDS_A_PROCESS", 1e-9)
    monkeypatch.setattr(module, "cpu_count", lambda: 2)
    monkeypatch.setattr(Workers, "_share", lambda _, jobs, others: calls.append(others))
    monkeypatch.setattr(compilations, "count", 0)
    with threadpool_limits(2):
        run(abs, 5, int)
    assert calls == [1]


def test_after_a_slow_clean_fit_workers_start_before_the_first_job(monkeypatch):
    clock, calls = types.SimpleNamespace(now=0.0), []
    monkeypatch.setattr(module, "SECONDS_A_PROCESS", 3.0)
    monkeypatch.setattr(module.time, "perf_counter", lambda: clock.now)
    monkeypatch.setattr(Workers, "_share", lambda _, jobs, n: calls.append((len(jobs.results), n)))
    monkeypatch.setattr(compilations, "count", 0)
    with Workers(workers=4) as workers, workers.on(None, ()):
        clock.now += 60
        assert workers.run("Testing", abs, 2, int) == [0, 1]
    assert calls == [(0, 1)]


SCRIPT = """
import os, sys, time
import numpy as np, ld50
from ld50.engine.parallel import workers

pool = workers.worker_pool
workers.worker_pool = lambda job, n, numbers, receive: pool(job, n, iter(list(numbers)), receive)
print("started", flush=True)

class Sigmas:
    def fit(self, data):
        self.mean, self.spread = np.mean(data, axis=0), np.std(data, axis=0)

    def flags(self, rows):
        if os.getpid() != HOME:
            open("in_worker", "w").close()
            print("noise")
            time.sleep(PAUSE)
        return (np.abs(rows - self.mean) > 3.5 * self.spread).any(axis=1)

HOME, PAUSE = os.getpid(), float(sys.argv[1])
rows = np.random.default_rng(0).normal(size=(99, 2))
shared, alone = (ld50.audit(Sigmas(), rows, rows[:3] + 9, workers=n) for n in (2, 1))
print(shared.to_json() == alone.to_json())
"""


def test_a_script_with_its_own_class_needs_no_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, "script.py", "0"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert (done.stdout.split(), done.stderr.replace("noise", "").strip()) == (
        ["started", "True"],
        "",
    )
    assert (tmp_path / "in_worker").exists()


def test_a_killed_script_leaves_no_worker_and_no_data(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    command, env = [sys.executable, "script.py", "999"], os.environ | {"TMPDIR": str(tmp_path)}
    with psutil.Popen(command, cwd=tmp_path, env=env) as script:
        try:
            wait_until((tmp_path / "in_worker").exists)
            children, [folder] = script.children(), tmp_path.glob("ld50-job-*")
            assert folder.stat().st_mode & 0o777 == 0o700
        finally:
            script.kill()
    wait_until(lambda: all(map(has_ended, children)), seconds=60)
    assert not folder.exists()


def test_no_job_waits_for_a_worker_that_is_still_starting():
    class NeverArriving:
        def __reduce__(self):
            return time.sleep, (999,)

        def __call__(self, number):
            return number

    assert run(NeverArriving(), 5, int, workers=2) == list(range(5))
    assert not multiprocessing.active_children()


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
