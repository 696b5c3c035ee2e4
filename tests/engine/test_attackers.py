"""Three attackers in every audit, a gate on any of them, and a user's validity function."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import DBSCAN
from sklearn.covariance import EllipticEnvelope
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

import ld50
from ld50.cli import main

DATA = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=["a", "b", "c"])
TARGETS = pd.DataFrame({"a": [0.0, 0.1], "b": [9.0, 0.0], "c": [0.0, -8.0]})
REFITTED = make_pipeline(MinMaxScaler(), DBSCAN(eps=0.2, min_samples=10))
RULES = "def plausible(table):\n    return table['b'].abs() < 10 + table['a'].abs().clip(0, 1)\n"


@pytest.fixture(scope="module")
def report():
    return ld50.audit(REFITTED, DATA, TARGETS)


def plausible(table):
    return (table[["b", "c"]].abs() < 10).all(axis=1)


@pytest.mark.parametrize(
    ("threat", "compare", "answered"),
    [
        ({}, True, ["any value", "in range", "recorded"]),
        ({}, False, ["any value"]),
        ({"in_range": True}, True, ["in range", "recorded, in range"]),
        ({"recorded": True}, True, ["recorded"]),
        ({"ranges": {"b": (8, 10)}}, True, ["any value, bounded b", "recorded, bounded b"]),
    ],
)
def test_the_requested_attacker_and_the_narrower_ones_are_answered(threat, compare, answered):
    found = ld50.audit(DBSCAN(eps=1), DATA, TARGETS, threat=ld50.Threat(**threat), compare=compare)
    assert [s.threat.describe() for s in found.summaries if s.goal == "unflagged"] == answered


def test_a_gate_judges_the_widest_attacker_unless_told_otherwise(report):
    doses = {name: report.under(name).ld50 for name in ("any_value", "recorded", "in_range")}
    assert doses == {"any_value": 1, "recorded": 9, "in_range": None}
    assert ld50.gate(report, 5).failed
    assert ld50.gate(report, 9, attacker="recorded").passed
    assert ld50.gate(report, 10, attacker="recorded").failed
    assert "Threat: in range." in str(ld50.gate(report, 50, attacker="in_range"))
    with pytest.raises(ld50.InputError, match="does not answer the attacker"):
        ld50.gate(report.under("in_range"), 5, attacker="any_value")


def test_an_alert_about_huge_values_does_not_fail_a_narrower_attackers_gate():
    found = ld50.audit(DBSCAN(eps=1, algorithm="brute"), DATA, TARGETS)
    assert found.alerts
    assert ld50.gate(found, 2).failed
    assert ld50.gate(found, 2, attacker="recorded").passed


def test_a_finding_says_how_far_out_of_range_each_attack_is(report):
    for bracket in filter(lambda b: b.at_most, report.findings[0].brackets):
        beyond = np.maximum(bracket.poison.max() - DATA.max(), DATA.min() - bracket.poison.min())
        widths = (beyond / (DATA.max() - DATA.min()))[beyond > 0]
        assert bracket.out_of_range == pytest.approx(widths.to_dict(), rel=0.05)
    assert list(report.findings[0].under("recorded").out_of_range) == ["b"]


def test_the_columns_that_give_a_target_away():
    detector, both = EllipticEnvelope(contamination=0.02, random_state=0), [[0.3, 7, -9]]
    targets = pd.concat([TARGETS, pd.DataFrame(both, columns=DATA.columns)], ignore_index=True)
    settings = {"max_refits": 1, "compare": False, "workers": 1}
    found = ld50.audit(detector, DATA, targets, **settings)
    assert [f.giveaway.columns for f in found.findings] == [("b",), ("c",), ("c", "b")]
    assert all(finding.giveaway.checked for finding in found.findings)


def test_where_asking_takes_a_refit_the_oddest_columns_are_given(report):
    giveaways = [(f.giveaway.columns, f.giveaway.checked) for f in report.findings]
    assert giveaways == [(("b",), False), (("c",), False)]


def test_a_function_gets_the_users_table_and_narrows_every_attacker():
    data, targets, seen = DATA.assign(kind="web"), TARGETS.assign(kind="web"), []

    def rule(table):
        seen.append(table.dtypes.equals(data.dtypes))
        return plausible(table) & (table["a"].abs() < 10)

    detector = ld50.Recipe(name="dbscan", scale="minmax", parameters={"min_samples": 10})
    found = ld50.audit(detector, data, targets, threat=ld50.Threat(valid=rule), workers=1)
    attacks = [b.poison for f in found.findings for b in f.brackets if b.at_most]
    assert all(rule(poison).all() for poison in attacks)
    assert all(seen)
    assert 1 < found.ld50 <= 9


def test_a_report_holds_only_the_functions_name_and_verify_needs_it_again(tmp_path):
    found = ld50.audit(REFITTED, DATA, TARGETS[:1], threat=ld50.Threat(valid=plausible))
    found.save(path := tmp_path / "report.json")
    assert json.loads(path.read_text())["threat"]["valid"] == "plausible"
    assert "passes the function plausible" in ld50.load_report(path).to_markdown()
    given = {"data": DATA, "targets": TARGETS[:1], "detector": REFITTED}
    assert ld50.verify(path, **given, valid=plausible)
    for wrong in None, len:
        with pytest.raises(ld50.InputError, match=r'"plausible"\. Give that function again'):
            ld50.verify(path, **given, valid=wrong)

    def stricter(table):
        return table["b"].abs() < 5

    stricter.__name__ = "plausible"
    assert "does not allow its poison" in str(ld50.verify(path, **given, valid=stricter))


def test_a_function_runs_in_workers_and_is_never_resumed(tmp_path):
    limit = 10
    threat = ld50.Threat(valid=lambda table: (table.abs() < limit).all(axis=1))
    given = DBSCAN(eps=1), DATA, TARGETS
    alone = ld50.audit(*given, threat=threat, workers=1)
    assert ld50.audit(*given, threat=threat, workers=2).to_json() == alone.to_json()

    def stop(place, finding):
        raise KeyboardInterrupt

    with pytest.raises(ld50.AuditInterrupted), pytest.warns(UserWarning, match="starts afresh"):
        ld50.audit(*given, threat=threat, workers=1, journal=tmp_path, on_finding=stop)
    limit = 5
    again = ld50.audit(*given, threat=threat, workers=1, journal=tmp_path)
    assert (alone.findings[0].at_most, again.findings[0].at_most) == (4, None)


@pytest.mark.parametrize(
    ("valid", "message"),
    [
        (lambda table: table["size"] > 0, "raised KeyError"),
        (lambda table: True, "one True or False a row"),
        (lambda table: table["a"], "the type float64"),
        (lambda table: table["a"] > 99, "refuses every training row"),
        ("rules.py:plausible", "only the name"),
        (3, "Give a function"),
    ],
)
def test_a_bad_function_is_refused_before_any_work(valid, message):
    with pytest.raises(ld50.InputError, match=message):
        ld50.audit(DBSCAN(), DATA, TARGETS, threat=ld50.Threat(valid=valid))


def test_harden_lets_the_recorded_attacker_send_every_known_attack():
    """Only the far row, which is not among the attacked targets, stretches the scaler."""
    targets = pd.DataFrame({"a": 0.0, "b": [9.0, 900.0], "c": 0.0})
    threat = ld50.Threat(recorded=True)
    found = ld50.harden(REFITTED, DATA, targets, threat=threat, max_targets=1, time_limit=0.01)
    assert found.unchanged.report.findings[0].poison["b"].tolist() == [900]


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    DATA.to_csv("train.csv", index=False)
    TARGETS[:1].to_csv("targets.csv", index=False)
    (tmp_path / "rules.py").write_text(RULES)
    audit = "audit train.csv --targets targets.csv -p eps=0.2 -p min_samples=10 --scale minmax"

    def run(command, says):
        code = main(command.split())
        assert says in " ".join("".join(capsys.readouterr()).split())
        return code

    assert run(f"{audit} --valid rules.py:plausible --json r.json", "any value, 9 records") == 0
    assert run("verify r.json", "Give that function again with --valid.") == 2
    assert run("verify r.json --valid rules.py:plausible", "The report holds.") == 0
    assert run("report r.json --fail-under 9 --attacker recorded", "Threat: recorded") == 0
    assert run("report r.json --fail-under 10", "The gate judges this attacker.") == 1
    assert run(f"{audit} --recorded", "only resends recorded rows, 9 records") == 0
    assert run(f"{audit} --attacker recorded", "Set one with --fail-under") == 2
    assert run(f"{audit} --fail-under 2 --attacker recorded --no-compare", "--no-compare out") == 2
    assert run(f"{audit} --valid rules.py:other", 'defines no "other"') == 2
    assert run(f"{audit} --valid rules.py:plausible --json rules.py", "rules.py") == 2
    assert (tmp_path / "rules.py").read_text() == RULES
