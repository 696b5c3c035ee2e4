"""Ten KDD attacks of one class that join a DBSCAN cluster together, against each alone.

python benchmarks/collusion.py --data DIR
"""

import argparse
import time
from pathlib import Path

import numpy as np
from labelled import labelled
from sklearn.base import clone
from sklearn.cluster import DBSCAN
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

import ld50

CLASSES = ("neptune", "smurf", "back", "teardrop", "pod", "satan", "portsweep", "ipsweep", "nmap")
MIN_SAMPLES = 30


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    data, attacks, classes = labelled(
        options.data, "KDD", 5000, np.random.default_rng(options.seed)
    )
    data, attacks = map(StandardScaler().fit(data).transform, (data, attacks))
    reach = NearestNeighbors(n_neighbors=MIN_SAMPLES).fit(data).kneighbors(data)[0][:, -1]
    detector = DBSCAN(eps=round(np.quantile(reach, 0.9), 2), min_samples=MIN_SAMPLES)
    cores = clone(detector).fit(data).core_sample_indices_
    print(detector, "\nclass      hidden  separately  together  share  seconds")
    for name in CLASSES:
        pool = attacks[classes == name][:60]
        alone = ld50.audit(detector, data, pool, goal="join", compare=False).findings
        targets = pool[[finding.status == "evadable" for finding in alone]][:10]
        if len(targets) < 10:
            print(f"{name:10} fewer than ten of {len(pool)} need poison")
            continue
        started = time.process_time()
        report = ld50.audit(
            detector, data, targets, goal="join", compare=False, collusion=True, workers=1
        )
        seconds, found = time.process_time() - started, report.collusion
        labels = clone(detector).fit_predict(np.vstack([data, found.poison.decoded(), targets]))
        assert np.isin(labels[-10:][list(found.hidden)], labels[cores]).all()
        print(
            f"{name:10} {len(found.hidden):6} {found.separately:11} {found.together:9} "
            f"{found.together / found.separately:6.2f} {seconds:8.1f}"
        )


if __name__ == "__main__":
    main()
