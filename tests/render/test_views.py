"""Every result is saved and shown in the same way, however it came to be."""

import json
import pickle
import subprocess
import sys

import pytest
from made_reports import report_with

import ld50
from ld50.core.results.findings import Route

REPORT = report_with((3, 3), (30, 30))
VERIFICATION = ld50.Verification(("row 0 is wrong",), 2, 1, complete=True, notes=("A note.",))


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (REPORT, "Half of the 2 targets"),
        (ld50.gate(REPORT, 5), "Gate at 5 records failed."),
        (VERIFICATION, "The report does not hold."),
    ],
    ids=["audit", "gate", "verify"],
)
def test_a_result_is_saved_and_shown(result, words, tmp_path):
    result.save(tmp_path / "result.json")
    saved = json.loads((tmp_path / "result.json").read_bytes())
    assert saved == json.loads(json.dumps({"format_version": 1, **result.to_dict()}))
    for view in (str(result), repr(result), result.to_markdown(), result.to_html()):
        assert words in view


def test_a_verification_prints_as_its_lines():
    assert str(VERIFICATION).splitlines() == list(VERIFICATION.lines())


def test_a_gate_stores_and_words_each_check():
    gate = ld50.gate(REPORT, 5)
    checks = [(c["finding"], c["outcome"], c["cause"]) for c in gate.to_dict()["checks"]]
    assert checks == [("row 0", "failed", "attacked"), ("row 1", "proved", "proved")]
    assert "Dose: 30 (exact). Target proved to need at least 5." in gate.to_markdown()


def test_python_users_read_keywords_and_their_own_text_unchanged():
    selection = REPORT.selection.model_copy(update={"left_out": 2, "dropped": {"invalid": 1}})
    odd = {"name": "row {0}", "label": "{latest}", "routes": (Route(name="{x", count=3),)}
    findings = tuple(finding.model_copy(update=odd) for finding in REPORT.findings * 6)
    report = REPORT.model_copy(update={"selection": selection, "findings": findings})
    gate = ld50.gate(report, 5)
    for text in (str(report), gate.to_markdown().replace("\\", "")):
        assert "left out by skip_invalid" in text
        assert "row {0} ({latest})" in text
        assert "--" not in text


def test_an_unpickled_report_prints_without_the_detectors_or_matplotlib():
    script = (
        "import pickle, sys; print(pickle.load(sys.stdin.buffer));"
        "assert not {'sklearn', 'numba', 'matplotlib'} & set(sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps(REPORT), capture_output=True, check=True
    )
    assert done.stdout.decode().splitlines() == str(REPORT).splitlines()
