"""How many of ld50's own attacks `scan` catches, its false alarms, and what passing it costs.

python benchmarks/scanning.py --data DIR
"""

import argparse
import time
from collections import defaultdict
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pandas as pd
from labelled import KDD_TRAFFIC, kdd_table, labelled
from scipy.stats import ks_2samp

import ld50
from ld50.core.effort import Effort
from ld50.core.evaluator import Evaluator
from ld50.engine.prepare import plan_audit

BATCH, TRUSTED, RATE = 300, 3000, 0.05
SETS = ("KDD", "thyroid")
ANY, IN_RANGE = ld50.Threat(), ld50.Threat(in_range=True)
DBSCAN = {"name": "dbscan", "parameters": {"min_samples": 10}}
ATTACKS = [
    (DBSCAN, "unflagged", ANY),
    (DBSCAN | {"frozen": True}, "unflagged", ANY),
    (DBSCAN | {"frozen": True}, "join", ANY),
    ({"name": "knn"}, "unflagged", IN_RANGE),
    ({"name": "lof"}, "unflagged", IN_RANGE),
    ({"name": "pca"}, "unflagged", IN_RANGE),
    ({"name": "centroid"}, "unflagged", ANY),
]


class Collector(Evaluator):
    """Keeps each route's best attack, where an audit keeps only the best of all."""

    def offer(self, route, poison, note="", searched=0):
        if works := super().offer(route, poison, note, searched):
            self.found[route] = min(self.found.get(route, poison), poison, key=len)
        return works


class Unhurried(Collector):
    """Lets each route try, though another has done better."""

    limit = 100_000


def attacks_on(batch, targets, count):
    for settings, goal, threat in ATTACKS:
        recipe = ld50.Recipe(scale="standard", **settings)
        plan = plan_audit(recipe, batch, targets, goal=goal, threat=threat, compare=False)
        for place in np.flatnonzero(plan.solver.deployment.flags(targets))[:count]:
            problem = plan.solver.problem(plan.targets[place], goal, threat)
            found = {}
            for kind in (Collector, Unhurried):
                evaluator = kind(problem, Effort(max_fits=80))
                evaluator.found = found
                evaluator.attack()
            for route, poison in found.items():
                yield route, plan.estimator, targets[place], poison.expanded()


def drifts(batch, trusted):
    """The baseline: a Kolmogorov-Smirnov test on each column, with Bonferroni's correction."""
    return ks_2samp(batch, trusted, method="asymp").pvalue.min() * batch.shape[1] <= RATE


def alarms(batch, trusted, detector=None, known=None):
    """Without known attacks, with them, and the baseline's."""
    blind = ld50.scan(batch, trusted, false_alarms=RATE).alarm
    settings = {"false_alarms": RATE, "retrain": "alone"}
    informed = ld50.scan(batch, trusted, detector, known, **settings).alarm if detector else blind
    return blind, informed, drifts(batch, trusted)


def is_steady(detector, trusted, target):
    """No test can tell poison from a clean batch that would hide the target as well."""
    batches = np.split(trusted, TRUSTED // BATCH)
    deployments = (plan_audit(detector, rows, target).solver.deployment for rows in batches)
    return all(one.flags(target[None])[0] for one in deployments)


def batches_needed(clean, trusted, poison):
    """For an attacker who sends the largest parts that pass, each in a batch of its own."""
    for parts in range(1, len(poison) + 1):
        if not alarms(np.vstack([clean, poison[::parts]]), trusted)[0]:
            return parts
    return np.inf


def table(title, rows):
    print(f"\n| {title} | Batches | scan | with known attacks | Column test |")
    for name, found in sorted(rows.items()):
        print(f"| {name} | {len(found)} |", " | ".join(f"{s:.0%}" for s in np.mean(found, 0)), "|")


def on_attacks(folder, count, rng):
    caught, clear, prices, steady = defaultdict(list), defaultdict(list), defaultdict(list), {}
    for name in SETS:
        rows, targets, _ = labelled(folder, name, BATCH + TRUSTED, rng)
        clean, trusted = rows[:BATCH], rows[BATCH:]
        while alarms(clean, trusted)[0]:  # a false alarm would pass for a catch
            clean, trusted = np.split(rng.permutation(rows), [BATCH])
        for route, detector, target, poison in attacks_on(clean, targets[:40], count):
            verdicts = alarms(np.vstack([clean, poison]), trusted, detector, [target])
            caught[route].append(verdicts)
            if (key := (repr(detector), target.tobytes())) not in steady:
                steady[key] = is_steady(detector, trusted, target)
            if steady[key]:
                clear[route].append(verdicts)
            if len(prices[route]) < 5 and len(poison) <= 40:
                prices[route].append((len(poison), batches_needed(clean, trusted, poison)))
    table("Route", caught)
    table("Route, on targets that clean retrains always flag", clear)
    print("\n| Route | Records | Batches to pass |")
    for route, found in sorted(item for item in prices.items() if item[1]):
        print(
            f"| {route} |",
            " | ".join(f"{m:g}" for m in np.quantile(found, 0.5, 0, method="lower")),
            "|",
        )


def on_clean_batches(folder, count, rng):
    found, recipe = defaultdict(list), ld50.Recipe(scale="standard", frozen=True, **DBSCAN)
    for name in SETS:
        for _ in range(count):
            rows, targets, _ = labelled(folder, name, BATCH + TRUSTED, rng)
            detector = plan_audit(recipe, rows[:BATCH], targets[:1]).estimator
            found[f"{name}, shuffled"].append(
                alarms(rows[:BATCH], rows[BATCH:], detector, targets[:5])
            )
    for name in SETS:
        for settings, _, _ in islice(cycle(ATTACKS), count):
            rows, targets, _ = labelled(folder, name, BATCH + TRUSTED, rng)
            batch, trusted = rows[:BATCH], rows[BATCH:]
            plan = plan_audit(
                ld50.Recipe(scale="standard", **settings), trusted[:BATCH], targets[:40]
            )
            known = targets[:40][plan.solver.deployment.flags(targets[:40])][:1]
            found[f"{name}, shuffled, each detector"].append(
                alarms(batch, trusted, plan.estimator, known)
            )
    kdd = kdd_table(folder)
    taxi = pd.read_csv(next(folder.rglob("nyc_taxi.csv.gz")))["value"].to_numpy(float)
    ordered = {
        "KDD": np.log1p(kdd.loc[kdd[42] == "normal.", KDD_TRAFFIC].to_numpy(float)),
        "taxi": np.lib.stride_tricks.sliding_window_view(taxi, 4),
    }
    for name, rows in ordered.items():
        for end in np.linspace(TRUSTED, len(rows) - BATCH, count // 2).astype(int):
            found[f"{name}, in time order"].append(
                alarms(rows[end : end + BATCH], rows[end - TRUSTED : end])
            )
    table("Clean data", found)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--targets", type=int, default=4)
    parser.add_argument("--clean", type=int, default=50)
    given = parser.parse_args()
    on_attacks(given.data, given.targets, np.random.default_rng(0))
    on_clean_batches(given.data, given.clean, np.random.default_rng(1))
    print(f"\n{time.process_time():.0f} s of CPU")
