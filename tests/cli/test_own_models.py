"""Saved models, programs and models with only a score, from the command."""

import json
import os
import runpy
import shutil
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from manual import ROOT
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ld50 import Thresholded, load_report

AUDIT = ("audit", "train.csv", "--targets", "attacks.csv", "--no-compare", "--json", "r.json")
QUICK = (*AUDIT, "--max-refits", "12")


class Marking:
    """Makes a folder when it is unpickled."""

    def __reduce__(self):
        return os.mkdir, ("loaded",)


def test_a_saved_model_gives_the_report_of_the_same_code(ld50):
    model = make_pipeline(StandardScaler(), GaussianMixture(1))
    joblib.dump(model.fit(pd.read_csv("train.csv")), "model.joblib.gz")
    assert "give --false-alarms" in ld50(*AUDIT, "-d", "model.joblib.gz").err
    ld50(*QUICK, "-d", "gmm", "-p", "n_components=1", "--scale", "standard", "--false-alarms", 0.05)
    built_in, saved = load_report("r.json"), ("-d", "model.joblib.gz", "--false-alarms", 0.05)
    ld50(*QUICK, *saved)
    assert load_report("r.json").findings == built_in.findings
    assert built_in.weakest is not None
    assert "The report holds. Attacks replayed: 3." in ld50("verify", "r.json", *saved).out
    assert "not the detector" in ld50("verify", "r.json", *saved[:3], 0.1).out
    assert "would overwrite" in ld50(*AUDIT, *saved, "--html", "model.joblib.gz").err


@pytest.mark.parametrize("name", ["gmm", "kde", "kmeans", "reconstruction"])
def test_a_built_in_score_flags_its_share_and_verifies_with_no_detector(ld50, name):
    ld50(*AUDIT, "-d", name, "--false-alarms", 0.04, "--max-refits", 2)
    assert load_report("r.json").false_alarm_rate == 0.04
    result = ld50("verify", "r.json")
    assert (result.code in (0, 3), result.err) == (True, "")


def test_only_a_named_model_is_loaded(ld50, audit):
    joblib.dump(Marking(), "model.joblib")
    Path("ld50.toml").write_text('detector = "model.joblib"')
    assert audit("--json", "r.json").code == 0
    report = json.loads(Path("r.json").read_text())
    report["detector"]["recipe"]["name"] = report["detector"]["description"] = "model.joblib"
    Path("r.json").write_text(json.dumps(report))
    assert [ld50(command, "r.json").code for command in ("report", "verify")] == [0, 2]
    assert not Path("loaded").exists()
    Path("elsewhere").mkdir()
    Path("elsewhere/ld50.toml").write_text('detector = "../model.joblib"')
    ld50(*AUDIT, "--config", "elsewhere/ld50.toml")
    assert Path("loaded").exists()


def test_skops_builds_only_trusted_types(ld50):
    skops = pytest.importorskip("skops.io")
    skops.dump(Thresholded(GaussianMixture(1)), "model.skops")
    refused = ld50(*QUICK, "-d", "model.skops")
    assert (refused.code, refused.err.count("\n")) == (2, 1)
    assert "does not trust: ld50.estimators.thresholded.Thresholded" in refused.err
    ld50(*QUICK, "-d", "model.skops", *refused.err.split()[-2:])
    assert load_report("r.json").detector.description == "Thresholded(model=GaussianMixture())"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-d absent.pkl", "no such file"),
        ("-d torn.joblib", "torn.joblib cannot be loaded"),
        ("-d foreign.pkl", "No module named 'absent'. Its classes must be installed"),
        ("-d torn.skops", "Install ld50[skops]"),
        ("-d lof.joblib -p trust=a", "takes no -p trust"),
        ("-d lof.joblib --scale robust", "for built-in detectors"),
        ("-d lof.joblib --false-alarms 0.1", "a score and no rule"),
        ("--train-command cat", "needs both"),
        ("--command-folder .", "needs both"),
        ("--train-command cat --score-command cat -d dbscan", "not both"),
        ("--train-command cat --score-command cat -p eps=1", 'no parameter "eps"'),
        ("--train-command cat --score-command cat -p threshold=1 --false-alarms 0.1", "not both"),
        ("--train-command cat --score-command ./lof.joblib --html lof.joblib", "would overwrite"),
        ("--train-command false --score-command {model}", "ended with exit code 1"),
    ],
)
def test_a_mistake_is_one_line(ld50, monkeypatch, arguments, message):
    monkeypatch.setitem(sys.modules, "skops.io", None)
    joblib.dump(LocalOutlierFactor(novelty=True), "lof.joblib")
    for name in "torn.joblib", "torn.skops":
        Path(name).write_bytes(Path("lof.joblib").read_bytes()[:50])
    Path("foreign.pkl").write_bytes(b"cabsent\nDetector\n.")
    result = ld50(*AUDIT, *arguments.split())
    assert (result.code, result.err.count("\n")) == (2, 1)
    assert message in result.err


def test_a_torch_module_needs_only_a_share(ld50):
    pytest.importorskip("torch")
    Path("net.py").write_text(
        "from torch import nn\nnetwork = nn.Sequential(nn.Linear(2, 1), nn.Linear(1, 2))"
    )
    ld50(*AUDIT, "-d", "net.py:network", "--false-alarms", 0.04, "--max-refits", 1)
    report = load_report("r.json")
    assert report.false_alarm_rate == 0.04
    assert "torch" in report.versions


@pytest.mark.skipif(not shutil.which("perl"), reason="Perl is not installed")
def test_the_example_in_perl(ld50):
    shutil.copytree(ROOT / "examples", "examples")
    runpy.run_path("examples/ci/make_data.py")
    settings = ("-c", "examples/perl/ld50.toml", "--no-compare", "--json", "r.json")
    assert ld50("audit", *settings).code == 0
    data = pd.read_csv("examples/ci/train.csv").to_numpy()

    def is_flagged(rows, target):
        scores = np.abs((np.vstack([rows, target]) - rows.mean(0)) / rows.std(0)).max(axis=1)
        return scores[-1] > np.quantile(scores[:-1], 0.99)

    for finding in load_report("r.json").findings:
        assert is_flagged(data, finding.target.rows)
        assert not is_flagged(np.vstack([data, finding.poison]), finding.target.rows)

    assert "perl " not in Path("r.json").read_text()
    assert "A report holds no code" in ld50("verify", "r.json").err
    script = "examples/perl/detector.pl"
    commands = [
        f"--{job}-command=perl {script} {job} {{data}} {{model}}" for job in ("train", "score")
    ]
    verify = ("verify", "r.json", *commands, "--false-alarms", 0.01)
    assert ld50(*verify).code == 0
    Path(script).write_text("mkdir 'ran';")
    assert "not the detector that was audited" in ld50(*verify).out
    assert not Path("ran").exists()
