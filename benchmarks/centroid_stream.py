"""The detector's speed, and audits of it on the Shuttle data, alone and in mixed traffic."""

import time
from collections.abc import Callable

import numpy as np
import pandas as pd
from river import datasets, stats, utils

import ld50
from ld50.core.arrays import Floats

WINDOW, STREAM, RADIUS = 1000, 50_000, 6.0


def by_river_means(rows: Floats, records: list[dict[int, float]]) -> None:
    """Oldest-out from River's parts, which is the nearest thing that a library offers."""
    means = {key: utils.Rolling(stats.Mean, window_size=WINDOW) for key in records[0]}
    for turn, record in enumerate(records):
        squared = sum((record[key] - mean.get()) ** 2 for key, mean in means.items())
        if turn < WINDOW or squared <= RADIUS**2:
            for key, mean in means.items():
                mean.update(record[key])


def by_learn_one(rows: Floats, records: list[dict[int, float]]) -> None:
    detector = ld50.OnlineCentroid(radius=RADIUS, window=WINDOW)
    for record in records:
        detector.learn_one(record)


def by_partial_fit(rows: Floats, records: list[dict[int, float]]) -> None:
    ld50.OnlineCentroid(radius=RADIUS).fit(rows[:WINDOW]).partial_fit(rows[WINDOW:])


def updates() -> None:
    rows = np.random.default_rng(0).normal(size=(STREAM, 10))
    records = [dict(enumerate(row)) for row in rows.tolist()]
    ways: dict[str, Callable[[Floats, list[dict[int, float]]], None]] = {
        "River's rolling means": by_river_means,
        "`learn_one`": by_learn_one,
        "`partial_fit`": by_partial_fit,
    }
    print("| Way | Microseconds a record |\n| --- | --- |")
    for name, way in ways.items():
        way(rows[: WINDOW + 1], records[: WINDOW + 1])  # loads the kernels
        start = time.process_time()
        way(rows, records)
        print(f"| {name} | {1e6 * (time.process_time() - start) / STREAM:.2f} |")


def shuttle() -> None:
    table = pd.read_csv(datasets.Shuttle().path)
    print("\n| Rule | Rows | Share | Hidden | LD50 | Critical share | Noticed by | Seconds |")
    print("| --- " * 8 + "|")
    cases = [(rule, 1000, 1.0, 10) for rule in ("infinite", "average", "random", "nearest")]
    cases += [("oldest", 1000, share, 10) for share in (1.0, 0.5, 0.4, 0.3, 0.2)]
    for rule, rows, share, targets in [
        *cases,
        ("nearest", 1000, 0.05, 3),
        ("oldest", len(table), 1.0, 50),
    ]:
        detector, start = (
            ld50.Recipe(name="centroid", parameters={"rule": rule}, scale="standard", frozen=True),
            time.process_time(),
        )
        threat = ld50.Threat(share=share)
        report = ld50.audit(
            detector, table[:rows], label="anomaly", threat=threat, max_targets=targets, workers=1
        )
        seconds, hidden = time.process_time() - start, report.summaries[0]
        found = "not found" if report.ld50 is None else f"{report.ld50:,}"
        print(
            f"| {rule} | {report.data.rows:,} | {share:.0%} | {hidden.hidden} of {hidden.flagged} "
            f"| {report.ld50_at_least:,} to {found} | {median(report, 'critical_share', '.0%')} "
            f"| {median(report, 'noticed', ',.0f')} | {seconds:.1f} |",
            flush=True,
        )


def median(report: ld50.Report, key: str, form: str) -> str:
    values = [finding.figures[key].value for finding in report.findings if key in finding.figures]
    return format(np.median(values), form) if values else ""


if __name__ == "__main__":
    updates()
    shuttle()
