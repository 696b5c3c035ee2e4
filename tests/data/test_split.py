from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal
from scipy import sparse

import ld50
from ld50.core.results.stored_records import to_runs
from ld50.data.split import prepare

FRAME = pd.DataFrame(
    {
        "float": [0.5, 1.5, 2.5],
        "single": np.array([1, 2, 3], "float32"),
        7: np.array([1, 2, 3], "int16"),
        "flag": [True, False, True],
        "text": ["b", "a", "b"],
        "object": pd.Series(["u", "v", "w"], dtype=object),
        "category": pd.Categorical([443, 80, 80], categories=[443, 80, 22]),
    }
)


def round_trip(data):
    training = prepare(data).training
    return training.schema.decode(training.rows)


def test_a_pandas_frame_comes_back_as_it_was():
    pd.testing.assert_frame_equal(round_trip(FRAME), FRAME)


def test_a_polars_frame_comes_back_as_it_was():
    frame = pl.DataFrame({"a": [1, 2], "b": [0.5, 1.0], "c": ["x", "y"], "d": [True, False]})
    frame = frame.with_columns(e=pl.col("c").cast(pl.Categorical), f=pl.col("a").cast(pl.UInt8))
    assert_frame_equal(round_trip(frame), frame)


def test_sparse_poison_is_saved_without_its_zeros(tmp_path):
    data, target = (
        sparse.csr_matrix((20, 5000)),
        sparse.csr_matrix(([9.0], ([0], [4321])), (1, 5000)),
    )
    report = ld50.audit(ld50.Recipe(name="dbscan", parameters={"eps": 1}), data, target)
    assert to_runs(report.findings[0].runs) == [{"row": {"4321": 9.0}, "count": 4}]
    report.save(tmp_path / "report.json")
    assert ld50.load_report(tmp_path / "report.json") == report


def test_targets_are_matched_by_name():
    inputs = prepare(FRAME, FRAME[FRAME.columns[::-1]].assign(comment="extra"))
    assert np.array_equal(inputs.candidates.rows, inputs.training.rows)


@pytest.mark.parametrize("target", [FRAME.iloc[1], FRAME[1:2]])
def test_one_target_may_be_a_series(target):
    inputs = prepare(FRAME, target)
    assert np.array_equal(inputs.candidates.rows, inputs.training.rows[1:2])


@pytest.mark.parametrize(("value", "dtype"), [(3.0, "uint8"), (-3, "int64"), (2.5, "float64")])
def test_a_target_is_never_rounded_to_fit_the_data(value, dtype):
    inputs = prepare(np.ones((3, 1), "uint8"), [value])
    assert inputs.training.schema.columns[0].dtype == dtype
    assert inputs.candidates.rows.tolist() == [[value]]


@pytest.mark.parametrize(
    ("labels", "normal", "rows"),
    [
        ([0, 1, 0], (), [0, 2]),
        (["BENIGN", "dos", "scan"], (), [0]),
        ([True, False, False], (), [1, 2]),
        ([1, -1, 1], "1", [0, 2]),
        ([0, 1, 1], 0, [0]),
        (["a", "b", "c"], ["a", "c"], [0, 2]),
    ],
)
def test_normal_rows_are_trained_on(labels, normal, rows):
    inputs = prepare(pd.DataFrame({"x": [0, 1, 2], "y": labels}), label="y", normal=normal)
    assert inputs.training.rows.tolist() == [[row] for row in rows]
    assert inputs.candidates.positions.tolist() == sorted({0, 1, 2} - set(rows))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.empty((0, 2)),), "no rows"),
        ((np.ones(4),), "reshape"),
        (([[1, 2], [3]],), "equally long rows"),
        (("train.csv",), "must be a data frame"),
        (([[1.0]], [[np.inf]]), "The targets, row 0.*inf is not a finite"),
        (([[1e200]],), "too large"),
        (([[1.0, 2]], [[1.0, 2, 3]]), "has 2 columns"),
        (([[1.0]], np.empty((0, 1))), "no rows in the targets"),
        ((FRAME, FRAME.drop(columns="text")), '"text", unlike the targets'),
        ((FRAME, FRAME.assign(float="n/a")), "'n/a' is not a number"),
        ((FRAME, FRAME.assign(text=5)), "same type"),
        ((FRAME.assign(text=["a", 1, 2.5]),), 'Column "text" holds mixed'),
        ((FRAME.assign(words=[["a"], [], ["b"]]),), 'Column "words" holds mixed'),
        (([{"a": 1}, {"a": None}],), 'row 1, key "a": the value is missing'),
        (([[1.0, 2]], [[1.0, "b"]]), "text in the targets"),
        ((["a", "b"], [["a", "b"]]), "has 1 columns"),
        ((FRAME[["text", "text"]],), "Two columns"),
        ((FRAME, None, "absent"), "no label column"),
        ((FRAME, None, "text"), "Say which label"),
        ((FRAME, None, "text", "c"), "No row has the label 'c'"),
        ((FRAME, None, None, "a"), "needs a label column"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ld50.InputError, match=message):
        prepare(*arguments)


def test_column_names_with_several_levels_are_refused_with_the_mend():
    totals = FRAME.groupby("text")[["float"]].agg(["sum", "max"])
    with pytest.raises(ld50.InputError, match="several levels"):
        ld50.audit("dbscan", totals)


def test_decimals_are_numbers_and_stay_objects():
    prices = pd.DataFrame({"price": [Decimal("1.25"), Decimal("2.5"), None]})
    training = prepare(prices, prices[:1], None, ()).training
    assert training.schema.columns[0].kind == "float"
    assert training.decoded().price.tolist() == prices.price.tolist()
    assert ld50.ranges_of(prices, margin=0) == {"price": (1.25, 2.5, "or missing")}
    in_arrow = prices.astype(pd.ArrowDtype(pa.decimal128(9, 2)))
    assert prepare(in_arrow, in_arrow[:1], None, ()).training.schema.columns[0].kind == "float"
