"""The ways to give groups; and the gate, `verify`, `harden` and the views of their report."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from audited import runner
from refitting import FAR, blob, stacked
from sklearn.cluster import DBSCAN

import ld50
from ld50.core.results.report import report_from
from ld50.engine.prepare import plan_audit

DETECTOR = DBSCAN(1.3, min_samples=8)
NAMES = ["scan"] * 4 + ["flood"] * 3 + ["quiet"] * 2
ATTACKS = stacked(FAR * 2 + 0.1 * blob(4), -FAR * 2 + 0.1 * blob(3), 0.1 * blob(2))
DATA, TARGETS = (pd.DataFrame(rows, columns=list("abc")) for rows in (blob(), ATTACKS))
LABELLED = stacked(DATA.assign(label="normal"), TARGETS.assign(label=NAMES))
INCIDENTS = LABELLED.assign(incident=[None] * len(DATA) + NAMES)
QUICK = {"compare": False, "workers": 1}
DOSES = [("scan", 4), ("flood", 5), ("quiet", 0)]


@pytest.fixture(scope="module")
def report():
    return ld50.audit(DETECTOR, DATA, TARGETS.assign(incident=NAMES), groups="incident", **QUICK)


@pytest.mark.parametrize(
    "tables",
    [
        {"data": LABELLED, "label": "label", "groups": "label"},
        {"data": INCIDENTS, "label": "label", "groups": "incident"},
        {"data": LABELLED, "label": "label", "groups": INCIDENTS["incident"]},
        {"data": pl.from_pandas(INCIDENTS), "label": "label", "groups": "incident"},
        {"data": DATA.assign(incident=1), "targets": TARGETS.assign(incident=NAMES)},
        {"data": DATA, "targets": TARGETS.assign(incident=NAMES).to_dict("records")},
        {"data": blob(), "targets": ATTACKS, "groups": np.array(NAMES)},
        {"data": LABELLED.to_numpy(), "label": -1, "groups": -1},
    ],
)
def test_groups_come_from_a_column_or_a_sequence_and_are_no_feature(tables):
    plan = plan_audit(DETECTOR, **{"groups": "incident", **tables})
    found = [(group.name, len(group.all_rows), group.size) for group in plan.targets]
    assert found == [("scan", 4, 4), ("flood", 3, 3), ("quiet", 2, 0)]
    assert np.array_equal(plan.data.rows, blob())


def test_a_row_with_no_group_stands_alone():
    groups = [7, 7, np.nan, 7, None, 8, 8, 8, 8]
    plan = plan_audit(DETECTOR, DATA, TARGETS, groups=groups)
    assert [group.name for group in plan.targets] == ["group 7", "row 2", "row 4", "group 8"]


def test_spacing_splits_no_group():
    plan = plan_audit(DETECTOR, DATA, TARGETS[:3], groups=["a b", "a\u00a0b", " a  b"])
    assert [group.name for group in plan.targets] == ["a b"]


def test_flagged_training_rows_can_be_grouped():
    data = stacked(DATA.assign(host="web"), TARGETS.assign(host=NAMES))
    findings = ld50.audit(DBSCAN(2.5, min_samples=8), data, groups="host", **QUICK).findings
    assert [(finding.name, finding.at_most) for finding in findings] == DOSES[:2]
    assert findings[0].group.records is None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"hide": 0.5}, "needs groups"),
        ({"groups": NAMES, "hide": 0}, "greater than 0"),
        ({"groups": NAMES, "hide": 90}, "less than or equal to 1"),
        ({"groups": NAMES[1:]}, "9 rows in the targets, but 8 values"),
        ({"groups": "incident"}, "no column 'incident' in the targets"),
        ({"groups": {"scan": [0, 1]}}, "cannot be a dict"),
        ({"groups": True}, "cannot be a bool"),
        ({"groups": [[1, 2]] * 9}, "9 × 2 values"),
        ({"groups": NAMES, "collusion": True}, "collude already"),
    ],
)
def test_bad_groups_are_refused(settings, message):
    with pytest.raises(ld50.InputError, match=message):
        ld50.audit(DETECTOR, DATA, TARGETS, **settings)


def test_the_gate_judges_each_group(report):
    assert [(finding.name, finding.at_most) for finding in report.findings] == DOSES
    assert not ld50.gate(report, 4, allow_missed=True)
    labelled = ld50.audit(DETECTOR, LABELLED, label="label", groups="label", **QUICK)
    assert ld50.gate(labelled, 4).failed
    assert ld50.gate(labelled, 4, allow_missed=True)
    assert ld50.gate(labelled, 5, allow_missed=True).failed
    some = ld50.audit(DETECTOR, LABELLED, label="label", groups="label", max_targets=2, **QUICK)
    assert "1 group not audited" in str(ld50.gate(some, 1, allow_missed=True))


def test_a_saved_report_verifies_with_or_without_its_targets(report, tmp_path):
    report.save(path := tmp_path / "report.json")
    assert ld50.load_report(path).model_dump() == report.model_dump()
    assert ld50.verify(path, DATA, TARGETS.assign(incident=NAMES), detector=DETECTOR)
    assert ld50.verify(path, DATA, detector=DETECTOR)
    assert not ld50.verify(path, DATA, TARGETS.assign(incident=NAMES[::-1]), detector=DETECTOR)


@pytest.mark.parametrize(
    "forge",
    [
        lambda stored: stored["options"].update(hide=0.5),
        lambda stored: stored["findings"][0]["group"].update(flagged=40),
        lambda stored: stored["findings"][0]["brackets"][0]["recall"]["points"].pop(),
    ],
)
def test_a_forged_group_fails_to_verify(report, forge):
    forge(stored := report.to_dict())
    assert not ld50.verify(report_from(stored), DATA, detector=DETECTOR)


def test_other_detectors_are_judged_on_the_rows_that_they_flag():
    rival = DBSCAN(1.3, min_samples=4)
    transfer = ld50.audit(DETECTOR, DATA, TARGETS, groups=NAMES, versus=rival, **QUICK).transfer
    assert [(each.flagged, each.ld50) for each in transfer.detectors] == [(2, 4), (1, 1)]


def test_every_view_shows_the_groups(report):
    for view in str(report), report.to_markdown(), report.to_html():
        assert "hides 90% of its flagged rows" in view
        assert "100% to 0% with 4" in view
    (axes,) = report.charts()["recall"].axes
    assert [label.strip() for label in axes.get_legend_handles_labels()[1]] == ["scan", "flood"]


def test_harden_ranks_options_by_whole_groups():
    settings = {"groups": NAMES, "max_targets": 1, "max_refits": 8, "workers": 1}
    result = ld50.harden(DETECTOR, DATA, TARGETS, **settings)
    (unchanged,) = result.unchanged.report.findings
    assert (unchanged.name, unchanged.at_most) in DOSES[:2]
    assert {f.name for option in result.options for f in option.report.findings} == {unchanged.name}
    assert max(option.dose for option in result.options) > unchanged.at_most


@pytest.mark.parametrize(
    "arguments",
    [
        "incidents.csv --label label --groups incident",
        "incidents.csv --label label --groups label --drop incident",
        "bare.csv --label 4 --groups 4",
        "data.csv --targets targets.csv --groups Incident",
    ],
)
def test_the_command_reads_the_groups_from_files(arguments, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    run = runner(capsys)
    INCIDENTS.to_csv("incidents.csv", index=False)
    LABELLED.to_csv("bare.csv", index=False, header=False)
    DATA.to_csv("data.csv", index=False)
    TARGETS.assign(incident=NAMES).to_csv("targets.csv", index=False)
    rest = "-p eps=1.3 -p min_samples=8 --hide 1 --no-compare --json report.json --workers 1"
    assert run("audit", *arguments.split(), *rest.split()).code == 0
    stored = json.loads((tmp_path / "report.json").read_text())
    assert [(finding["name"], finding["at_most"]) for finding in stored["findings"]] == DOSES
    assert len(stored["data"]["features"]["columns"]) == 3
    assert run("verify", "report.json").code == 0


def test_the_command_names_a_missing_column(tmp_path, capsys):
    DATA.to_csv(path := tmp_path / "data.csv", index=False)
    refused = runner(capsys)("audit", str(path), "--groups", "incident")
    assert refused.code == 2
    assert 'has no column "incident"' in refused.err
