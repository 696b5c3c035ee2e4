"""A detector in awk, and its twin in NumPy."""

import numpy as np

import ld50

TRAIN = [
    *("awk", "-F,"),
    'NR > 1 { for (c = 1; c <= NF; c++) sum[c] += $c } END { for (c = 1; c <= NF; c++) printf "%.17g\\n", sum[c] / (NR - 1) }',  # noqa: E501
]
_DISTANCE = (
    "NR == FNR { mean[NR] = $1; next } "
    "FNR > 1 { d = 0; for (c = 1; c <= NF; c++) d += ($c - mean[c]) ^ 2; %s }"
)


def scoring(statement='printf "%.17g\\n", d'):
    """The command that runs the statement on each row's squared distance `d` from the mean."""
    return ["awk", "-F,", _DISTANCE % statement, "{model}", "{data}"]


def from_mean(contamination=0.05, **more):
    return ld50.Program(TRAIN, scoring(), contamination, **more)


def distances(data, rows):
    return ((rows - data.mean(axis=0)) ** 2).sum(axis=1)


def is_far(data, rows, contamination=0.05):
    return distances(data, rows) > np.quantile(distances(data, data), 1 - contamination)
