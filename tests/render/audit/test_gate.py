from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_reports import bracket, finding, full_report, report_of, report_with
from sklearn.cluster import DBSCAN

import ld50
from ld50 import InputError
from ld50.cli.options.parsing import as_flag
from ld50.core.results.findings import Route
from ld50.core.results.report import Selection
from ld50.core.threat import Threat
from ld50.engine.gate import gate
from ld50.render.audit.gate import verdict_of
from ld50.render.audit.junit import junit_of


@pytest.mark.parametrize(
    ("dose", "fail_under", "outcome"),
    [
        ((24, 24), 25, "failed"),
        ((25, 25), 25, "proved"),
        ((24, 25), 25, "not_found"),
        ((0, 0), 1, "failed"),
        ((1, None), 257, "not_found"),
        ((1, None), 258, "incomplete"),
        ((900, None), 900, "proved"),
        ((900, None), 901, "incomplete"),
    ],
)
def test_boundaries(dose, fail_under, outcome):
    verdict = gate(report_with(dose), fail_under)
    assert [check.outcome for check in verdict.checks] == [outcome]
    assert bool(verdict) == (outcome in ("proved", "not_found"))
    assert verdict.failed == (outcome == "failed")


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.integers(0, 40), min_size=1, max_size=5), st.integers(1, 40))
def test_it_fails_exactly_when_an_attack_is_smaller(doses, fail_under):
    report = report_with(*((min(dose, 1), dose) for dose in doses))
    assert gate(report, fail_under).passed == (min(doses) >= fail_under)


def test_an_unstable_target_fails():
    assert gate(report_of([finding(0, bracket(0, None, status="unstable"))]), 1).failed


@pytest.mark.parametrize(
    "report",
    [
        report_with(),
        report_with((99, 99), complete=False),
        report_with((99, 99), selection=Selection(origin="given", candidates=2, chosen=2)),
    ],
    ids=["nothing audited", "cut short", "a finding is missing"],
)
def test_an_unfinished_audit_never_passes(report):
    verdict = gate(report, 5)
    assert not verdict.passed
    assert not verdict.failed
    assert ElementTree.fromstring(junit_of(verdict, "")).get("errors") == "1"


def test_missed_labelled_rows_fail_unless_allowed():
    selection = Selection(origin="label", candidates=4, chosen=1, already_missed=3)
    report = report_with((99, 99), selection=selection)
    assert gate(report, 5).failed
    assert gate(report, 5, allow_missed=True).passed
    assert gate(report_with((0, 0)), 5, allow_missed=True).failed


def test_the_verdict_tells_proved_from_not_found():
    assert str(gate(report_with((3, 3), (30, 30), (1, None), (1, 40)), 25)) == (
        "Gate at 25 records failed. 1 target hidden with fewer than 25 records; 2 targets with "
        "no attack found under 25, but no proof; 1 target proved to need at least 25."
    )


@pytest.mark.parametrize("fail_under", [0, -1, 2.5, "3", None])
def test_a_meaningless_limit_is_refused(fail_under):
    with pytest.raises(InputError, match="whole number"):
        gate(report_with((3, 3)), fail_under)


def test_junit_has_a_case_for_each_target():
    report = full_report(20, label='<a & "b">\x00')
    root = ElementTree.fromstring(junit_of(gate(report, 25), "\x07subject"))
    failing = {f.name for f in report.findings if f.at_most < 25}
    cases = root.findall("testsuite/testcase")
    assert len(cases) == int(root.get("tests")) == 20
    assert int(root.get("failures")) == len(failing) > 0
    failed = {case.get("name") for case in cases if case.find("failure") is not None}
    assert failed == {f'{name} (<a & "b">\\x00)' for name in failing}


def test_an_alert_fails_the_gate_whatever_is_proved():
    report = report_with((90, 90))
    assert gate(report, 25).passed
    assert gate(report.model_copy(update={"alerts": ("One record overflows.",)}), 25).failed


@pytest.mark.parametrize("allow_missed", [False, True])
@pytest.mark.parametrize("rest", ["left_out", "unexamined"])
def test_candidates_that_were_not_audited_leave_the_gate_incomplete(rest, allow_missed):
    selection = Selection(origin="label", candidates=4, chosen=1, **{rest: 3})
    verdict = gate(report_with((99, 99), selection=selection), 5, allow_missed=allow_missed)
    assert (verdict.passed, verdict.failed) == (False, False)
    assert "Audit with max_targets=None." in str(verdict)
    assert "Audit with --max-targets all." in verdict_of(verdict, as_flag)


@pytest.mark.parametrize(("at_least", "outcome"), [(1, "incomplete"), (5, "proved")])
def test_a_search_whose_poison_crashed_the_detector_needs_a_proof(at_least, outcome):
    routes = (Route(name="copies", count=None, crashed=True, crash="2 records made it raise"),)
    verdict = gate(report_of([finding(0, bracket(at_least, None, routes=routes))]), 5)
    assert [check.outcome for check in verdict.checks] == [outcome]


def test_the_verdict_names_a_narrowed_threat():
    report = report_with((9, 9), threat=Threat(in_range=True))
    assert str(gate(report, 5)).endswith("Threat: in range.")


def test_each_check_has_a_name_and_a_reason():
    data = np.random.default_rng(0).normal(size=(200, 2))
    report = ld50.audit(DBSCAN(0.8, min_samples=5), data, [[9.0, 9.0]], compare=False)
    (check,) = ld50.gate(report, 10).checks
    assert (check.name, check.outcome) == (report.findings[0].name, "failed")
    assert check.reason == "Dose: 4 (exact). Target hidden with fewer than 10 records."
