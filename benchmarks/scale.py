"""Time and memory of large audits, each in a fresh process. Prints a Markdown table."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from labelled import kdd_file
from memory import in_use

# Prints the seconds of the whole call, and those before the first target.
AUDIT = """
import json, sys, time
import numpy as np
from sklearn.cluster import DBSCAN
from ld50 import audit

path, eps, targets, workers = json.loads(sys.argv[1])
rows, began, stages = np.load(path), time.perf_counter(), {}
report = audit(
    DBSCAN(eps, min_samples=30), rows, max_targets=targets, workers=workers,
    progress=lambda stage, *_: stages.setdefault(stage, time.perf_counter() - began),
)
assert report.complete and len(report.findings) == targets
print(time.perf_counter() - began, stages["Auditing targets"])
"""
CLUSTERS, FEATURES, EPS = 20, 8, 2.0


def watched(*arguments):
    """The output, the seconds, and the most memory and processes at any moment."""
    began, memory, processes = time.perf_counter(), 0, 1
    process = psutil.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, text=True)
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            memory = max(memory, in_use(family))
            workers = sum("LokyProcess" in " ".join(member.cmdline()) for member in family)
            processes = max(processes, 1 + workers)
        time.sleep(0.1)
    assert process.returncode == 0
    return process.stdout.read(), time.perf_counter() - began, memory, processes


def audit_row(name, path, eps, targets, workers=None):
    output, _, memory, processes = watched("-c", AUDIT, json.dumps([path, eps, targets, workers]))
    seconds, before = map(float, output.split())
    rows = len(np.load(path, mmap_mode="r"))
    return name, f"{rows:,}", f"{targets:,}", processes, f"{seconds:.1f}", f"{before:.1f}", memory


def clusters(rows):
    rng = np.random.default_rng(0)
    centres = rng.uniform(-20, 20, (CLUSTERS, FEATURES))
    points = rng.normal(size=(rows, FEATURES)) + centres[rng.integers(CLUSTERS, size=rows)]
    points[:: rows // 200] += rng.normal(0, 2, (200, FEATURES))  # the strays are the targets
    return points


def table(kdd, path):
    numbers = pd.read_csv(kdd, header=None).select_dtypes("number").to_numpy(float)
    spread = numbers.std(axis=0)
    np.save(path, (numbers - numbers.mean(axis=0)) / np.where(spread > 0, spread, 1))
    del numbers
    audit_row("To fill Numba's cache", path, 1.0, 10)
    for targets in (10, 100, 1000):
        yield audit_row("KDD, 38 features", path, 1.0, targets)
    yield audit_row("The same, `workers=1`", path, 1.0, 1000, workers=1)
    for rows in (50_000, 500_000, 5_000_000):
        np.save(path, clusters(rows))
        yield audit_row("Clusters, 8 features", path, EPS, 50)
    options = ["--drop", "42", "--scale", "standard", "--frozen", "-p", "eps=1", "-p"]
    command = ["-m", "ld50.cli", "audit", kdd, *options, "min_samples=30", "--quiet"]
    _, seconds, memory, processes = watched(*command)
    yield "`ld50 audit` on the KDD file", "494,021", 50, processes, f"{seconds:.1f}", "", memory


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds the KDD Cup '99 file")
    kdd = kdd_file(parser.parse_args().data)
    print("| Data | Rows | Targets | Processes | Seconds | Before the first target | Peak GB |")
    print("| --- " * 7 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for *cells, peak in table(kdd, f"{folder}/rows.npy"):
            print("|", " | ".join(map(str, cells)), f"| {peak / 1e9:.2f} |", flush=True)
