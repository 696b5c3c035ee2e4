"""Doses, refits and seconds a target for ten detectors, beside plain copies of the target.

python benchmarks/detectors.py --data DIR
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from labelled import NAMES, labelled
from scipy.stats import gmean

import ld50
from ld50.core.evaluator import Evaluator
from ld50.core.threat import FEW_RECORDS
from ld50.engine.prepare import plan_audit
from ld50.routes.near_target import copies

DETECTORS = {
    "iforest": {"n_estimators": 50},
    "lof": {},
    "ocsvm": {},
    "elliptic": {},
    "hdbscan": {"min_cluster_size": 15},
    "knn": {},
    "hbos": {},
    "ecod": {},
    "pca": {},
    "hst": {},
}
THREATS = {"any value": ld50.Threat(), "in range": ld50.Threat(in_range=True)}


def doubled_and_bisected(works, most=FEW_RECORDS):
    """The count that the textbook search finds, or None."""
    fails, count = 0, 1
    while not works(count):
        if count >= most:
            return None
        fails, count = count, 2 * count
    while count - fails > 1:
        middle = (fails + count) // 2
        fails, count = (fails, middle) if works(middle) else (middle, count)
    return count


def stably_flagged(solver, targets, wanted):
    baselines = (Evaluator(solver.problem(t)).baseline(solver.other_seeds)[0] for t in targets)
    flagged = (t for t, found in zip(targets, baselines, strict=True) if found == "flagged")
    return [target for _, target in zip(range(wanted), flagged, strict=False)]


def measured(name, data, attacks, threat, wanted):
    """A row for each target. A search that finds nothing within the budget counts as the budget."""
    scale = "none" if name == "hst" else "standard"  # it brings River's own scaler
    recipe = ld50.Recipe(name=name, parameters=DETECTORS[name], scale=scale)
    plan = plan_audit(recipe, data, attacks[:60], threat=threat, compare=False)
    solver = plan.solver
    for target in stably_flagged(solver, plan.targets, wanted):
        started = time.process_time()
        finding = solver.finding(target)
        seconds = time.process_time() - started
        problem = solver.problem(target)
        plain = doubled_and_bisected(
            lambda count, asked=problem: Evaluator(asked).reaches(copies(asked)(count))
        )
        dose = min(finding.at_most or FEW_RECORDS, FEW_RECORDS)
        yield {
            "dose": dose,
            "copies": plain or FEW_RECORDS,
            "ratio": dose / (plain or FEW_RECORDS),
            "refits": finding.refits,
            "seconds": seconds,
            "inside": np.array_equal(problem.valid.snap(target.row), target.row),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--sets", nargs="+", default=NAMES, choices=NAMES)
    parser.add_argument("--detectors", nargs="+", default=list(DETECTORS), choices=DETECTORS)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--targets", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    options, rows = parser.parse_args(), []
    for name in options.sets:
        rng = np.random.default_rng(options.seed)
        data, attacks, _ = labelled(options.data, name, options.rows, rng)
        for detector in options.detectors:
            for title, threat in THREATS.items():
                where = {"threat": title, "set": name, "detector": detector}
                found = measured(detector, data, attacks, threat, options.targets)
                rows += [where | row for row in found]
            print(f"{name}: {detector} done", file=sys.stderr)
    table = pd.DataFrame(rows)
    how = {
        "dose": "median",
        "copies": "median",
        "ratio": gmean,
        "refits": "mean",
        "seconds": "mean",
    }
    print(table.groupby(["threat", "set", "detector"], sort=False).agg(how).round(2).to_string())
    batch = table[table.detector != "hst"]
    print("\nThe dose as a share of the copies', without the stream (geometric mean):")
    for keys in (["threat"], ["threat", "set"], ["threat", "inside"]):
        print(batch.groupby(keys).ratio.agg([gmean, "max", "size"]).round(2).to_string())


if __name__ == "__main__":
    main()
