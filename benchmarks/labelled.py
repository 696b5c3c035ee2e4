"""Public data sets with labels, as normal rows and attacks."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.io import loadmat

from ld50.papers.measuring import find_file

NAMES = ("KDD", "thyroid", "cardio")
# Duration, bytes each way, and five counts of recent connections, numbered from 1.
KDD_TRAFFIC = [1, 5, 6, 23, 24, 32, 33, 36]


def labelled(folder, name, rows, rng):
    """At most `rows` random normal rows, and the attacks in random order, with their classes."""
    features, classes = _table(folder, name)
    order = rng.permutation(len(features))
    normal, attacks = order[classes[order] == "normal"], order[classes[order] != "normal"]
    turns = pd.Series(attacks).groupby(classes[attacks]).cumcount()
    attacks = attacks[np.argsort(turns.to_numpy(), kind="stable")]  # even over the classes
    return features[normal[:rows]], features[attacks], classes[attacks]


def kdd_file(folder):
    return find_file(folder, "KDD Cup '99", "kddcup.data_10_percent.gz")


def kdd_table(folder):
    """Every row, with the columns numbered from 1. The label is column 42."""
    return pd.read_csv(kdd_file(folder), names=range(1, 43))


@cache
def _table(folder, name):
    if name == "KDD":
        table = kdd_table(folder).drop_duplicates()
        return np.log1p(table[KDD_TRAFFIC].to_numpy(float)), table[42].str.rstrip(".").to_numpy()
    if name == "thyroid":
        arrays = np.load(next(folder.rglob("38_thyroid.npz")))
    else:
        arrays = loadmat(next(folder.rglob("cardio.mat")))
    return arrays["X"].astype(float), np.where(arrays["y"].ravel() == 0, "normal", "anomaly")
