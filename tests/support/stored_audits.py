"""The audits whose reports are stored in fixtures/VERSION, each made by that release.

Add audits freely, but change none: the stored reports must still verify against them.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from pyod.models.knn import KNN
from river import anomaly, preprocessing
from scipy import sparse
from sklearn.cluster import DBSCAN
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ld50

FIXTURES = Path(__file__).parents[1] / "fixtures"

COMMANDS = {
    "file": "audit flows.csv --label label -d knn --scale standard --frozen --max-refits 200",
    "settings": "audit --config ld50.toml",
    "series": "audit latency.csv --period 12 --max-targets 2 -p min_samples=5 --no-compare",
    "http": "audit access.log --http --targets attacks.log -d centroid --project 0.5",
}
"""Audits by the command, of the files that `write_files` makes."""


def random():
    """NumPy promises never to change the numbers that this generator draws."""
    return np.random.RandomState(0)


def points():
    return random().normal(size=(120, 2)).round(3), np.array([[4.0, 0.5], [-3.0, 4.0]])


def points_in_range():
    return points()[0], np.array([[2.2, 2.2], [-2.2, -2.1]])


def flows():
    rng = random()
    normal = {
        "seconds": rng.normal(5, 1, 120).round(3),
        "packets": rng.randint(20, 40, 120),
        "protocol": rng.choice(["tcp", "udp"], 120),
    }
    attacks = {"seconds": [9.5, 12.0], "packets": [30, 55], "protocol": ["tcp", "icmp"]}
    return pd.DataFrame(normal), pd.DataFrame(attacks)


def sparse_points():
    rng = random()
    rows = rng.uniform(size=(120, 4)).round(3) * (rng.uniform(size=(120, 4)) < 0.4)
    return sparse.csr_matrix(rows), sparse.csr_matrix([[3.0, 0, 0, 2.0]])


def audit_of(detector, tables=points, **settings):
    data, targets = tables()
    return {"detector": detector, "data": data, "targets": targets, **settings}


def recipe(name, scale="none", frozen=False, **parameters):
    return ld50.Recipe(name=name, parameters=parameters, scale=scale, frozen=frozen)


def lof():
    return LocalOutlierFactor(n_neighbors=5, novelty=True, contamination=0.05)


def half_space_trees():
    trees = anomaly.HalfSpaceTrees(n_trees=3, height=4, window_size=20, seed=0)
    return preprocessing.MinMaxScaler() | anomaly.QuantileFilter(trees, q=0.8)


def audits():
    """The arguments of `ld50.audit`, by the name of the report."""
    dbscan, small = DBSCAN(eps=0.8, min_samples=6), ld50.Threat(budget=60)
    scaled = make_pipeline(StandardScaler(), lof())
    return {
        "dbscan": audit_of(dbscan),
        "centroid": audit_of(ld50.OnlineCentroid(rule="oldest", window=20)),
        "centroid-nearest": audit_of(recipe("centroid", rule="nearest", window=20), threat=small),
        "range-checked": audit_of(ld50.RangeChecked(scaled, {0: (-5, 5), 1: (-5, 5)})),
        "partitioned": audit_of(ld50.Partitioned(lof(), partitions=3), threat=small),
        "vetted-clusters": audit_of(ld50.VettedClusters(dbscan, min_size=20)),
        "leashed-centroid": audit_of(ld50.LeashedCentroid(window=20), threat=small),
        "rollback-centroid": audit_of(ld50.RollbackCentroid(0.3, 10, window=20), threat=small),
        "generic": audit_of(scaled, threat=small),
        "neighbours": audit_of(KNN(contamination=0.05)),
        "histograms": audit_of(recipe("hbos"), points_in_range, threat=ld50.Threat(in_range=True)),
        "stream": audit_of(half_space_trees(), threat=small),
        "text-columns": audit_of(recipe("dbscan", "minmax", frozen=True, min_samples=6), flows),
        "sparse": audit_of(dbscan, sparse_points),
        "studies": audit_of(dbscan, knowledge=1, collusion=True, versus=["lof"], threat=small),
    }


def write_files(folder, version):
    data, attacks = flows()
    data.to_csv(folder / "train.csv", index=False, lineterminator="\n")
    attacks.to_csv(folder / "attacks.csv", index=False, lineterminator="\n")
    labelled = pd.concat([data.assign(label="normal"), attacks.assign(label=["slow", "flood"])])
    labelled.to_csv(folder / "flows.csv", index=False, lineterminator="\n")

    values = 10 + np.arange(144) % 12 + random().normal(0, 0.3, 144) + 9 * (np.arange(144) == 100)
    hours = pd.date_range("2024-01-01", periods=144, freq="h")
    latency = pd.DataFrame({"timestamp": hours, "value": values.round(2)})
    latency.to_csv(folder / "latency.csv", index=False, lineterminator="\n")

    line = b'192.0.2.1 - - [17/May/2015:10:05:00 +0000] "GET /item?id=%s HTTP/1.1" 200 5\n'
    (folder / "access.log").write_bytes(b"".join(line % b"%d" % (n * 7919) for n in range(60)))
    (folder / "attacks.log").write_bytes(line % b"~~~~")
    shutil.copy(FIXTURES / version / "ld50.toml", folder)
