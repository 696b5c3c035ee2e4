"""The detector is given the very kind of table, and the very types, that the user gave."""

from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal, assert_series_equal
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.cluster import DBSCAN
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
)

import ld50
from ld50.core.records import Records
from ld50.core.results.stored_records import from_runs, to_runs
from ld50.core.schema import Schema
from ld50.data.split import prepare

QUICK = {"compare": False, "workers": 1, "max_refits": 14}
TEXT, WHOLE, TRUTH = ["b", "a", "b"], [3, 1, 2], [True, False, True]
PANDAS = {
    **{name: pd.Series(WHOLE, dtype=name) for name in ("Int64", "UInt8", "uint64", "float16")},
    **{name: pd.Series(WHOLE, dtype=name) for name in ("Float32", "Float64", "int16[pyarrow]")},
    **{name: pd.Series(TEXT, dtype=name) for name in ("string[python]", "string[pyarrow]", "str")},
    **{name: pd.Series(TRUTH, dtype=name) for name in ("boolean", "bool[pyarrow]")},
    "arrow text": pd.Series(TEXT, dtype=pd.ArrowDtype(pa.string())),
    "arrow double": pd.Series([0.5, 1, 2], dtype="double[pyarrow]"),
    "object text": pd.Series(TEXT, dtype=object),
    "object integers": pd.Series(WHOLE, dtype=object),
    "object floats": pd.Series([0.5, 1.5, 2.0], dtype=object),
    "object booleans": pd.Series(TRUTH, dtype=object),
    "ordered": pd.Series(pd.Categorical(TEXT, ["z", "b", "a"], ordered=True)),
    "times": pd.Series(pd.date_range("2024-01-01", periods=3, tz="UTC")),
}
ONLY_IN_MEMORY = {
    "bins": pd.Series(pd.cut(WHOLE, 2)),
    "bytes": pd.Series([b"b", b"\xff", b"b"]),
    "dates": pd.Series([date(2024, 1, day) for day in WHOLE]),
    "sparse": pd.Series(WHOLE, dtype=pd.SparseDtype(float, 0)),
    "dictionary": pd.Series(TEXT, dtype=pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string()))),
}
POLARS = pl.DataFrame(
    {
        "level": pl.Series(TEXT, dtype=pl.Enum(["z", "b", "a"])),
        "category": pl.Series(TEXT, dtype=pl.Categorical),
        "text": TEXT,
        "small": pl.Series(WHOLE, dtype=pl.UInt8),
        "single": pl.Series(WHOLE, dtype=pl.Float32),
        "flag": TRUTH,
    }
)


def round_trip(data, targets=None):
    training = prepare(data, targets).training
    return training.schema.decode(training.rows)


def through_json(data):
    training = prepare(data).training
    schema = Schema.model_validate_json(training.schema.model_dump_json())
    return from_runs(schema, to_runs(Records.of(training.schema, training.rows))).decoded()


def assert_same(found, wanted):
    pd.testing.assert_frame_equal(found, wanted, check_exact=True)
    for name in wanted:
        assert list(map(type, found[name])) == list(map(type, wanted[name]))


@pytest.mark.parametrize("gap", [False, True])
@pytest.mark.parametrize("name", [*PANDAS, *ONLY_IN_MEMORY])
def test_a_pandas_column_keeps_its_type(name, gap):
    cells = (PANDAS | ONLY_IN_MEMORY)[name]
    frame = (cells.reindex(range(4)) if gap else cells).to_frame("x")
    assert_same(round_trip(frame), frame)
    if name in PANDAS:
        assert_same(through_json(frame), frame)


@pytest.mark.parametrize(
    "cells", [["a", None, np.nan, pd.NA], [1, None], [True, pd.NA], [None, None]]
)
def test_each_kind_of_missing_value_stays_what_it_was(cells):
    frame = pd.DataFrame({"x": pd.Series(cells, dtype=object)})
    assert list(map(repr, round_trip(frame)["x"])) == list(map(repr, cells))


@pytest.mark.parametrize("gap", [False, True])
def test_polars_columns_keep_their_types(gap):
    frame = pl.concat([POLARS, POLARS.clear(int(gap))])
    assert_frame_equal(through_json(frame), frame)
    frame = frame.with_columns(
        price=pl.lit(Decimal("1.25")),
        day=date(2024, 1, 2),
        moment=datetime(2024, 1, 2, 3, tzinfo=UTC),
        nan=float("nan"),
    )
    assert_frame_equal(round_trip(frame), frame)


@pytest.mark.parametrize(
    ("cells", "value"),
    [
        (pd.Series(WHOLE, dtype="uint8"), -3),
        (pd.Series(WHOLE), 2.5),
        (pd.Series(WHOLE), np.nan),
        (pd.Series(WHOLE, dtype="Int64"), 2.5),
        (pd.Series(WHOLE, dtype="float16"), 1e5),
        (PANDAS["ordered"], "new"),
    ],
)
def test_a_target_changes_a_type_only_in_tables_that_hold_its_value(cells, value):
    data = cells.to_frame("x")
    inputs = prepare(data, pd.DataFrame({"x": [value]}))
    schema, rows = inputs.training.schema, inputs.training.rows
    assert_same(schema.decode(rows), data)
    together = schema.decode(np.vstack([rows, inputs.candidates.rows]))
    np.testing.assert_equal(together["x"].tolist(), [*cells, value])


class Recorder(BaseEstimator):
    """A step that notes the types of each table that it is given."""

    seen = []  # noqa: RUF012

    def fit(self, table, y=None):
        self.transform(table)
        return self

    def transform(self, table):
        self.seen.append(table.dtypes if hasattr(table, "columns") else type(table))
        return table

    def fit_transform(self, table, y=None):
        return self.transform(table)


def lof():
    return LocalOutlierFactor(5, novelty=True, contamination=0.05)


@pytest.mark.parametrize("last", [lof(), DBSCAN(2.0, min_samples=3), ld50.OnlineCentroid()])
def test_every_fit_and_question_gets_the_users_types(last):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(PANDAS).sample(60, replace=True, random_state=0).reset_index(drop=True)
    frame["size"] = pd.array(rng.normal(size=60), "Float64")
    target = frame[:1].assign(size=pd.array([40.0], "Float64"))
    by_type = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="Float64")),
        (OrdinalEncoder(), make_column_selector(dtype_include="category")),
    )
    Recorder.seen.clear()
    report = ld50.audit(make_pipeline(Recorder(), by_type, last), frame, target, **QUICK)
    assert report.findings[0].status in ("evadable", "not_found")
    assert len(Recorder.seen) > 5
    assert all(seen.tolist() == frame.dtypes.tolist() for seen in Recorder.seen)


@pytest.mark.parametrize("name", ["dbscan", "knn", "centroid"])
def test_a_built_in_takes_nullable_columns(name):
    rng = np.random.default_rng(0)
    plain = pd.DataFrame({"a": rng.normal(size=80), "b": rng.integers(9, size=80), "c": "x"})
    target = plain[:1].assign(a=12.0)
    recipe = ld50.Recipe(name=name, scale="none")
    found = [
        ld50.audit(recipe, table, target, **QUICK).findings[0]
        for table in (plain, plain.convert_dtypes())
    ]
    assert found[0].at_most
    assert (found[0].at_least, found[0].at_most) == (found[1].at_least, found[1].at_most)


@pytest.mark.parametrize("duplicates", [True, False])
def test_poison_fits_half_precision(duplicates):
    data = np.random.default_rng(0).normal(size=(60, 2)).astype("float16")
    target, detector = np.array([[9, 9]], "float16"), DBSCAN(0.8, min_samples=4)
    threat = ld50.Threat(duplicates=duplicates)
    poison = ld50.audit(detector, data, target, threat=threat, **QUICK).findings[0].poison
    assert (poison.dtype, len(poison)) == ("float16", 3)
    assert detector.fit_predict(np.vstack([data, poison, target]))[-1] >= 0


@pytest.mark.parametrize(
    ("kind", "scaler", "last"),
    [
        (sparse.csc_matrix, RobustScaler(with_centering=False), DBSCAN(1.0)),
        (sparse.coo_array, StandardScaler(with_mean=False), lof()),
        (sparse.csr_array, MaxAbsScaler(), DBSCAN(0.4)),
        (sparse.coo_matrix, "passthrough", DBSCAN(1.0)),
        (sparse.lil_matrix, StandardScaler(with_mean=False), ld50.OnlineCentroid(window=20)),
    ],
)
def test_sparse_data_takes_any_scaler_and_keeps_its_format(kind, scaler, last):
    data = kind(np.random.default_rng(0).normal(size=(210, 3)))
    report = ld50.audit(make_pipeline(scaler, last), data, [[5.0, 5, 0]], **QUICK)
    assert type(report.findings[0].poison) is kind


def test_a_built_in_scales_sparse_data():
    data = sparse.csr_matrix(np.random.default_rng(0).normal(size=(60, 3)))
    recipe = ld50.Recipe(name="lof", scale="standard")
    assert ld50.audit(recipe, data, [[5.0, 5, 0]], **QUICK).findings[0].at_most


def log_lines(count):
    rng, words = np.random.default_rng(0), ["get", "put", "disk", "cache", "slow", "done"]
    return [f"{' '.join(rng.choice(words, 3))} n{n % 40} m{n // 40}" for n in range(count)]


ODD_LINE = "get put disk cache slow done " + " ".join(f"n{n}" for n in range(40))


@pytest.mark.parametrize(
    "form",
    [list, np.array, lambda x: np.array(x, object), pd.Series, lambda x: pl.Series("line", x)],
)
def test_texts_come_back_in_their_form(form):
    given = form(log_lines(5))
    for found in round_trip(given, ODD_LINE), through_json(given):
        assert (type(found), list(found)) == (type(given), list(given))
        assert getattr(found, "dtype", None) == getattr(given, "dtype", None)
    if isinstance(given, pl.Series):
        assert_series_equal(found, given)


@pytest.mark.parametrize("vectoriser", [TfidfVectorizer(), HashingVectorizer(n_features=256)])
def test_many_texts_before_a_vectoriser(vectoriser, tmp_path):
    lines, detector = log_lines(1100), make_pipeline(vectoriser, lof())
    report = ld50.audit(detector, lines, [ODD_LINE], **QUICK | {"max_refits": 70})
    report.save(tmp_path / "report.json")
    poison = ld50.load_report(tmp_path / "report.json").findings[0].poison
    assert detector.fit(lines).predict([ODD_LINE])[0] == -1
    assert detector.fit(lines + poison).predict([ODD_LINE])[0] == 1


def test_texts_before_dbscan_and_in_a_scan():
    lines, detector = log_lines(80), make_pipeline(HashingVectorizer(), DBSCAN(0.9, min_samples=3))
    assert ld50.audit(detector, lines, ODD_LINE, **QUICK).findings[0].at_most == 2
    assert ld50.scan([ODD_LINE] * 20, lines, detector).alarm


def test_a_frame_before_a_vectoriser_is_refused_with_the_mend():
    with pytest.raises(ld50.InputError, match=r"Give data\['line'\], or put it in a ColumnTr"):
        ld50.audit(make_pipeline(TfidfVectorizer(), lof()), pd.DataFrame({"line": log_lines(9)}))


def test_dicts_before_a_dict_vectoriser():
    rng = np.random.default_rng(0)
    rows = [{"size": rng.normal(), "proto": "tcp"} for _ in range(60)]
    rows += [{"size": rng.normal(), "retries": 1} for _ in range(20)]
    target = {"size": 0.0, "errors": 30}
    assert round_trip(rows, target) == rows
    detector = make_pipeline(DictVectorizer(sparse=False), DBSCAN(1.0, min_samples=4))
    poison = ld50.audit(detector, rows, target, **QUICK).findings[0].poison
    assert detector.fit_predict([*rows, target])[-1] == -1
    assert detector.fit_predict([*rows, *poison, target])[-1] >= 0


@pytest.mark.parametrize(
    ("step", "rows", "odd"),
    [
        (TfidfVectorizer(), log_lines(90), ODD_LINE),
        (DictVectorizer(), [{"size": n} for n in range(90)], {"errors": 500}),
    ],
)
def test_texts_and_dicts_are_partitioned_by_their_own_values(step, rows, odd):
    voting = ld50.Partitioned(make_pipeline(step, lof()), 3, trusted=rows[:30]).fit(rows)
    parts = voting.partition_of(rows).tolist()
    assert set(parts) == {-1, 0, 1, 2}
    assert voting.partition_of([odd, *rows]).tolist()[1:] == parts
    assert voting.predict([odd, rows[9]]).shape == (2,)


def test_an_array_of_numbers_and_text():
    rng = np.random.default_rng(0)
    data = np.array([[rng.normal(), ("tcp", "udp")[n % 2]] for n in range(60)], object)
    steps = make_column_transformer((StandardScaler(), [0]), (OneHotEncoder(), [1]))
    detector, target = make_pipeline(steps, lof()), [[9.0, "tcp"]]
    assert round_trip(data).tolist() == data.tolist()
    poison = ld50.audit(detector, data, target, **QUICK).findings[0].poison
    assert detector.fit(np.vstack([data, poison])).predict(np.array(target, object))[0] == 1


def hour_and_size(frame):
    return np.column_stack([frame["time"].dt.hour, frame["size"]])


def test_times_that_the_users_step_turns_into_numbers():
    times = pd.date_range("2024-01-01 09:00", periods=60, freq="3min")
    data = pd.DataFrame({"time": times, "size": np.random.default_rng(0).normal(size=60)})
    target = pd.DataFrame({"time": [pd.Timestamp("2024-01-02 23:00")], "size": [0.0]})
    detector = make_pipeline(FunctionTransformer(hour_and_size), lof())
    poison = ld50.audit(detector, data, target, **QUICK).findings[0].poison
    assert detector.fit(pd.concat([data, poison])).predict(target)[0] == 1
    with pytest.raises(ld50.InputError, match=r'Column "time" holds values such as 2024'):
        ld50.audit("lof", data, target)
