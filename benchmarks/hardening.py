"""What `harden` buys on real data, from library defaults, judged on rows that it never saw.

python benchmarks/hardening.py --data DIR
"""

import argparse
import time
from pathlib import Path

import numpy as np
from labelled import NAMES, labelled

import ld50
from ld50.core.results.findings import Dose
from ld50.data.split import prepare
from ld50.engine.prepare import audited_detector

DETECTORS = {"dbscan": {"min_samples": 5}, "knn": {}, "lof": {}, "centroid": {}, "iforest": {}}
ROWS, FRESH_ROWS = 800, 400
# A forest takes twenty times as long to fit as the others.
EFFORT = {"iforest": {"max_targets": 1, "max_seconds": 3}}


def measured(detector, data, normal, attacks):
    """The false alarms on fresh rows, and which attacks are flagged."""
    deployment = audited_detector(detector, prepare(data).training, seed=0).deployment
    return deployment.flags(normal).mean(), deployment.flags(attacks)


def dose(detector, data, targets, in_range):
    """A target that the detector misses counts as 0."""
    threat = ld50.Threat(in_range=in_range)
    report = ld50.audit(detector, data, targets, threat=threat, compare=False)
    return sorted(map(Dose.of, report.findings), key=lambda d: d.order)[(len(targets) - 1) // 2]


def line(folder, name, kind, count, seed):
    rows, attacks, _ = labelled(folder, name, ROWS + FRESH_ROWS, np.random.default_rng(seed))
    data, normal, known, fresh = rows[:ROWS], rows[ROWS:], attacks[:160:2], attacks[1:160:2]
    recipe = ld50.Recipe(name=kind, parameters=DETECTORS[kind], scale="standard")
    start = time.process_time()
    result = ld50.harden(recipe, data, known, workers=1, **EFFORT.get(kind, {"max_targets": 3}))
    seconds = time.process_time() - start
    if result.best is None:
        return f"| {name} | {kind} | nothing helps |"
    pair = result.unchanged.detector, result.best.detector
    rates, flags = zip(*(measured(one, data, normal, fresh) for one in pair), strict=True)
    targets = fresh[flags[0]][:count]
    cells = [" → ".join(str(dose(one, data, targets, r)) for one in pair) for r in (False, True)]
    cells += [" → ".join(f"{rate:.1%}" for rate in rates)]
    cells += [" → ".join(f"{flagged.mean():.0%}" for flagged in flags)]
    return f"| {name} | {kind} | {' | '.join(cells)} | {result.best.name} | {seconds:.0f} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--detectors", nargs="+", default=list(DETECTORS), choices=DETECTORS)
    parser.add_argument("--sets", nargs="+", default=NAMES, choices=NAMES)
    parser.add_argument("--targets", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    print("| Data | Detector | LD50 | In range | False alarms | Recall | Best | Seconds |")
    for kind in given.detectors:
        for name in given.sets:
            print(line(given.data, name, kind, given.targets, given.seed), flush=True)
