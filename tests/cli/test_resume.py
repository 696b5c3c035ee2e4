"""The command, stopped in every way and started again."""

import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
from elsewhere import COMMAND, wait_until

from ld50 import load_report
from ld50.engine.solving import Solver

# While the file "trap" exists, the search for the second target hangs.
DETECTOR = """
import time
from pathlib import Path
import numpy as np

class Sigmas:
    def fit(self, data):
        self.mean, self.spread = np.mean(data, axis=0), np.std(data, axis=0)
        self.poisoned = len(data) > 150

    def flags(self, rows):
        while self.poisoned and np.ravel(rows)[0] == -3.0 and Path("trap").exists():
            time.sleep(0.05)
        return np.asarray(np.abs(rows - self.mean) > 3.5 * self.spread).any(axis=1)
"""
OWN = ["audit", "train.csv", "--targets", "attacks.csv", "-d", "own.py:Sigmas", "--json", "r.json"]


def journals():
    return list(Path(os.environ["XDG_STATE_HOME"], "ld50").iterdir())


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_command_leaves_no_worker_and_resumes(ld50, stop):
    Path("own.py").write_text(DETECTOR)
    assert ld50(*OWN).code == 0
    whole = Path("r.json").read_bytes()
    Path("trap").touch()
    command = [*COMMAND, *OWN, "--workers", "2"]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True, process_group=0) as process:
        try:
            wait_until(lambda: any(path.read_bytes().count(b"\n") == 2 for path in journals()))
            started = process.children()
            (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)
            said = process.communicate(timeout=60)[1]  # ends when no worker holds the pipe
        finally:
            Path("trap").unlink()
    assert len(started) == 1
    if stop == signal.SIGINT:
        assert process.returncode == 3
        assert said.endswith("Interrupted. The same command resumes the work.\n")
        assert "Traceback" not in said
        assert [finding.position for finding in load_report("r.json").findings] == [0, 2]
        checked = ld50("verify", "r.json", "-d", "own.py:Sigmas")
        assert checked.code == 3
    else:
        assert Path("r.json").read_bytes() == whole
    resumed = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Jobs done: 2." in resumed.stderr
    assert Path("r.json").read_bytes() == whole
    assert not journals()


def test_a_time_limit_leaves_an_incomplete_report_and_resumes(audit, monkeypatch):
    whole, clock, finding = audit("--json", "-").out, [], Solver.finding
    monkeypatch.setattr("time.perf_counter", lambda: 60 * len(clock))
    monkeypatch.setattr(Solver, "finding", lambda *args: (finding(*args), clock.append(1))[0])
    limited = audit("--time-limit", "100", "--json", "r.json")
    assert (limited.code, len(load_report("r.json").findings)) == (3, 2)
    assert limited.err.endswith("The time limit was reached. The same command resumes the work.\n")
    resumed = audit("--time-limit", "100", "--json", "-")
    assert (resumed.code, resumed.out, len(clock)) == (0, whole, 3)


def test_an_output_that_fails_keeps_the_work(audit):
    assert audit("--json", "/dev/full").code == 2
    assert "Jobs done: 3." in audit("--json", "r.json").err


def test_no_resume_writes_nothing(audit):
    assert audit("--no-resume", "--json", "/dev/full").code == 2
    assert not Path(os.environ["XDG_STATE_HOME"]).exists()
