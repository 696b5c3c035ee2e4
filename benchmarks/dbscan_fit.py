"""The clean DBSCAN fit: ld50 against its exact peers, on the same data in the same run.

    python benchmarks/dbscan_fit.py [--data DIR] [--cpu-time] [--only TEXT] [--growth]

DIR is searched for KDD Cup '99, smtp, cardio and the NAB taxi series. scikit-learn-intelex and
`dbscan` take part if they are installed. A peer is left out where its neighbour lists would not
fit in memory, or where it takes far longer than another. ld50 must match scikit-learn exactly.
"""

import argparse
import importlib
import resource
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from labelled import kdd_table
from scipy.io import loadmat
from scipy.spatial.distance import cdist
from sklearn.cluster import DBSCAN
from sklearn.datasets import load_digits
from sklearn.preprocessing import minmax_scale, scale

from ld50.core.distinct import distinct_rows
from ld50.data.split import prepare
from ld50.families.dbscan.geometries import Geometries

MOST_PAIRS = 1.5e8  # about 3 GB in scikit-learn
MOST_BRUTE_ROWS = 50_000
MOST_GRID_AXES = 8
PEERS = ("scikit-learn", "with de-duplication", "intelex", "`dbscan`")


def blobs(rng, rows, axes, count=10):
    centres = rng.uniform(-10, 10, (count, axes))
    return rng.normal(size=(rows, axes)) + centres[rng.integers(count, size=rows)]


def generated(rng):
    """Names, rows, min_samples, and eps or None."""
    yield "Blobs", blobs(rng, 200_000, 2), 10, None
    yield "Blobs, wide eps", blobs(rng, 200_000, 2), 50, 0.5
    yield "Uniform", rng.random((200_000, 3)), 10, None
    yield "Random walk", rng.normal(size=(200_000, 4)).cumsum(axis=0), 8, None
    yield "Blobs", blobs(rng, 30_000, 8), 16, None
    yield "Gaussian", rng.normal(size=(10_000, 32)), 30, None
    yield "Gaussian, mostly noise", rng.normal(size=(10_000, 32)), 30, 4.6
    yield "Heavy tails", rng.standard_t(2, (10_000, 64)), 10, None
    yield "Blobs, float32", blobs(rng, 10_000, 128).astype(np.float32), 30, None
    yield "Sparse", (rng.random((6_000, 500)) < 0.01).astype(float), 10, 2.3
    yield "Curved sheet", np.sin(rng.random((5_000, 3)) @ rng.normal(size=(3, 1000))), 10, None
    yield "Gaussian", rng.normal(size=(5_000, 1000)), 30, None
    yield "Digits", load_digits().data, 10, 25.5
    yield "Grid, every link a tie", rng.integers(0, 300, (100_000, 2)).astype(float), 5, 1
    yield "Tenths, every link a tie", rng.integers(0, 300, (100_000, 2)) / 10, 5, 0.1
    yield "Tenths, some ties", blobs(rng, 100_000, 4).round(1), 10, 0.5
    yield "Tenths, most links a tie", rng.poisson(0.5, (20_000, 20)) / 10, 5, 0.2


def real(folder):
    def find(name):
        return next(folder.rglob(name))

    yield "smtp", scale(np.load(find("*smtp.npz"))["X"]), 10, None
    yield "cardio", loadmat(find("cardio.mat"))["X"], 30, None
    taxi = pd.read_csv(find("nyc_taxi.csv*")).value.to_numpy(float)
    yield "Taxi windows", scale(np.lib.stride_tricks.sliding_window_view(taxi, 48)), 30, None
    kdd = kdd_table(folder)
    numbers = minmax_scale(kdd.select_dtypes("number").to_numpy(float))
    yield "KDD, normal", numbers[kdd[42] == "normal."][:20_000], 30, 0.25
    yield "KDD, all", numbers, 30, 0.25


def by_ld50(training, eps, min_samples):
    geometries = Geometries(DBSCAN(eps=eps, min_samples=min_samples), training)
    fit = geometries.fit()
    return fit.labels[geometries.groups], fit.core[geometries.groups]


def by_estimator(kind, rows, eps, min_samples, weights=None):
    fitted = kind(eps=eps, min_samples=min_samples).fit(rows, sample_weight=weights)
    core = np.zeros(len(rows), bool)
    core[fitted.core_sample_indices_] = True
    return fitted.labels_, core


def by_distinct_rows(rows, eps, min_samples):
    first, groups = distinct_rows(rows.astype(float, copy=False))
    labels, core = by_estimator(DBSCAN, rows[first], eps, min_samples, np.bincount(groups))
    return labels[groups], core[groups]


def installed(module):
    try:
        return importlib.import_module(module)
    except ImportError:
        return None


def peers(rows, eps, sample):
    """The calls, in the order of PEERS; None for one that is left out."""
    distinct = np.unique(rows, axis=0)
    pairs, distinct_pairs = (
        (cdist(sample, r) <= eps).mean() * len(r) ** 2 for r in (rows, distinct)
    )
    intelex, grid = installed("sklearnex.cluster"), installed("dbscan")
    few = len(rows) <= MOST_BRUTE_ROWS
    calls = (
        pairs < MOST_PAIRS and partial(by_estimator, DBSCAN, rows),
        distinct_pairs < MOST_PAIRS and partial(by_distinct_rows, rows),
        few and intelex and partial(by_estimator, intelex.DBSCAN, rows),
        rows.shape[1] <= MOST_GRID_AXES and grid and partial(grid.DBSCAN, rows),
    )
    return [call or None for call in calls]


def timed(clock, call):
    """The best of five runs, or of as many as start within half a second; and the result."""
    times = []
    while len(times) < 5 and sum(times) < 0.5:
        start = clock()
        result = call()
        times.append(clock() - start)
    return min(times), result


def same_clusters(first, second):
    """Up to the clusters' numbers, and to which cluster a border row goes."""
    (labels, core), (other_labels, other_core) = first, second
    matches = len(set(zip(labels[core].tolist(), other_labels[core].tolist(), strict=True)))
    return (
        np.array_equal(core, other_core)
        and np.array_equal(labels < 0, other_labels < 0)
        and matches == len(np.unique(labels[core])) == len(np.unique(other_labels[core]))
    )


def race(clock, name, rows, min_samples, eps):
    rows = np.ascontiguousarray(rows)
    sample = rows[:: 1 + len(rows) // 100]
    if eps is None:  # about nine rows in ten are core
        reach = np.partition(cdist(sample, rows), min_samples, axis=1)[:, min_samples]
        eps = float(f"{np.quantile(reach, 0.9):.3g}")
    ours, result = timed(clock, partial(by_ld50, prepare(rows).training, eps, min_samples))
    cells, exact = [], []
    for peer, call in zip(PEERS, peers(rows, eps, sample), strict=True):
        if call is None:
            cells.append("–")
            continue
        seconds, theirs = timed(clock, partial(call, eps, min_samples))
        if peer == "scikit-learn" and not all(map(np.array_equal, result, theirs)):
            raise SystemExit(f"{name}: ld50 differs from scikit-learn")
        right = same_clusters(result, theirs)
        cells.append(f"{1000 * seconds:,.0f}" + ("" if right else " (differs)"))
        exact += [seconds] if right else []
    ratio = f"{min(exact) / ours:.1f}×" if exact else "–"
    size = f"{len(rows):,} × {rows.shape[1]:,}"
    print_row(name, size, f"{eps:g}, {min_samples}", f"{1000 * ours:,.1f}", *cells, ratio)


def growth(clock):
    print_header("Rows × 8", "Core rows", "Seconds", "µs a row", "Peak of the process")
    for count in (50_000, 500_000, 5_000_000):
        training = prepare(blobs(np.random.default_rng(0), count, 8)).training
        eps = 1.75 * (count / 500_000) ** (-1 / 8)  # keeps the number of neighbours
        seconds, (_, core) = timed(clock, partial(by_ld50, training, eps, 16))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        cost = f"{seconds:.2f}", f"{seconds / count * 1e6:.1f}", f"{peak:.1f} GB"
        print_row(f"{count:,}", f"{core.mean():.0%}", *cost)


def print_header(*names):
    print_row(*names)
    print_row(*["---"] * len(names))


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path)
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is busy")
    parser.add_argument("--only", default="", help="the sets whose names hold this text")
    parser.add_argument("--growth", action="store_true", help="ld50 alone, up to 5 million rows")
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter
    by_ld50(prepare(np.arange(100.0)[:, None]).training, 1.5, 2)  # compiles
    if options.growth:
        growth(clock)
        return
    print_header("Data", "Size", "eps, min_samples", "ld50", *PEERS, "Lead")
    for source in (generated(np.random.default_rng(1)), real(options.data) if options.data else ()):
        for name, *case in source:
            if options.only in name:
                race(clock, name, *case)


if __name__ == "__main__":
    main()
