import numpy as np
import pandas as pd
import pytest

from ld50 import InputError, Threat
from ld50.core.records import Records
from ld50.core.valid import ValidRecords
from ld50.data.split import prepare

DATA = pd.DataFrame(
    {
        "size": np.array([1.5, 2.5, 4.0], "float32"),
        "count": np.array([0, 3, 9], "uint8"),
        "flag": [True, False, True],
        "kind": ["a", "b", "a"],
    }
)
TARGETS = pd.DataFrame({"size": [9.0, 1], "count": [4, 1], "flag": False, "kind": ["new", "other"]})


def valid_under(threat, data=DATA, targets=TARGETS):
    inputs = prepare(data, targets)
    return ValidRecords(inputs.training, threat, inputs.candidates.rows[0])


def snapped(threat, row):
    return valid_under(threat).records(np.array(row, float)).decoded().iloc[0].tolist()


def test_a_columns_type_limits_its_values():
    assert snapped(Threat(), [0.1, 300.2, 7, 2]) == [np.float32(0.1), 255, True, "new"]
    assert snapped(Threat(), [0, -4, 0.2, 0])[1:] == [0, False, "a"]


def test_another_targets_category_is_not_known():
    assert snapped(Threat(), [0, 0, 0, 3])[3] != "other"


def test_in_range_means_the_training_datas_range():
    assert snapped(Threat(in_range=True), [99, 99, 0, 2]) == [4.0, 9, False, "b"]


def test_a_range_is_never_left_by_rounding():
    low, high = (snapped(Threat(ranges={"size": (0.7, 1.1)}), [s, 0, 0, 0])[0] for s in (0, 5))
    assert 0.7 <= float(low) < float(high) <= 1.1
    assert snapped(Threat(ranges={"count": (1.2, None)}), [0, 0, 0, 0])[1] == 2


def test_fixed_columns_hold_the_targets_value_even_out_of_range():
    threat = Threat(in_range=True, fixed=["size", "kind"])
    assert snapped(threat, [2, 2, 1, 0]) == [9.0, 2, True, "new"]


def test_the_largest_integer_survives_the_way_back():
    valid = valid_under(Threat(), np.array([[1], [2]]), [[5]])
    assert valid.records(np.array([1e30])).decoded()[0, 0] > 2**62


@pytest.mark.parametrize("data", [DATA, DATA[["count", "kind"]]])
def test_a_ban_on_duplicates_spreads_copies_out(data):
    valid = valid_under(Threat(duplicates=False), data)
    row = prepare(data, TARGETS).training.rows[1]
    poison = valid.records(np.array([row, row]), np.array([20, 10]))
    everything = pd.concat([data, TARGETS[data.columns][:1], poison.decoded()])
    assert len(poison) == 30
    assert not everything.duplicated().any()
    assert valid.allows(poison)
    assert not valid.allows(Records.of(valid.schema, row))
    assert not valid.allows(poison + poison.first(1))


def test_there_may_be_too_few_distinct_records():
    valid = valid_under(Threat(duplicates=False, in_range=True), DATA[["count"]])
    assert len(valid.records(np.array([5.0]), 6)) == 6
    assert valid.records(np.array([5.0]), 7) is None


@pytest.mark.parametrize("dtype", [np.int64, np.float64, np.float32])
@pytest.mark.parametrize("size", [1e9, 1e17, 1e100])
def test_whole_numbers_too_large_to_count_by_one_still_vary(dtype, size):
    training = prepare(np.arange(12).reshape(6, 2).astype(dtype)).training
    valid = ValidRecords(training, Threat(duplicates=False, integers=(0, 1)), training.rows[0])
    poison = valid.records(np.full(2, size), 5)
    assert len(np.unique(poison.decoded(), axis=0)) == 5
    assert valid.allows(poison)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"fixed": ["colour"]}, 'no feature "colour"'),
        ({"ranges": {"kind": (0, 1)}}, "holds categories"),
        ({"ranges": {"count": (1.2, 1.8)}}, "no valid value"),
        ({"ranges": {"size": (2, 1)}}, "runs backwards"),
        ({"ranges": {"size": 3}}, "a pair"),
        ({"share": 0}, "share"),
        ({"in_rnage": True}, "in_rnage"),
    ],
)
def test_a_bad_threat(fields, message):
    with pytest.raises(InputError, match=message):
        valid_under(Threat(**fields))
