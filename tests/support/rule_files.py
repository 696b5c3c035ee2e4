"""Rule files and series for tests, and promtool's verdict on them by way of its own alert tests."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

ADAPTIVE = Path(__file__).parents[1] / "fixtures/prometheus/adaptive.yml"
ZSCORE = "load > avg_over_time(load[3h] offset 5m) + 3 * stddev_over_time(load[3h] offset 5m)"

needs_promtool = pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is missing")


def rule_file(folder, *rules, **fields):
    """Write one group. A rule that is given as text is the alert High, with these fields."""
    rules = [{"alert": "High", "expr": r, **fields} if isinstance(r, str) else r for r in rules]
    (path := folder / "rules.yml").write_text(
        json.dumps({"groups": [{"name": "a", "rules": rules}]}, ensure_ascii=False)
    )
    return path


def metric(samples=80, seed=0, name="load", start="2024-01-01"):
    values = np.random.default_rng(seed).normal(100, 3, samples)
    return pd.Series(values, pd.date_range(start, periods=samples, freq="5min"), name=name)


def after(series, values):
    times = pd.date_range(series.index[-1], periods=len(values) + 1, freq="5min")[1:]
    return pd.Series(values, times, float, series.name)


def plain_firing(path, *series, alert="High", order=()):
    """Say when an alert fires, by expecting none at each evaluation, with the file as it is."""
    inputs = [{"series": one.name, "values": " ".join(map(repr, one.tolist()))} for one in series]
    every = 1 if "interval: 1m" in Path(path).read_text() else 5
    minutes = range(0, 5 * len(series[0]), every)
    checks = [{"alertname": alert, "eval_time": f"{at}m"} for at in minutes]
    test = {"interval": "5m", "input_series": inputs, "alert_rule_test": checks}
    plan = {
        "rule_files": [str(path)],
        "evaluation_interval": f"{every}m",
        "group_eval_order": order,
    }
    command = ["promtool", "test", "rules", "/dev/stdin"]
    text = json.dumps({**plan, "tests": [test]})
    said = subprocess.run(command, input=text, capture_output=True, text=True)
    times = re.findall(r"alertname: \w+, time: (\w+),", said.stderr)
    assert times or said.returncode == 0, said.stderr
    firing = np.zeros(len(series[0]), bool)
    firing[[pd.Timedelta(time.replace("d", "D")) // pd.Timedelta("5min") for time in times]] = True
    return firing
