"""The normal rows and attack instances that each experiment draws from."""

import warnings
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.preprocessing import MinMaxScaler

from ld50.core.arrays import Floats
from ld50.core.errors import InputError
from ld50.core.source import ReadOptions
from ld50.data.files import read_table
from ld50.data.series import SeriesFeatures, read_series, yahoo_stand_in
from ld50.data.series.yahoo import PERIODS, yahoo_labels
from ld50.papers.dbscan.published import KDD, ROWS, SERIES_EPS
from ld50.papers.measuring import find_file, find_files

KDD_CANDIDATES = 60
"""Attack rows drawn for each seed. A series has few marked rows, and all are candidates."""

STAND_IN, YAHOO = "stand-in for Yahoo A4", "Yahoo A4"
_STAND_IN_SERIES = 100  # as many as the A4 benchmark has
_KDD_COLUMNS = 42
# With the steps in a day of each.
_NAB_SERIES = {
    "ec2_cpu_utilization_825cc2": 288,
    "ec2_request_latency_system_failure": 288,
    "machine_temperature_system_failure": 288,
    "nyc_taxi": 48,
    "rds_cpu_utilization_cc0c53": 288,
}


class NoNetworkError(InputError):
    """The data had to be fetched, and could not be."""


@dataclass(frozen=True, eq=False)
class Pool:
    """The rows of one experiment: one kind of attack, and the normal rows beside it."""

    attack: str
    group: str
    """A key of `KDD`, or "series"."""
    eps: float
    normal: Floats
    attacks: Floats

    def __post_init__(self) -> None:
        if len(self.normal) < ROWS or not len(self.attacks):
            raise InputError(
                f"The experiment on {self.attack} needs {ROWS} normal rows and an attack, and the "
                f"data has {len(self.normal):,} and {len(self.attacks):,}."
            )

    def draw(self, seed: int) -> tuple[Floats, Floats]:
        """Draw training rows and candidate targets, scaled together to [0, 1] once and for all."""
        rng = np.random.default_rng(seed)
        normal = rng.choice(self.normal, ROWS, replace=False)
        candidates = rng.permutation(self.attacks)
        if self.group in KDD:
            candidates = candidates[:KDD_CANDIDATES]
        scaler = MinMaxScaler().fit(np.vstack([normal, candidates]))
        return scaler.transform(normal), scaler.transform(candidates)


def kdd_pools(folder: Path | None) -> list[Pool]:
    """Make a pool for each attack from KDD Cup '99's distinct rows, in the folder or fetched."""
    table = (_fetched_kdd() if folder is None else _stored_kdd(folder)).drop_duplicates()
    labels = table.iloc[:, -1].astype(str).str.removesuffix(".").to_numpy()
    pools = []
    for name, group in KDD.items():
        rows = table.iloc[:, np.subtract(group.features, 1)].to_numpy(np.float64)
        normal = rows[labels == "normal"]
        pools += [Pool(a, name, group.eps, normal, rows[labels == a]) for a in group.efforts]
    return pools


def series_pools(folder: Path | None) -> list[Pool]:
    """Make a pool of Yahoo's change points, or the stand-in's, and one for each NAB series."""
    if a4 := find_files(folder, "A4Benchmark-TS*.csv*"):
        name, collection = YAHOO, [_a4_series(path) for path in a4]
    else:
        name, collection = STAND_IN, [_stand_in(seed) for seed in range(_STAND_IN_SERIES)]
    pools = [_series_pool(name, collection, PERIODS, "changepoint")]
    windows = find_files(folder, "combined_windows.json")
    for stem, day in _NAB_SERIES.items():
        for path in find_files(folder, f"{stem}.csv*")[:1] if windows else ():
            series = read_series(path, labels=windows[0])
            pools.append(_series_pool(f"NAB {stem}", [series], (day,), "anomaly"))
    return pools


def _series_pool(name: str, collection: list[Any], periods: tuple[int, ...], kind: str) -> Pool:
    """Pool the series' steps, each as its value, its change and its seasonal residual."""
    features = SeriesFeatures(periods)
    rows = np.vstack([features.fit_transform(series[["value"]]) for series in collection])
    labels = np.concatenate([series["label"].iloc[features.differences :] for series in collection])
    return Pool(name, "series", SERIES_EPS, rows[labels == "normal"], rows[labels == kind])


def _a4_series(path: Path) -> Any:
    series = read_series(path)
    if list(series.columns) != ["value", "label"]:
        raise InputError(f"{path} lacks the columns of an A4 file. Use it as Yahoo supplies it.")
    return series


def _stand_in(seed: int) -> Any:
    series = yahoo_stand_in(seed=seed)
    return series.assign(label=yahoo_labels(series, STAND_IN))


def _stored_kdd(folder: Path) -> Any:
    path = find_file(folder, "KDD Cup '99", "kddcup.data_10_percent*", "kddcup.data*")
    table = read_table(path, ReadOptions(label=_KDD_COLUMNS))
    if table.frame.shape[1] != _KDD_COLUMNS:
        raise InputError(f"{path} does not have KDD's 41 features and label. Use it as published.")
    return table.frame


def _fetched_kdd() -> Any:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Retry downloading")
            rows, labels = datasets.fetch_kddcup99(return_X_y=True, n_retries=1)
    except (OSError, HTTPException) as error:
        raise NoNetworkError(
            f"KDD Cup '99 could not be fetched ({getattr(error, 'reason', error)}).",
            mend="Put kddcup.data_10_percent.gz, from the UCI KDD Archive, in a folder and give "
            "{data}.",
        ) from None
    return pd.DataFrame(rows).assign(label=labels.astype(bytes).astype(str))
