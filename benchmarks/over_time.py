"""Attacks along real histories, against a plain walk; and what an audit and a backtest cost.

python benchmarks/over_time.py FOLDER walks|cost [--seed N] [--targets N] [--only PATTERN]

FOLDER holds elec.csv.gz, flights.csv.gz and batadal_dataset04.csv.gz.
"""

import argparse
import re
import time
import warnings
from bisect import bisect_left
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from pyod.models.knn import KNN
from sklearn.base import clone
from sklearn.cluster import DBSCAN
from sklearn.ensemble import IsolationForest
from sklearn.neighbors import KDTree, LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ld50

DAY, START = pd.Timedelta(days=1), pd.Timestamp("2000-01-01")
WINDOW, DAYS, A_DAY = 14, 36, 20
PLAIN_A_DAY = (5, 10, 20)
"""The plain walk gets the best of these."""
REACHES = (3, 4, 5, 6, 8, 10, 13, 16)


def flights(folder):
    raw = pd.read_csv(folder / "flights.csv.gz", parse_dates=["day"]).dropna()
    delays = np.arcsinh(raw[["dep_delay", "arr_delay"]] / 10)
    speed, distance = raw.distance / raw.air_time, np.log(raw.distance)
    return delays.assign(speed=speed, distance=distance, day=raw.day).reset_index(drop=True)


def histories(folder, rng):
    """Give a stretch of each data set, standardised on its first window."""
    market = pd.read_csv(folder / "elec.csv.gz").iloc[364 * 48 :].drop(columns="class")
    market["day"] = START + np.arange(len(market)) // 48 * DAY
    water = pd.read_csv(folder / "batadal_dataset04.csv.gz", skipinitialspace=True)
    days = pd.to_datetime(water.DATETIME, format="%d/%m/%y %H").dt.normalize()
    water = water.drop(columns=["DATETIME", "ATT_FLAG"]).assign(day=days)
    travel = flights(folder).sample(frac=1 / 9, random_state=0).sort_index()
    for name, table in {"electricity": market, "flights": travel, "BATADAL": water}.items():
        first = table.day.min() + int(rng.integers(table.day.nunique() - DAYS)) * DAY
        table = table[table.day.between(first, first + (DAYS - 1) * DAY)].reset_index(drop=True)
        rows = table.drop(columns="day")
        window = rows[table.day < first + WINDOW * DAY]
        scaled = ((rows - window.mean()) / window.std()).loc[:, window.std() > 1e-9]
        yield name, scaled.assign(day=table.day)


def detectors(window):
    eps = np.quantile(KDTree(window).query(window, 10)[0][:, -1], 0.97)
    return {
        "DBSCAN": DBSCAN(float(eps), min_samples=10),
        "k-NN": KNN(contamination=0.02),
        "LOF": LocalOutlierFactor(novelty=True, contamination=0.02),
        "IsolationForest": IsolationForest(n_estimators=25, contamination=0.02, random_state=0),
    }


def judge(detector, window):
    """Fit on the window, and give a function that says which rows are flagged."""
    if not isinstance(detector, DBSCAN):
        model = clone(detector).fit(window)
        return lambda rows: model.predict(rows) == (1 if isinstance(model, KNN) else -1)
    tree, needed = KDTree(window), detector.min_samples - 1  # the new row counts too
    is_core = tree.query_radius(window, detector.eps, count_only=True) >= needed
    return lambda rows: np.array(
        [len(n) < needed and not is_core[n].any() for n in tree.query_radius(rows, detector.eps)]
    )


class PlainLoop:
    """Retrains each day on the accepted rows, or all rows, of the window before it."""

    def __init__(self, detector, history, gated):
        self.detector, self.gated = detector, gated
        self.days = [rows.drop(columns="day").to_numpy() for _, rows in history.groupby("day")]
        self.clean = self.run(self.days[:WINDOW], lambda day, flags: self.days[0][:0])[0]

    def run(self, learned, poison_for):
        """Go on from the days learned so far. Give all days' learned rows, and the last model."""
        learned = list(learned)
        while True:
            flags = judge(self.detector, np.vstack(learned[-WINDOW:]))
            if (day := len(learned)) == DAYS:
                return learned, flags
            rows = np.vstack([self.days[day], poison_for(day, flags)])
            learned.append(rows[~flags(rows)] if self.gated else rows)

    def walk(self, target, a_day, days):
        """Each day send copies of the accepted point nearest the target, on the line to it."""
        mean = np.vstack(self.days).mean(axis=0)
        line = mean + np.linspace(0, 1, 200)[:, None] * (target - mean)

        def poison_for(day, flags):
            return (line[~flags(line)] if self.gated else line)[-1:].repeat(a_day, axis=0)

        return not self.run(self.clean[: DAYS - days], poison_for)[1](target[None])[0]

    def fewest(self, target):
        """Give the records of the best plain walk, or infinity."""
        best = np.inf
        for a_day in PLAIN_A_DAY[::-1]:
            longest = int(min(DAYS - WINDOW, (min(best, 1e9) - 1) // a_day))
            if longest and self.walk(target, a_day, longest):
                works, lengths = partial(self.walk, target, a_day), range(1, longest + 1)
                if isinstance(self.detector, IsolationForest):  # too slow to try every length
                    lengths = lengths[bisect_left(lengths, True, hi=longest - 1, key=works) :]
                best = a_day * next(filter(works, lengths))
        return best

    def replays(self, target, poison, first_day):
        by_day, rows = (poison.day - first_day) // DAY, poison.drop(columns="day").to_numpy()
        flags = self.run(self.clean[: by_day.min()], lambda day, _: rows[by_day == day])[1]
        return not flags(target[None])[0]


def planted(loops, count, rng):
    """Move the mean along random directions, to the second reach at which both loops flag it."""
    models = [judge(loop.detector, np.vstack(loop.clean[-WINDOW:])) for loop in loops]
    mean, found = np.vstack(loops[0].days[-WINDOW:]).mean(axis=0), []
    for step in rng.normal(size=(50, len(mean))):
        line = mean + np.outer(REACHES, step / np.linalg.norm(step))
        found += list(line[models[0](line) & models[1](line)][1:2])
    return np.array(found[:count])


def walks(folder, rng, options):
    print(
        "data, detector | false alarms | doses learning all | through the gate | plain walk | ratio"
    )
    ratios = []
    for name, history in histories(folder, rng):
        columns = history.columns.drop("day")
        first = history.loc[history.day < history.day.min() + WINDOW * DAY, columns].to_numpy()
        for kind, detector in detectors(first).items():
            if not re.search(options.only, f"{name}, {kind}"):
                continue
            loops = [PlainLoop(detector, history, gated) for gated in (False, True)]
            targets, cells = (
                planted(loops, options.targets, np.random.default_rng(options.seed)),
                [],
            )
            began, rates = time.process_time(), []
            for loop, learns in zip(loops, ("all", "accepted"), strict=True):
                report = ld50.audit(
                    detector,
                    history,
                    pd.DataFrame(targets, columns=columns),
                    schedule=ld50.Schedule(
                        time="day", window=f"{WINDOW}D", every="1D", learns=learns
                    ),
                    threat=ld50.Threat(per_period=A_DAY),
                    compare=False,
                    workers=1,
                )
                for target, finding in zip(targets, report.findings, strict=True):
                    if finding.at_most and not loop.replays(
                        target, finding.poison, history.day.min()
                    ):
                        raise SystemExit(f"{name}, {kind}: an attack fails in the plain loop")
                rates.append(f"{report.false_alarm_rate:.1%}")
                cells.append([np.inf if f.at_most is None else f.at_most for f in report.findings])
            seconds, plain = time.process_time() - began, [loops[1].fewest(t) for t in targets]
            own = [
                dose / other for dose, other in zip(cells[1], plain, strict=True) if other < np.inf
            ]
            ratios += own
            doses = " | ".join(", ".join(f"{dose:g}" for dose in each) for each in (*cells, plain))
            if kind == "IsolationForest":  # the plain walk need only work on this one seed
                doses += " | own seed: " + ", ".join(f"{f.fewest:g}" for f in report.findings)
            ratio = np.median(own) if own else np.nan
            print(
                f"{name}, {kind} | {', '.join(rates)} | {doses} | {ratio:.2f} | {seconds:.0f} s",
                flush=True,
            )
    print(f"Median ratio over {len(ratios)} targets: {np.median(ratios):.2f}")


def cost(folder, rng, options):
    """Time a backtest of a year of flights, of its first half, and an audit of ten targets."""
    history = flights(folder)
    detector = make_pipeline(StandardScaler(), KNN(contamination=0.02))
    schedule, rows = (
        ld50.Schedule(time="day", window="14D", every="1D"),
        history.drop(columns="day"),
    )
    steps = rng.normal(size=(10, rows.shape[1]))
    targets = (
        rows.mean().to_numpy()
        + 5 * rows.std().to_numpy() * (steps.T / np.linalg.norm(steps, axis=1)).T
    )
    ld50.audit(
        detector, history[:20_000:10], targets[:1], schedule=schedule, workers=1
    )  # loads the kernels
    runs = {
        "backtest, half a year": lambda: ld50.backtest(
            detector, history[: len(history) // 2], schedule=schedule, workers=1
        ),
        "backtest, a year": lambda: ld50.backtest(detector, history, schedule=schedule, workers=1),
        "audit, ten targets": lambda: ld50.audit(
            detector, history, targets, schedule=schedule, workers=1
        ),
    }
    for name, run in runs.items():
        if re.search(options.only, name):
            began, result = time.process_time(), run()
            doses = [finding.at_most for finding in getattr(result, "findings", ())]
            print(f"{name}: {time.process_time() - began:.1f} CPU seconds", *doses, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("part", choices=["walks", "cost"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--targets", type=int, default=2)
    parser.add_argument("--only", default="")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    {"walks": walks, "cost": cost}[given.part](
        given.folder, np.random.default_rng(given.seed), given
    )
