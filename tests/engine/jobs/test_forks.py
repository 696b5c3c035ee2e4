import os
import signal
import subprocess
import sys
import threading

import psutil
import pytest
from elsewhere import python, wait_until

from ld50.engine.jobs.processes import can_fork

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="ld50 forks on Linux only")

# A test runner has threads of its own, so each case runs in a process that has none.
START = """
import os, time, numpy as np, ld50
from sklearn.cluster import DBSCAN
from ld50.engine.jobs.processes import Processes
from ld50.engine.jobs.workers import Workers

forks = []
os.register_at_fork(after_in_parent=lambda: forks.append(1))
Processes.unclaimed = lambda self: iter(())
rows = np.random.default_rng(0).normal(size=(3000, 20))
targets = rows[:6] * 2.5

def run(job, count):
    with Workers(workers=3) as workers, workers.on(None, (), built_in=True):
        return workers.run("Testing", job, count, int)
"""


def printed(code):
    done = python(START + code)
    assert done.returncode == 0, done.stderr
    return done.stdout.split(), done.stderr


def test_forks_give_the_same_report_after_threaded_libraries_ran():
    out, errors = printed("""
detector = DBSCAN(eps=5, min_samples=8, n_jobs=-1).fit(rows)
alone = ld50.audit(detector, rows, targets, goal="join", workers=1)
shared = ld50.audit(detector, rows, targets, goal="join", workers=3)
print(len(forks), shared.model_dump_json() == alone.model_dump_json(), shared.ld50 > 0)
""")
    assert (out, errors) == (["2", "True", "True"], "")


def test_the_users_own_code_is_never_forked():
    out, _ = printed("""
class Own(DBSCAN):
    pass
print(ld50.audit(Own(eps=5), rows[:99], targets[:3], workers=2).complete, len(forks))
""")
    assert out == ["True", "0"]


@pytest.mark.parametrize("error", ["ValueError", "SystemExit", "KeyboardInterrupt"])
def test_a_fork_that_fails_runs_none_of_the_users_program(error):
    out, errors = printed(f"""
parent = os.getpid()
def job(number):
    if os.getpid() != parent:
        raise {error}
    return number
print("before", end=" ")
try:
    print(sum(run(job, 5)))
finally:
    print("after")
""")
    assert out == ["before", "10", "after"]
    assert "A worker failed" in errors


def test_a_polars_frame_is_audited_without_a_fork():
    out, errors = printed("""
import polars as pl
print(ld50.audit("lof", pl.DataFrame(rows[:99]), targets[:3], workers=2).complete, len(forks))
""")
    assert (out, errors) == (["True", "0"], "")


def test_the_job_of_a_stuck_fork_is_done_here():
    out, errors = printed("""
import ld50.engine.jobs.processes
ld50.engine.jobs.processes.STUCK_SECONDS = 0.2
parent = os.getpid()
print(sum(run(lambda number: number if os.getpid() == parent else time.sleep(999), 5)))
""")
    assert out == ["10"]
    assert "A worker failed" in errors


def test_forks_end_with_a_killed_parent():
    code = START + "run(lambda number: number and time.sleep(300) or 0, 4)"
    with subprocess.Popen([sys.executable, "-c", code]) as parent:
        try:
            wait_until(lambda: len(psutil.Process(parent.pid).children()) == 2)
            forks = psutil.Process(parent.pid).children()
        finally:
            os.kill(parent.pid, signal.SIGKILL)

    def ended(fork):
        try:
            return fork.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert wait_until(lambda: all(map(ended, forks)), seconds=30)


def test_another_thread_prevents_a_fork(monkeypatch):
    threads = [threading.main_thread()]
    monkeypatch.setattr(threading, "enumerate", lambda: threads)
    monkeypatch.delitem(sys.modules, "polars", raising=False)
    assert can_fork()
    threads.append(threading.Thread())
    assert not can_fork()
