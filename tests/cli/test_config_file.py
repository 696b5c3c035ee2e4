from pathlib import Path

import pytest

from ld50 import load_report

SETTINGS = """
data = "../labelled.csv"
label = 3
normal = "normal"
in-range = true
max_targets = 2
param = { eps = 0.6, min_samples = 8 }
range = { x = [-1, inf], z = "-2:2" }

[audit]
json = "report.json"
"""


@pytest.fixture
def settings(ld50):
    Path("repository").mkdir()
    path = Path("repository/ld50.toml")
    path.write_text(SETTINGS, encoding="utf-8-sig")
    return path


def test_a_file_gives_what_the_options_give(ld50, settings):
    assert ld50("audit", "--config", settings).code == 0
    typed = (
        "repository/../labelled.csv --label 3 --normal normal --in-range --max-targets 2 "
        "-p eps=0.6 -p min_samples=8 --range x=-1: --range z=-2:2 --json typed.json"
    )
    ld50("audit", *typed.split())
    assert Path("repository/report.json").read_text() == Path("typed.json").read_text()


def test_typed_options_win_and_parameters_merge(ld50, settings):
    ld50("audit", "-p", "min_samples=4", "-c", settings, "--no-in-range")
    report = load_report("repository/report.json")
    assert report.detector.recipe.parameters == {"eps": 0.6, "min_samples": 4}
    assert not report.threat.in_range


def test_the_file_is_an_input(ld50, settings):
    assert "would overwrite" in ld50("audit", "-c", settings, "--html", settings).err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fail-undr = 5", 'no setting "fail-undr". Did you mean "fail-under"?'),
        ("[audit]\nfailunder = 5", '[audit]: there is no setting "failunder"'),
        ("[gate]\nfail-under = 5", 'no setting "gate"'),
        ("fail-under = [5]", "takes one value"),
        ("fail-under = true", "--fail-under"),
        ("fail-under = ", "line 1"),
    ],
)
def test_a_mistake_is_never_ignored(ld50, settings, text, message):
    settings.write_text(f"{text}\n")
    result = ld50("audit", "train.csv", "-c", settings)
    assert (result.code, result.err.count("\n")) == (2, 1)
    assert message in result.err
