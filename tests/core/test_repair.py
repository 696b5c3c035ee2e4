"""Proposals that a validity function refuses become valid records near them."""

import numpy as np
import pandas as pd
import pytest

from ld50 import Threat
from ld50.core.valid import ValidRecords
from ld50.data.split import prepare

RNG = np.random.default_rng(0)
FLOWS = pd.DataFrame(
    {
        "packets": (packets := RNG.integers(1, 50, 300)),
        "sent": (sent := packets * RNG.integers(40, 1500, 300)),
        "received": (received := RNG.integers(0, 9000, 300)),
        "total": sent + received,
        "mean": sent / packets,
        "protocol": (protocol := RNG.choice(["tcp", "udp"], 300)),
        "flags": RNG.integers(1, 9, 300) * (protocol == "tcp"),
        "seconds": RNG.exponential(1, 300),
    }
)
RULES = {
    "sum": lambda t: t["total"] == t["sent"] + t["received"],
    "ratio": lambda t: np.isclose(t["mean"], t["sent"] / t["packets"]),
    "inequality": lambda t: t["sent"] >= 40 * t["packets"],
    "by category": lambda t: (t["protocol"] == "tcp") | (t["flags"] == 0),
}
EACH = tuple(RULES.values())
RULES["all"] = lambda t: np.all([rule(t) for rule in EACH], axis=0)


def valid_under(rule, **limits):
    training = prepare(FLOWS).training
    return ValidRecords(training, Threat(valid=rule, **limits), training.rows[0]), training


@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
@pytest.mark.parametrize("reach", [1, 1e6])
def test_any_proposal_becomes_valid_and_keeps_the_columns_that_no_rule_binds(rule, reach):
    valid, training = valid_under(rule)
    wanted = np.random.default_rng(1).uniform(training.low, reach * training.high, (100, 8))
    poison = valid.records(wanted)
    assert rule(poison.decoded()).all()
    assert valid.allows(poison)
    assert np.array_equal(poison.rows[:, -1], wanted[:, -1])
    assert np.array_equal(valid.snap(training.rows), training.rows)


def test_derived_columns_are_worked_out_anew():
    valid, _ = valid_under(RULES["all"])
    wanted = np.array([1000, 3e5, 7e6, 0, 0, 0, 1, 2.5])
    assert not valid.admits(wanted[None])[0]
    assert valid.snap(wanted) == pytest.approx([1000, 3e5, 7e6, 7.3e6, 300, 0, 1, 2.5])


def test_a_row_goes_up_to_the_edge_of_what_is_valid():
    valid, training = valid_under(lambda t: t["seconds"] <= 100)
    for far in 150, 1e6, 1e30:
        assert 98 < valid.snap(np.r_[training.rows[0, :-1], far])[-1] <= 100


def test_distinct_records_are_valid_too_or_there_are_none():
    valid, training = valid_under(RULES["all"], duplicates=False)
    assert valid.allows(valid.records(training.rows[0], 30))
    listed, _ = valid_under(lambda t: t["seconds"].isin(FLOWS["seconds"]), duplicates=False)
    assert listed.allows(listed.records(training.rows[0], 30))
    same, _ = valid_under(lambda t: (t == FLOWS.iloc[0]).all(axis=1), duplicates=False)
    assert same.records(training.rows[0], 2) is None
