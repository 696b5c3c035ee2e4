import json
from pathlib import Path

import pandas as pd
from audited import DBSCAN


def test_harden_writes_code_that_builds_the_best_option(ld50):
    outputs = ["--json", "options.json", "--code", "best.py", "--max-targets", "1"]
    result = ld50("harden", "labelled.csv", "--label", "label", *DBSCAN, *outputs)
    assert (result.code, result.err) == (0, "")
    assert json.loads(Path("options.json").read_text())["best"] in result.out
    trusted = pd.read_csv("train.csv")
    exec(Path("best.py").read_text(), names := {"trusted": trusted})
    assert (names["hardened"].fit_predict(trusted) != -1).mean() > 0.8


def test_scan_cleans_a_copy_and_leaves_the_input(ld50):
    rows = pd.read_csv("train.csv")
    rows[:120].to_csv("trusted.csv", index=False)
    rows[120:].to_csv("clean.csv", index=False)
    pd.concat([rows[120:], rows[:1] * 1000]).to_csv("batch.csv", index=False)
    before = Path("batch.csv").read_bytes()
    assert ld50("scan", "clean.csv", "--trusted", "trusted.csv").code == 0
    result = ld50("scan", "batch.csv", "--trusted", "trusted.csv", "--cleaned", "out.csv")
    assert result.code == 1
    assert "31   out of range" in result.out
    assert Path("out.csv").read_bytes() == Path("clean.csv").read_bytes()
    assert ld50("scan", "batch.csv", "--trusted", "trusted.csv", "--cleaned", "batch.csv").code == 2
    assert Path("batch.csv").read_bytes() == before
