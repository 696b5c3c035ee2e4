"""How tight DBSCAN's brackets are for `join` on KDD Cup '99. Prints a Markdown table."""

import argparse
import time
from pathlib import Path

import numpy as np
from labelled import kdd_file
from sklearn.cluster import DBSCAN
from sklearn.preprocessing import StandardScaler

import ld50
from ld50.papers.dbscan.datasets import kdd_pools

MIN_SAMPLES = 30


def papers_setup(folder, seeds):
    """700 normal rows, and 10 flagged instances of each of the paper's five attacks."""
    findings, pools = [], kdd_pools(folder)
    for seed in seeds:
        for pool in pools:
            data, candidates = pool.draw(seed)
            labelled = np.vstack(
                [np.c_[data, np.zeros(len(data))], np.c_[candidates, np.ones(len(candidates))]]
            )
            detector = DBSCAN(eps=pool.eps, min_samples=MIN_SAMPLES)
            options = {"goal": "join", "compare": False, "seed": seed}
            findings += ld50.audit(detector, labelled, label=-1, max_targets=10, **options).findings
    return findings


def kdd_numbers(folder):
    """All rows' 38 numeric features, standardised."""
    frame = ld50.read_table(kdd_file(folder), ld50.ReadOptions(label=42)).frame
    return StandardScaler().fit_transform(frame.select_dtypes("number").to_numpy(float))


def print_row(name, findings, seconds=None):
    least = np.array([finding.at_least for finding in findings])
    most = np.array([finding.at_most for finding in findings])
    paper = np.mean([finding.figures["paper"].value for finding in findings])
    each = "" if seconds is None else f"{1000 * seconds / len(findings):.0f}"
    print(
        f"| {name} | {len(findings):,} | {paper:.1f} | {most.mean():.1f} | {least.mean():.1f} "
        f"| {most.sum() / least.sum():.3f} | {np.mean(least == most):.0%} | {each} |",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--noise-rows", type=int, default=1000, help="0 for all of them")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    print("| Targets | Count | Theorem 1 | Attack | Proof | Attack / proof | Exact | ms each |")
    print("| --- | --- | --- | --- | --- | --- | --- | --- |")
    papers_setup(given.data, [given.seed])  # compiles
    start = time.perf_counter()
    findings = papers_setup(given.data, range(given.seed, given.seed + 10))
    print_row("The paper's set-up, ten seeds", findings, time.perf_counter() - start)
    data, start = kdd_numbers(given.data), time.perf_counter()
    findings = ld50.audit(
        DBSCAN(eps=1, min_samples=MIN_SAMPLES),
        data,
        goal="join",
        compare=False,
        max_targets=given.noise_rows or None,
        seed=given.seed,
    ).findings
    print_row(f"Noise among all {len(data):,} rows", findings, time.perf_counter() - start)
    # The few far rows have most of the records, and hide the slack in the near ones.
    near = [f for f in findings if f.figures["paper"].value <= 15 * MIN_SAMPLES]
    print_row("Those within 30 eps of a cluster", near)


if __name__ == "__main__":
    main()
