"""Helpers for tests in which jobs run in other processes."""

import subprocess
import sys
import time

import psutil
from audited import DBSCAN

from ld50.engine.parallel import workers

COMMAND = [sys.executable, "-m", "ld50.cli"]
AUDIT = ["audit", "train.csv", "--targets", "attacks.csv", *DBSCAN]


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def received(monkeypatch):
    """A list that grows by the jobs' name whenever another process finishes one."""
    seen, receive = [], workers._Jobs.receive

    def counted(jobs, answer):
        seen.append(jobs._name)
        receive(jobs, answer)

    monkeypatch.setattr(workers._Jobs, "receive", counted)
    return seen


def leave_the_rest_to_workers(monkeypatch):
    """This process does the first job only, however long a worker takes to start."""
    pool = workers.worker_pool

    def greedy(job, count, numbers, receive):
        return pool(job, count, iter(list(numbers)), receive)

    monkeypatch.setattr(workers, "worker_pool", greedy)
    return received(monkeypatch)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def python(code, **keywords):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **keywords)
