"""False proofs are planted here, and each must be exposed."""

import warnings

import pytest
from refitting import FAR, IN_RANGE, Lonely, blob, stacked
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ld50
from ld50.core.results.findings import Bound


def plant(monkeypatch, at_least):
    """The search believes the proof too. `at_least` takes the problem, and may give None."""

    class Planted(ld50.Proof):
        def applies(self, problem):
            return True

        def bound(self, problem, enough):
            count = at_least(problem)
            return count and Bound(name="planted", at_least=count, assumptions=())

    monkeypatch.setattr("ld50.engine.registry._registered", [Planted])


def refuted(*given, **settings):
    with pytest.warns(RuntimeWarning, match="planted"):
        return ld50.audit(*given, **settings)


def test_any_test_that_meets_a_false_proof_fails(monkeypatch):
    plant(monkeypatch, lambda problem: 50)
    with pytest.raises(RuntimeWarning, match="planted"):
        ld50.audit(Lonely(), blob(), FAR)


def test_the_attacks_are_kept_but_no_bound_is_claimed_and_no_gate_passes(monkeypatch, tmp_path):
    plant(monkeypatch, lambda problem: 50 if problem.target[0] > 0 else 4)
    with warnings.catch_warnings(action="ignore"):
        ld50.audit(Lonely(), blob(), stacked(FAR, -FAR)).save(tmp_path / "report.json")
    report = ld50.load_report(tmp_path / "report.json")
    assert [bool(finding.refuted) for finding in report.findings] == [True, False]
    for finding in report.findings:
        for bracket in finding, *finding.brackets[::2]:  # nothing works in range
            assert (bracket.at_least, bracket.at_most, bracket.proof) == (1, 4, None)
    assert "planted" in report.alerts[0]
    assert not any(ld50.gate(report, fail_under) for fail_under in (1, 2, 4))


@pytest.mark.parametrize("max_refits", [None, 1])
def test_copies_expose_a_proof_that_stopped_the_search(monkeypatch, max_refits):
    plant(monkeypatch, lambda problem: 21)
    report = refuted(Lonely(), blob(), FAR, threat=ld50.Threat(budget=20), max_refits=max_refits)
    assert report.findings[0].routes[0].name == "copies"


def test_an_attack_under_another_threat_exposes_a_proof_in_any_bracket(monkeypatch):
    """The in-range search does not start, and the replay of copies is out of the way."""
    plant(monkeypatch, lambda problem: 21 if problem.threat.in_range else None)
    monkeypatch.setattr("ld50.engine.solver.FEW_RECORDS", 0)
    monkeypatch.setattr("ld50.routes.stretch.leaves_range", lambda *_: False)
    data = stacked(blob(), [[9, 0, 0], [0, 9, 0]])
    detector = make_pipeline(StandardScaler(), Lonely(1))
    report = refuted(detector, data, FAR, threat=ld50.Threat(budget=20))
    wide, narrow, _ = report.findings[0].brackets
    assert narrow.threat == IN_RANGE.model_copy(update={"budget": 20})
    assert (wide.refuted, narrow.refuted.at_least, narrow.at_most) == (None, 21, 1)
