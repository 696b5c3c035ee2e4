import subprocess

import numpy as np
from sklearn.cluster import DBSCAN

import ld50
from ld50.core.compiling import compilations
from ld50.families.dbscan import head_start


def test_it_compiles_what_an_audit_calls():
    rows = np.random.default_rng(0).normal(size=(300, 3))
    ld50.audit(DBSCAN(eps=0.8, min_samples=10), rows, [[6.0, 0, 0]], goal="join")
    for kernel, signature in head_start.signatures().items():
        assert signature in kernel.signatures


def test_one_helper_starts_and_only_while_compiling(monkeypatch):
    started, popen = [], subprocess.Popen

    def noted(*command, **streams):
        started.append(popen(*command, **streams))
        return started[-1]

    monkeypatch.setattr(subprocess, "Popen", noted)
    head_start._start.cache_clear()
    for count, threads, helpers in [(0, 2, 0), (1, 1, 0), (1, 2, 1), (2, 2, 1)]:
        monkeypatch.setattr(compilations, "count", count)
        monkeypatch.setattr(head_start, "thread_count", lambda threads=threads: threads)
        head_start.start_if_compiling()
        assert len(started) == helpers
    assert started[0].wait(timeout=300) == 0
