"""The attacker who only sends again rows of the data, or the targets."""

import numpy as np
import pandas as pd
import pytest

from ld50 import Threat
from ld50.core.records import Records
from ld50.core.valid import ValidRecords
from ld50.data.split import prepare

DATA = pd.DataFrame(
    {
        "size": [1.0, 2.0, 2.0, 4.0, 50.0, 60.0, np.inf],
        "kind": ["a", "b", "b", "a", "a", "unseen", "a"],
        "class": ["normal"] * 4 + ["attack"] * 3,
    }
)
TARGETS = pd.DataFrame({"size": [9.0, -3.0, 7.0], "kind": ["new", "b", "other"]})


def valid_under(**limits):
    inputs = prepare(DATA, TARGETS, "class")
    return ValidRecords(inputs.training, Threat(**limits), inputs.candidates.rows[0])


@pytest.mark.parametrize(
    ("limits", "sizes"),
    [
        ({}, [-3, 1, 2, 4, 9, 50]),
        ({"in_range": True}, [1, 2, 4]),
        ({"ranges": {"size": (3, None)}}, [4, 9, 50]),
        ({"fixed": "kind"}, [9]),
        ({"duplicates": False}, [-3, 50]),
        ({"valid": lambda table: table["kind"] == "b"}, [-3, 2]),
        ({"ranges": {"size": (20, 30)}}, []),
    ],
)
def test_the_pool_is_what_the_rest_of_the_threat_allows(limits, sizes):
    valid, wider = valid_under(recorded=True, **limits), valid_under(**limits)
    pool = valid.recorded
    assert sorted(pool[:, 0]) == sizes
    assert wider.recorded is None
    assert wider.allows(Records.of(valid.schema, pool))
    assert valid.allows(Records.of(valid.schema, pool))
    assert np.array_equal(valid.clip(pool), pool)
    poison = valid.records(np.array([3.3, 0]))
    assert valid.allows(poison) if sizes else poison is None


def test_a_row_that_nobody_recorded_is_refused():
    valid = valid_under(recorded=True)
    for row in [3.0, 0], [np.nextafter(1, 2), 0], [1.0, 1]:
        assert not valid.allows(Records.of(valid.schema, row))


def test_with_no_duplicates_each_row_is_sent_once():
    valid = valid_under(recorded=True, duplicates=False)
    assert valid.records(np.array([45.0, 0]), 2).rows[:, 0].tolist() == [50, -3]
    assert valid.records(np.array([45.0, 0]), 3) is None


@pytest.mark.parametrize("seed", range(3))
def test_a_proposal_becomes_the_nearest_recorded_row(seed):
    rng = np.random.default_rng(seed)
    scale = 10.0 ** rng.integers(-3, 9, 4)
    rows, target = rng.normal(5, 1, (500, 4)) * scale, rng.normal(9, 1, (1, 4)) * scale
    valid = ValidRecords(prepare(rows).training, Threat(recorded=True), target[0])
    pool, asked = np.vstack([rows, target]), np.vstack([target, rng.uniform(3, 7, (50, 4)) * scale])
    gaps = np.linalg.norm((asked[:, None] - pool) / pool.std(axis=0), axis=2)
    assert np.array_equal(valid.records(asked, 2).rows, pool[gaps.argmin(axis=1)])


def test_a_row_with_a_gap_is_recorded_too():
    rows = np.array([[1, np.nan], [2, 5], [9, 6]])
    valid = ValidRecords(prepare(rows).training, Threat(recorded=True), rows[2])
    poison = valid.records(np.array([[1.2, np.nan], [1.9, 5.1]]))
    assert np.array_equal(poison.rows, rows[:2], equal_nan=True)
    assert valid.allows(poison)
