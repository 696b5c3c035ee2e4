"""The calls of promtool that an audit of rules takes, and what sharing a call saves.

python benchmarks/prometheus.py
"""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

import ld50
from ld50.detectors.prometheus.watch import Timed

SAMPLES, WINDOW, SHARED = 700, 289, 24
MEAN, SPREAD = "avg_over_time(load[1d] offset 5m)", "stddev_over_time(load[1d] offset 5m)"
RULES = {
    "z-score, `for: 15m`": (f"load > {MEAN} + 3 * {SPREAD}", "15m"),
    "z-score on both sides, no `for`": (f"abs(sum(load) - sum({MEAN})) / sum({SPREAD}) > 3", "0m"),
    "1.2 times the median, `for: 10m`": ("load > 1.2 * quantile_over_time(0.5, load[1d])", "10m"),
    "1.3 times yesterday, `for: 15m`": ("load > 1.3 * load offset 1d", "15m"),
}
FRAMEWORK = Path(__file__).parents[1] / "tests/fixtures/prometheus/adaptive.yml"


def cpu_seconds():
    """Of this process and of promtool."""
    return sum(os.times()[:4])


def rule_file(folder, expr, wait):
    path, rule = Path(folder, "rules.yml"), {"alert": "High", "expr": expr, "for": wait}
    path.write_text(json.dumps({"groups": [{"name": "band", "rules": [rule]}]}))
    return path


def plain_ride(values, peak):
    """The fewest last samples that hide the peak when each is put on the z-score's edge."""
    for count in range(len(values) - WINDOW):
        altered = np.append(values, peak)
        for at in range(len(values) - count, len(altered)):
            altered[at] = altered[at - WINDOW : at].mean() + 3 * altered[at - WINDOW : at].std()
        if altered[-1] >= peak:
            return count
    return None


def audited(name, path, series):
    with mock.patch("subprocess.run", wraps=subprocess.run) as run:
        start = cpu_seconds()
        report = ld50.audit(ld50.PrometheusRules(path), series[:SAMPLES], series[SAMPLES:])
    calls = sum("promtool" in str(call.args[0][0]) for call in run.call_args_list)
    doses = [bracket.at_most for bracket in report.findings[0].brackets]
    cells = [name, *doses, calls, report.fits, f"{cpu_seconds() - start:.1f} s"]
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def sharing(path, series):
    timed = Timed.of(series)
    watch = ld50.PrometheusRules(path).watch(series.name, timed)
    start = cpu_seconds()
    for _ in range(SHARED):
        watch.ask([timed], exact=True)
    middle = cpu_seconds()
    watch.ask([timed] * SHARED)
    print(
        f"{SHARED} candidates: {middle - start:.2f} s apart, {cpu_seconds() - middle:.2f} s shared"
    )


if __name__ == "__main__":
    values = np.append(np.random.default_rng(0).uniform(95, 105, SAMPLES), [160] * 6)
    times = pd.date_range("2024-01-01", periods=len(values), freq="5min")
    series = pd.Series(values, times, name='load{watch="api"}')
    with tempfile.TemporaryDirectory() as folder:
        sharing(rule_file(folder, *next(iter(RULES.values()))), series)
        ld50.audit(ld50.Band(), series)  # so that no row pays for the imports
        print("| Rules | Dose | Silently | Calls | Candidates | CPU time |")
        for name, rule in RULES.items():
            audited(name, rule_file(folder, *rule), series)
    audited(
        "A framework of 7 recording rules, evaluated every minute",
        FRAMEWORK,
        series.replace(160, 300),
    )
    print("Riding the z-score's edge in a plain loop:", plain_ride(values[:SAMPLES], 160))
