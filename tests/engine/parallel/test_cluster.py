"""On a real scheduler and two worker processes, all on the loopback address."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from audited import runner, write_files
from elsewhere import AUDIT, received, wait_until
from refitting import FAR, Sigmas, blob

import ld50
from ld50.engine.parallel import cluster as module
from ld50.engine.parallel import pickling as packing

distributed = pytest.importorskip("distributed")

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
TARGETS = FAR + blob(8) * 0.3


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The scheduler's address, the workers by their ids, a client, and the scheduler."""
    folder = tmp_path_factory.mktemp("dask")
    with ExitStack() as running:

        def start(*arguments):
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *arguments, *LOOPBACK],
                cwd=folder,
                stderr=running.enter_context((folder / "log").open("a")),
                env=os.environ | {"DASK_TEMPORARY_DIRECTORY": str(folder)},
            )
            running.callback(process.wait)
            running.callback(process.kill)
            return process

        file = folder / "scheduler.json"
        scheduler = start("scheduler", "--port", "0", "--scheduler-file", str(file))
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        workers = [start("worker", address, "--no-nanny", "--nthreads", n) for n in "12"]
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=180)
            yield address, {worker.pid: worker for worker in workers}, client, scheduler


class Noting(Sigmas):
    """Notes each process that unpacks it. There, one refit can be made to hang."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.home, self.arrival = str(folder), os.getpid(), Arrival(str(folder))

    def flags(self, rows):
        trap = Path(self.folder, "trap")
        if os.getpid() != self.home and np.array_equal(rows, TARGETS[4:5]) and trap.exists():
            trap.rename(trap.with_name(f"trapped-{os.getpid()}"))
            wait_until(lambda: False)
        return super().flags(rows)

    def __repr__(self):
        return "Noting"


class Arrival:
    def __init__(self, folder):
        self.folder = folder

    def __deepcopy__(self, memo):
        return self

    def __setstate__(self, state):
        vars(self).update(state)
        with Path(self.folder, "arrivals").open("a") as file:
            print(os.getpid(), file=file)


def test_the_command_gives_the_same_bytes(cluster, tmp_path, monkeypatch, capsys):
    write_files(tmp_path)
    monkeypatch.chdir(tmp_path)
    command, seen = [*AUDIT, "--knowledge", "1", "--json", "-"], received(monkeypatch)
    local = runner(capsys)(*command)
    remote = runner(capsys)(*command, "--scheduler", cluster[0])
    assert (remote.code, remote.out) == (0, local.out)
    assert len(seen) == 3 + 2


def test_the_data_goes_once_to_a_worker_and_does_not_stay(cluster, tmp_path):
    address, workers, client, _ = cluster
    assert ld50.audit(Noting(tmp_path), blob(), TARGETS, scheduler=address).complete
    arrivals = [int(line) for line in (tmp_path / "arrivals").read_text().split()]
    assert sorted(arrivals) == sorted(workers)
    wait_until(lambda: not any(client.has_what().values()))


def test_a_worker_with_other_versions_is_refused(cluster, monkeypatch):
    other = packing.installation() | {"numpy": "1.0"}
    monkeypatch.setattr(packing, "installation", lambda: other)
    with pytest.raises(ld50.InputError, match=r"has numpy .*, and this machine 1\.0"):
        ld50.audit(Sigmas(), blob(), TARGETS, scheduler=cluster[0])


def test_a_worker_killed_midway_changes_nothing(cluster, tmp_path, monkeypatch):
    address, workers, *_ = cluster
    local = ld50.audit(Noting(tmp_path), blob(), TARGETS)
    (tmp_path / "trap").touch()
    seen = received(monkeypatch)

    def kill_the_trapped(stage, done, total):
        for trapped in tmp_path.glob("trapped-*"):
            workers[int(trapped.name.split("-")[1])].kill()

    remote = ld50.audit(
        Noting(tmp_path), blob(), TARGETS, scheduler=address, progress=kill_the_trapped
    )
    assert remote.model_dump_json() == local.model_dump_json()
    assert len(seen) == len(TARGETS)
    assert sum(worker.poll() is not None for worker in workers.values()) == 1


def test_without_its_scheduler_the_audit_goes_on_here(cluster, tmp_path, monkeypatch):
    """It ends the cluster, so it comes last."""
    monkeypatch.setattr(module, "_CONNECT_SECONDS", 2)
    local = ld50.audit(Noting(tmp_path), blob(), TARGETS)
    (tmp_path / "trap").touch()

    def kill_the_scheduler(stage, done, total):
        if any(tmp_path.glob("trapped-*")):
            cluster[3].kill()

    with pytest.warns(UserWarning, match="cluster was lost"):
        remote = ld50.audit(
            Noting(tmp_path), blob(), TARGETS, scheduler=cluster[0], progress=kill_the_scheduler
        )
    assert remote.model_dump_json() == local.model_dump_json()


def test_a_scheduler_that_does_not_answer_is_named(monkeypatch):
    monkeypatch.setattr(module, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unanswered.getsockname()[1]}"
        with pytest.raises(ld50.InputError, match="No Dask scheduler answers"):
            ld50.audit(Sigmas(), blob(), TARGETS, scheduler=address)
