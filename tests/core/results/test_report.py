import json

import jsonschema
import pytest
from made_reports import full_report
from manual import ROOT, read

import ld50
from ld50.render.audit.poison_files import poison_csv

VERSION_1 = ROOT / "tests" / "fixtures" / "report-v1.json"
SCHEMA = json.loads(read("docs/reference/report.schema.json"))


def field_names(schema):
    models = {"Report": schema, **schema["$defs"]}
    return {name: set(model.get("properties", ())) for name, model in models.items()}


def test_the_published_schema_is_current():
    """If this fails, run: python scripts/regenerate.py schema"""
    assert field_names(SCHEMA) == field_names(ld50.Report.model_json_schema())


def test_reports_fit_the_published_schema():
    for text in (VERSION_1.read_bytes(), full_report(2).model_dump_json()):
        jsonschema.validate(json.loads(text), SCHEMA)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(json.loads(text) | {"format_version": 3}, SCHEMA)


def test_a_version_1_report_opens_with_nothing_lost():
    stored, report = json.loads(VERSION_1.read_bytes()), ld50.load_report(VERSION_1)
    assert report.model_dump(mode="json", exclude_unset=True) == stored
    assert [finding.label for finding in report.findings] == ["slow", "flood"]
    assert list(report.weakest.poison.columns) == ["seconds", "packets", "protocol"]
    assert len(list(poison_csv(report))) == 1 + sum(f["at_most"] for f in stored["findings"])
    for view in (str(report), report.to_markdown(), report.to_html()):
        assert "Half of the 2 targets" in view
