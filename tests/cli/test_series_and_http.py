import json

import numpy as np
import pandas as pd
import pytest
from traffic_samples import dump, odd_urls, shop_urls

import ld50
from ld50.cli import main
from ld50.data.series import yahoo_stand_in


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yahoo_stand_in(rows=300, outliers=2, change_points=1).to_csv("a4.csv", index=False)
    (tmp_path / "normal.txt").write_bytes(dump(shop_urls(60)))
    (tmp_path / "odd.txt").write_bytes(dump(odd_urls(2)))


@pytest.mark.parametrize(
    ("arguments", "note"),
    [
        ("a4.csv --period 24 --window 3 --scale standard --frozen", "altered sample"),
        ("normal.txt --targets odd.txt --ngram 2", "not requests"),
        ("normal.txt --targets odd.txt --trim-outliers 0.02 --project 0.95", "the projection."),
    ],
)
def test_an_audit_says_what_its_poison_is_and_verifies(arguments, note, capsys):
    assert main(["audit", *arguments.split(), "-d", "centroid", "--json", "report.json"]) == 0
    assert note in " ".join(capsys.readouterr().out.split())
    assert ld50.load_report("report.json").ld50 >= 1
    assert main(["verify", "report.json"]) == 0


def test_verify_notices_changed_labels(tmp_path):
    rows = [f"2024-03-01 {hour:02}:00:00,{90 * (hour in (9, 20)) + hour % 3}" for hour in range(24)]
    (tmp_path / "load.csv").write_text("\n".join(["timestamp,value", *rows]))

    def mark(*hours):
        times = [f"2024-03-01 {hour:02}:00:00" for hour in hours]
        (tmp_path / "labels.json").write_text(json.dumps({"real/load.csv": times}))

    mark(9, 20)
    options = "--nab-labels labels.json --differences 0 -d centroid --json report.json"
    assert main(["audit", "load.csv", *options.split()]) == 0
    assert main(["verify", "report.json"]) == 0
    mark(9)
    assert main(["verify", "report.json"]) == 1


@pytest.mark.parametrize("detector", ["dbscan", "centroid"])
def test_a_past_alert_is_a_target_with_its_row_and_its_features(detector):
    values = np.random.default_rng(0).uniform(90, 110, 120).round(1)
    values[90] = 200
    frame = pd.DataFrame({"at": pd.date_range("2024", periods=120, freq="h"), "load": values})
    frame[::-1].to_csv("load.csv", index=False)
    options = f"--series -d {detector} --budget 2 --no-compare --json report.json --poison p.csv"
    assert main(["audit", "load.csv", *options.split()]) == 0
    (past,) = [f for f in ld50.load_report("report.json").findings if f.name.startswith("row")]
    assert past.name == "row 30"
    assert past.target.decoded().iloc[0].to_dict() == {
        "load": 200,
        "load_change_1": 200 - values[89],
    }
    assert list(pd.read_csv("p.csv")) == ["target", "at", "load"]
    assert main(["verify", "report.json"]) == 0


def test_a_spreadsheets_serial_days_are_times_and_no_metric():
    days = 45304 + np.arange(60) / 24
    pd.DataFrame({"Time": days, "load": np.arange(60) % 3}).to_csv("load.csv", index=False)
    assert main(["audit", "load.csv", "-d", "zscore", "-p", "window=20", "--json", "r.json"]) == 0
    report = ld50.load_report("r.json")
    assert [metric.name for metric in report.series.metrics] == ["load"]
    assert report.findings[0].poison.index.isin(days).all()
