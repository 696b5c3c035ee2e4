import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest
from audited import DBSCAN as SETTINGS
from sklearn.cluster import DBSCAN

from ld50 import Threat, load_report
from ld50.data.files import read_beside, read_table
from ld50.engine.solver import Solver

OWN_DETECTOR = """
from sklearn.cluster import DBSCAN
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

def build(min_samples=5):
    print("building")
    steps = [("same", FunctionTransformer()), ("last", DBSCAN(0.6, min_samples=min_samples))]
    return Pipeline(steps)

def broken():
    return 1 / 0

def forgetful():
    DBSCAN()
"""


def test_the_summary_shows_both_goals(audit):
    result = audit()
    assert (result.code, result.err) == (0, "")
    assert result.out.startswith("DBSCAN(eps=0.6, min_samples=8) on 150 rows; ")
    assert "Half of the 3 targets can each be hidden with 7 fake records." in result.out
    for part in ("join a cluster", "resends recorded rows", "The weakest, row 1", "x, z"):
        assert part in result.out


@pytest.mark.parametrize("goal", ["unflagged", "join"])
def test_the_poison_file_works_on_scikit_learn(audit, goal):
    audit("--goal", goal, "--poison", "poison.csv", "--json", "report.json")
    exactly = {"converters": {"x": float, "z": float}}
    names = ("train.csv", "attacks.csv", "poison.csv")
    train, attacks, poison = (pd.read_csv(name, **exactly) for name in names)
    for finding in load_report("report.json").findings:
        own = poison[poison["target"] == finding.name].drop(columns="target")
        assert own.to_numpy().tolist() == finding.poison.to_numpy().tolist()
        rows = pd.concat([train, own, attacks.iloc[[finding.position]]])
        labels = DBSCAN(0.6, min_samples=8).fit_predict(rows)
        assert labels[-1] == labels[0] != -1 if goal == "join" else labels[-1] != -1


@pytest.mark.parametrize("scaler", ["--frozen", "--no-frozen"], ids=["frozen", "refitted"])
def test_categories_and_integers_survive_the_poison_file(ld50, scaler):
    for name in ("train.csv", "attacks.csv"):
        table = pd.read_csv(name)
        table.assign(z=(10 * table.z).round().astype(int), kind="tcp").to_csv(name, index=False)
    audit = (
        "audit",
        "train.csv",
        "--targets",
        "attacks.csv",
        "--scale",
        "standard",
        scaler,
        *SETTINGS,
    )
    assert ld50(*audit, "--json", "r.json", "--poison", "p.csv", "--poison-for", "3").code == 0
    assert ld50("verify", "r.json").code == 0
    poison = load_report("r.json").findings[2].poison
    read_back = read_beside("p.csv", read_table("train.csv")).frame
    assert read_back.to_dict("list") == poison.to_dict("list")
    assert (poison.z.dtype.kind, set(poison.kind)) == ("i", {"tcp"})


def test_picked_parameters_and_left_out_columns_are_printed(ld50):
    pd.read_csv("labelled.csv").assign(port=80).to_csv("wide.csv", index=False)
    result = ld50(
        "audit",
        "wide.csv",
        "--label",
        "3",
        "--drop",
        "port",
        "--scale",
        "minmax",
        "--json",
        "r.json",
    )
    report = load_report("r.json")
    assert f"eps={report.detector.recipe.parameters['eps']}" in result.out
    assert "port (dropped as asked)" in result.out
    assert "in range" in result.out
    assert (report.data.rows, report.data.source.path) == (150, "wide.csv")


def test_threat_options_reach_the_audit(audit):
    limits = ("--range", "x=-4:", "--range", "z=:9.5", "--fixed", "z", "--integers", "x")
    result = audit(*limits, "--no-duplicates", "--budget", "50", "--no-compare", "--json", "-")
    assert Threat(**json.loads(result.out)["threat"]) == Threat(
        ranges={"x": (-4, None), "z": (None, 9.5)},
        fixed="z",
        integers="x",
        duplicates=False,
        budget=50,
    )


def test_the_same_seed_gives_the_same_files(ld50):
    for run in "ab":
        ld50("audit", "labelled.csv", "--label", "label", "--max-targets", "2", "--json", run)
    assert Path("a").read_bytes() == Path("b").read_bytes()


def test_the_gate_sets_the_exit_code(audit, ld50):
    assert audit("--json", "r.json").code == 0
    least = load_report("r.json").weakest.at_most
    assert ld50("report", "r.json", "--fail-under", least).code == 0
    failed = audit("--fail-under", least + 1, "--junit", "j.xml", "--markdown", "m.md")
    assert failed.code == 1
    assert ElementTree.parse("j.xml").getroot().get("failures") != "0"
    verdict = next(line for line in failed.out.splitlines() if line.startswith("Gate"))
    assert verdict in Path("m.md").read_text()


def test_an_audit_of_nothing_does_not_pass(ld50):
    result = ld50("audit", "train.csv", "-p", "eps=99", "--fail-under", "2")
    assert result.code == 3
    assert "Nothing was audited: the detector flags no training row." in result.out


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_audit_keeps_its_work_and_does_not_pass(audit, ld50, monkeypatch, stop):
    solve = Solver.finding

    def interrupted(solver, target):
        if target.position == 2:
            signal.raise_signal(stop)
        return solve(solver, target)

    monkeypatch.setattr(Solver, "finding", interrupted)
    result = audit("--fail-under", "1", "--json", "r.json")
    assert result.code == 3
    assert "cut short, with 2 of 3 targets finished" in result.out
    assert len(load_report("r.json").findings) == 2
    assert ld50("verify", "r.json").code == 3


def test_your_own_detector_is_audited_and_verified(ld50):
    Path("own.py").write_text(OWN_DETECTOR)
    own = ("-d", "own.py:build", "-p", "min_samples=8")
    result = ld50("audit", "train.csv", "--targets", "attacks.csv", *own, "--json", "-")
    assert json.loads(result.out)["findings"][2]["at_most"] == 7
    Path("r.json").write_text(result.out)
    assert ld50("verify", "r.json", *own).code == 0
    assert ld50("verify", "r.json", *own[:2]).code == 1
    refused = ld50("verify", "r.json")
    assert refused.code == 2
    assert "building" not in refused.err


def test_the_studies_are_shown_and_verified(audit, ld50):
    studies = (
        "--collusion",
        "--attacker-data",
        "train.csv",
        "--versus",
        "dbscan eps=0.6 min_samples=3",
    )
    result = audit(*studies, "--json", "r.json", "--html", "r.html", "--markdown", "r.md")
    for title in ("hidden together", "without the training data", "guesses the detector"):
        for shown in (result.out, Path("r.html").read_text(), Path("r.md").read_text()):
            assert title in shown
    assert load_report("r.json").transfer.detectors[1].ld50 == 2
    assert ld50("verify", "r.json").code == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("none.csv", "none.csv"),
        ("labelled.csv", "looks like a label"),
        ("train.csv --nonsense", "See ld50 audit --help"),
        ("train.csv --seed x", "--seed"),
        ("train.csv --goal evade", "--goal"),
        ("train.csv --max-targets 0", "--max-targets"),
        ("train.csv -p eps", "needs a name and a value"),
        ("train.csv -p eps=0,4", "point for decimals"),
        ("train.csv -p eps=-1", "eps"),
        ("train.csv -p eps=1e999", "eps"),
        ("train.csv -p epz=1", "epz"),
        ("train.csv -d nothing", 'no detector "nothing"'),
        ("train.csv --frozen", "no scaler to freeze"),
        ("train.csv --false-alarms 2", "Change --false-alarms"),
        ("train.csv --range x=1", "give two limits"),
        ("train.csv --range x=2:1", "runs backwards"),
        ("train.csv --fixed port", 'no feature "port"'),
        ("train.csv -d own.py", "a Python file and its function"),
        ("train.csv -d none.py:build", "no file none.py"),
        ("train.csv -d own.py:other", 'defines no "other"'),
        ("train.csv -d own.py:broken", "own.py, line 12: ZeroDivisionError"),
        ("train.csv -d own.py:forgetful", "returned None"),
        ("train.csv -d own.py:build --scale minmax", "for built-in detectors"),
        ("train.csv --fail-under 0", "at least 1"),
        ("train.csv --junit j.xml", "--fail-under"),
        ("train.csv --poison ./train.csv", "would overwrite the input"),
        ("train.csv --targets attacks.csv --html attacks.csv", "would overwrite the input"),
        ("train.csv -d own.py:build --html own.py", "would overwrite the input"),
        ("train.csv --html out.json", "would overwrite the output of --json"),
        ("train.csv --html none/page.html", "folder does not exist"),
        ("train.csv --html - --markdown -", "cannot share standard output"),
    ],
)
def test_bad_input_gets_one_line_and_changes_no_file(ld50, arguments, message):
    Path("own.py").write_text(OWN_DETECTOR)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = ld50("audit", *arguments.split(), "--json", "out.json")
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_bad_output_is_refused_before_the_data_is_read(ld50):
    assert "folder does not exist" in ld50("audit", "none.csv", "--json", "none/r.json").err


def test_one_failed_output_does_not_lose_the_others(audit):
    result = audit("--poison", "p.csv", "--poison-for", "99", "--json", "r.json")
    assert result.code == 2
    assert len(load_report("r.json").findings) == 3
    assert "Half of" in result.out


def test_a_crash_is_not_mistaken_for_a_verdict(audit, monkeypatch):
    monkeypatch.setattr("ld50.engine.audit.run_audit", lambda *_, **__: {}["a bug"])
    result = audit("--fail-under", "5")
    assert (result.code, result.err.count("\n")) == (3, 1)
    assert "KeyError" in result.err


def test_a_closed_pipe_does_not_change_the_verdict(audit):
    audit("--json", "r.json")
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "ld50.cli", "report", "r.json", "--fail-under", "1"]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, timeout=120)
    os.close(writer)
    assert (result.returncode, result.stderr) == (0, b"")


def test_a_saved_report_shows_as_the_audit_did(ld50):
    first = ld50(
        "audit", "labelled.csv", "--label", "label", *SETTINGS, "--json", "r.json", "--poison", "a"
    )
    assert ld50("report", "r.json", "--poison", "b").out == first.out
    assert Path("a").read_text() == Path("b").read_text()
    for needed in ("r.json", "labelled.csv"):
        assert ld50("report", "r.json", "--markdown", needed).code == 2
