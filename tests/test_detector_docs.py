"""The examples on any detector, the studies and extending run as they are."""

import re
import runpy
from pathlib import Path

from refitting import blob

import ld50

ROOT = Path(__file__).parent.parent


def run_examples(page):
    names = {}
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S):
        exec(example, names)
    return names


def test_the_examples_of_detectors_find_their_attacks():
    names = run_examples("detectors.md")
    assert names["any_value"].at_most < names["in_range"].at_most
    assert names["finding"].routes[0].name == "walk"
    assert names["finding"].status == "evadable"


def test_the_example_of_the_studies_is_shown_in_every_view():
    report = run_examples("studies.md")["report"]
    for view in (str(report), report.to_markdown(), report.to_html()):
        assert f"{report.collusion.separately}" in view
        assert "lof" in view
        assert "half" in view


def test_the_example_family_works_once_it_is_registered(monkeypatch):
    names = run_examples("extending.md")
    monkeypatch.setattr("ld50.engine.registry.families", lambda: [names["MeanFamily"]])
    finding = ld50.audit(names["FarFromMean"](), blob(), [[9.0, 9.0, 9.0]]).findings[0]
    assert (finding.at_most, finding.routes[0].name) == (1, "lever")


def test_half_space_trees_are_audited_on_the_shuttle_data():
    names = runpy.run_path(str(ROOT / "examples" / "river_stream.py"))
    weakest, table, model = names["report"].weakest, names["table"], names["model"].clone()
    gate, target = list(model.steps.values())[-1], weakest.target.decoded().to_dict("records")[0]
    verdicts = []
    for records, gated in ((table[~names["is_anomaly"]], False), (weakest.poison, True)):
        gate.protect_anomaly_detector = gated
        for record in records.to_dict("records"):
            model.learn_one(record)
        verdicts.append(gate.classify(model.score_one(target)))
    assert verdicts == [True, False]
