"""Helpers for tests in which jobs run in other processes."""

import subprocess
import sys
import time

from audited import DBSCAN

from ld50.engine.jobs.stage import Stage

COMMAND = [sys.executable, "-m", "ld50.cli"]
AUDIT = ["audit", "train.csv", "--targets", "attacks.csv", *DBSCAN]


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def received(monkeypatch, then=lambda seen: None):
    """A list that grows by the stage's name whenever another process finishes a job."""
    seen, receive = [], Stage.receive

    def counted(stage, number, answer):
        receive(stage, number, answer)
        seen.append(stage.name)
        then(seen)

    monkeypatch.setattr(Stage, "receive", counted)
    return seen


def python(code, **keywords):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **keywords)
