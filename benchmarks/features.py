"""Every feature at three sizes, through the library and the command, beside a baseline.

Prints a Markdown table. Needs `os.fork`, so that the library's runs pay for no imports.
"""

import argparse
import os
import sys
import tempfile
import time
import traceback
import warnings
from contextlib import chdir, suppress
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from scipy.stats import ks_2samp
from sklearn.cluster import DBSCAN
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.neighbors import LocalOutlierFactor

import ld50

TARGETS = 5
DBSCAN_OPTIONS = "-p eps=1.5 -p min_samples=10"


def dbscan():
    return DBSCAN(eps=1.5, min_samples=10)


def lof():
    return LocalOutlierFactor(novelty=True, contamination=0.02)


def centroid():
    return ld50.OnlineCentroid(rule="oldest")


def copies_by_refit(detector, data, targets):
    """What a user would write: double the copies of each target until it passes."""
    for target in targets.to_numpy():
        for count in 2 ** np.arange(9):
            poisoned = np.vstack([data, np.tile(target, (count, 1))])
            if detector.fit(poisoned).predict([target])[0] == 1:
                break


def pushes_in_a_loop(data, targets):
    """Oldest-out in plain NumPy, with no proof and no second replay."""
    for target in targets.to_numpy():
        window, centre, step = data.to_numpy().copy(), data.mean().to_numpy(), 0
        radius = np.quantile(np.linalg.norm(window - centre, axis=1), 0.98)
        while (gap := np.linalg.norm(target - centre)) > radius:
            record = centre + (target - centre) * radius / gap
            centre = centre + (record - window[step % len(window)]) / len(window)
            window[step % len(window)], step = record, step + 1


class Inputs:
    """Heavy-tailed rows in 6 columns, in memory and in the working folder."""

    def __init__(self, rows):
        rng = np.random.default_rng(rows)
        self.data, self.batch = (
            pd.DataFrame(rng.standard_t(8, (n, 6))).add_prefix("x") for n in (rows, rows // 4)
        )
        self.targets = pd.DataFrame(rng.choice([-3.5, 3.5], (2 * TARGETS, 6))).add_prefix("x")
        self.few = self.targets[:TARGETS]
        for name in ("data", "batch", "targets", "few"):
            getattr(self, name).to_csv(f"{name}.csv", index=False)
        paths = (f"/shop/{n % 97}/item?id={n}&q={n * n:x}" for n in rng.integers(10**6, size=rows))
        self.requests = [f"GET {path} HTTP/1.1\r\nHost: a\r\n\r\n".encode() for path in paths]
        Path("requests.txt").write_bytes(b"".join(self.requests))


AUDIT = "audit data.csv --targets few.csv"
# Name: the smallest size, the library's call, the command, the baseline's name and its call.
FEATURES = {
    "audit, DBSCAN": (
        500,
        lambda i: ld50.audit(dbscan(), i.data, i.few),
        f"{AUDIT} {DBSCAN_OPTIONS}",
        "one fit",
        lambda i: dbscan().fit(i.data),
    ),
    "audit, centroid": (
        200,
        lambda i: ld50.audit(centroid(), i.data, i.few),
        f"{AUDIT} -d centroid",
        "pushes in a NumPy loop",
        lambda i: pushes_in_a_loop(i.data, i.few),
    ),
    "audit, LOF": (
        50,
        lambda i: ld50.audit(lof(), i.data, i.few),
        f"{AUDIT} -d lof",
        "copies, by doubling",
        lambda i: copies_by_refit(lof(), i.data, i.few),
    ),
    "harden, DBSCAN": (
        100,
        lambda i: ld50.harden(dbscan(), i.data, i.targets, max_targets=2),
        f"harden data.csv --targets targets.csv {DBSCAN_OPTIONS} --max-targets 2",
        "one audit",
        lambda i: ld50.audit(dbscan(), i.data, i.few),
    ),
    "scan": (
        500,
        lambda i: ld50.scan(i.batch, trusted=i.data),
        "scan batch.csv --trusted data.csv",
        "a KS test a column",
        lambda i: ks_2samp(i.batch, i.data),
    ),
    "verify": (
        500,
        lambda i: ld50.verify("report.json"),
        "verify report.json",
        "one fit",
        lambda i: dbscan().fit(i.data),
    ),
    "the page": (
        500,
        lambda i: ld50.load_report("report.json").to_html(),
        "report report.json --html page.html",
        None,
        None,
    ),
    "reading CSV": (
        5000,
        lambda i: ld50.read_table("data.csv"),
        None,
        "Polars",
        lambda i: sys.modules["polars"].read_csv("data.csv"),
    ),
    "byte 2-grams": (
        500,
        lambda i: ld50.ByteNgrams(2).fit_transform(i.requests),
        "audit requests.txt --ngram 2 --latest 500 -d centroid --max-targets 1",
        "CountVectorizer",
        lambda i: CountVectorizer(analyzer="char", ngram_range=(2, 2)).fit_transform(i.requests),
    ),
}


def measured(process_id, patience):
    """The seconds until the process ends, and the most memory of it or one of its workers."""
    began, process, memory = time.perf_counter(), psutil.Process(process_id), 0
    while not (ended := os.waitpid(process_id, os.WNOHANG))[0]:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            memory = max(memory, max(member.memory_info().rss for member in family))
            for member in family if time.perf_counter() - began > patience else ():
                member.kill()
        time.sleep(0.002 + (time.perf_counter() - began) / 50)
    seconds = time.perf_counter() - began
    if seconds > patience:
        return f"over {patience} s"
    assert os.waitstatus_to_exitcode(ended[1]) in (0, 1)  # 1 is an alarm, or no better option
    return f"{seconds:.2f} s, {memory / 1e6:,.0f} MB"


def forked(call, inputs):
    if process_id := os.fork():
        return process_id
    try:
        call(inputs)
    except BaseException:
        traceback.print_exc()
        os._exit(2)
    os._exit(0)


def started(command):
    arguments = [sys.executable, "-m", "ld50.cli", *command.split()]
    silence = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
    return os.posix_spawn(sys.executable, arguments, os.environ, file_actions=silence)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the features whose name holds this")
    parser.add_argument("--patience", type=int, default=30, help="seconds for one cell")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in ld50.__all__:
        getattr(ld50, name)
    print("| Feature | Rows | Library | Command | Baseline | Its cost |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name, (smallest, call, command, baseline, baseline_call) in FEATURES.items():
        if baseline == "Polars":  # no sooner, because ld50 forks no worker beside it
            import_module("polars")
        for rows in (smallest, 10 * smallest, 100 * smallest) if given.only in name else ():
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                inputs = Inputs(rows)
                if "report.json" in (command or ""):
                    measured(started(f"{AUDIT} {DBSCAN_OPTIONS} --json report.json"), 600)
                cells = [
                    measured(forked(call, inputs), given.patience),
                    command and measured(started(command), given.patience),
                    baseline,
                    baseline and measured(forked(baseline_call, inputs), given.patience),
                ]
            print(f"| {name} | {rows:,} | {' | '.join(c or '' for c in cells)} |", flush=True)


if __name__ == "__main__":
    main()
