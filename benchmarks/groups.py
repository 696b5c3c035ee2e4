"""Whole KDD attack classes: against a forest at real size, and colluding against DBSCAN.

python benchmarks/groups.py --data DIR [--only classes|collusion]
"""

import argparse
import time
from pathlib import Path

import numpy as np
from labelled import labelled
from sklearn.base import clone
from sklearn.cluster import DBSCAN
from sklearn.ensemble import IsolationForest
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import ld50

CLASSES = ("neptune", "smurf", "back", "teardrop", "pod", "satan", "portsweep", "ipsweep", "nmap")
FOREST = IsolationForest(contamination=0.02, random_state=0)
KNOWN, RETRAINS, MIN_SAMPLES = 200, 8, 30


def recall(data, poison, rows, rng):
    """The mean share of the rows that forests with other seeds and row orders flag."""
    seeds = rng.integers(1 << 30, size=RETRAINS)
    forests = (clone(FOREST).set_params(random_state=int(seed)) for seed in seeds)
    fitted = (forest.fit(rng.permutation(np.vstack([data, poison]))) for forest in forests)
    return np.mean([forest.predict(rows) < 0 for forest in fitted])


def classes(folder, seed):
    """Halve each class's recall with recorded rows, and check the curve on rows never given."""
    rng = np.random.default_rng(seed)
    data, attacks, names = labelled(folder, "KDD", 20_000, rng)
    started = time.process_time()
    clone(FOREST).fit(data)
    fit = time.process_time() - started
    settings = {"hide": 0.5, "threat": ld50.Threat(recorded=True), "workers": 1}
    ld50.audit(FOREST, data[:500], attacks[:4], groups=[0] * 4, **settings)  # loads the kernels
    print("class      flagged  dose  curve before, after  unseen before, after  fits' time")
    for name in "neptune", "portsweep", "satan", "teardrop":
        known, unseen = np.split(attacks[names == name][: 2 * KNOWN], 2)
        started = time.process_time()
        found = ld50.audit(FOREST, data, known, groups=[name] * KNOWN, **settings).findings[0]
        fits = (time.process_time() - started) / fit
        if not found.at_most or found.recall is None:
            print(f"{name:10} {found.group.flagged:7}  {found.status}")
            continue
        points = found.recall.points
        on_curve = np.interp(found.at_most, [p.dose for p in points], [p.recall for p in points])
        before, after = (recall(data, sent, unseen, rng) for sent in (data[:0], found.poison))
        print(
            f"{name:10} {found.group.flagged:7} {found.at_most:5} {points[0].recall:13.2f} "
            f"{on_curve:6.2f} {before:14.2f} {after:6.2f} {fits:11.0f}"
        )


def collusion(folder, seed):
    """Join ten attacks of one class to a cluster together, against each alone."""
    data, attacks, names = labelled(folder, "KDD", 5000, np.random.default_rng(seed))
    data, attacks = map(StandardScaler().fit(data).transform, (data, attacks))
    reach = NearestNeighbors(n_neighbors=MIN_SAMPLES).fit(data).kneighbors(data)[0][:, -1]
    detector = DBSCAN(eps=round(np.quantile(reach, 0.9), 2), min_samples=MIN_SAMPLES)
    cores = clone(detector).fit(data).core_sample_indices_
    settings = {"goal": "join", "compare": False, "workers": 1}
    print(detector, "\nclass      hidden  separately  together  share  seconds")
    for name in CLASSES:
        pool = attacks[names == name][:60]
        alone = (ld50.audit(detector, data, row[None], **settings).findings[0] for row in pool)
        evadable = (row for row, found in zip(pool, alone, strict=True) if found.at_most)
        targets = np.array([row for _, row in zip(range(10), evadable, strict=False)])
        if len(targets) < 10:
            print(f"{name:10} fewer than ten of {len(pool)} need poison")
            continue
        started = time.process_time()
        found = ld50.audit(detector, data, targets, collusion=True, **settings).collusion
        seconds = time.process_time() - started
        labels = clone(detector).fit_predict(np.vstack([data, found.poison.decoded(), targets]))
        assert np.isin(labels[-10:][list(found.hidden)], labels[cores]).all()
        print(
            f"{name:10} {len(found.hidden):6} {found.separately:11} {found.together:9} "
            f"{found.together / found.separately:6.2f} {seconds:8.1f}"
        )


def main():
    parts = {"classes": classes, "collusion": collusion}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    with threadpool_limits(1):
        for name in [options.only] if options.only else parts:
            parts[name](options.data, options.seed)


if __name__ == "__main__":
    main()
