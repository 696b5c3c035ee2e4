"""The manual names what exists, and its examples run."""

import inspect
import re
import runpy

import pytest
from manual import PAGES, ROOT, blocks, read, run_examples

import ld50

# Their examples have tests of their own, which check what they yield.
CHECKED = {
    *(
        f"docs/guide/{name}.md"
        for name in ("large-audits", "prometheus", "results", "your-detector")
    ),
    *(f"docs/reference/{name}.md" for name in ("extending", "studies")),
}


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python") and p not in CHECKED])
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(page)


def test_the_examples_of_detectors_find_their_attacks():
    names = run_examples("docs/guide/your-detector.md")
    assert names["any_value"].at_most < names["in_range"].at_most
    assert names["finding"].routes[0].name == "walk"
    assert names["finding"].status == "evadable"


def test_the_example_of_the_studies_is_shown_in_every_view():
    report = run_examples("docs/reference/studies.md")["report"]
    for view in (str(report), report.to_markdown(), report.to_html()):
        assert f"{report.collusion.separately}" in view
        assert "lof" in view
        assert "half" in view


def test_the_example_adapter_and_attack_work(monkeypatch):
    monkeypatch.setattr("ld50.engine.registry._registered", [])
    finding = run_examples("docs/reference/extending.md")["report"].findings[0]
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


def test_the_reference_has_every_public_name_and_keyword():
    words = set(re.findall(r"`(\w+)[`(]", read("docs/reference/api.md")))
    assert {*ld50.__all__, *inspect.signature(ld50.audit).parameters} - words == set()
    assert all(getattr(ld50, name).__doc__ for name in ld50.__all__)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", read(page)):
        linked = (ROOT / page).parent / path if path else ROOT / page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", read(linked), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings}


@pytest.mark.parametrize("page", [p for p in PAGES if not p.endswith("README.md")])
def test_an_index_lists_every_page(page):
    indexes = [ROOT / p for p in PAGES if p.endswith("README.md")]
    links = ((i.parent, link) for i in indexes for link in re.findall(r"\]\(([^)#]+)", read(i)))
    assert ROOT / page in {folder / link for folder, link in links}


def test_the_architecture_names_paths_that_exist():
    paths = re.findall(r"`([\w/]+(?:/|\.pyi?))`", read("docs/architecture.md"))
    assert paths
    assert [p for p in paths if not ((ROOT / p).exists() or (ROOT / "src/ld50" / p).exists())] == []
