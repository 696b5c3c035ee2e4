import csv
import io

import numpy as np
import pandas as pd
import pytest
from made_reports import bracket, finding, report_of, report_with

from ld50 import InputError
from ld50.core.records import Records
from ld50.core.schema import Column, Schema
from ld50.data.split import prepare
from ld50.render.audit.poison_files import poison_csv, poison_parquet


def read(lines):
    return list(csv.reader(io.StringIO("".join(lines), newline="")))


def report_holding(columns, rows, container="pandas"):
    schema = Schema(container=container, columns=columns)
    attack = bracket(1, len(rows), schema=schema, runs=Records.of(schema, rows))
    return report_of([finding(0, attack, schema=schema)], schema=schema)


def test_numbers_read_back_bit_for_bit():
    rng = np.random.default_rng(0)
    doubles = np.r_[rng.normal(size=200) * 10.0 ** rng.integers(-300, 300, 200), 5e-324]
    rows = np.c_[
        doubles, rng.normal(size=201).astype(np.float32), rng.integers(-(2**53), 2**53, 201)
    ]
    kinds = [("float", "float64"), ("float", "float32"), ("integer", "int64")]
    columns = [Column(name=name, kind=kind, dtype=name) for kind, name in kinds]
    _, *lines = read(poison_csv(report_holding(columns, rows), "weakest"))
    assert [[float(a), float(b), int(c)] for a, b, c in lines] == rows.tolist()


def test_each_record_is_a_line_that_names_its_target():
    report = report_with((2, 2), (1, None), (0, 0), (1, 1))
    assert [line[0] for line in read(poison_csv(report))] == ["target", "row 0", "row 0", "row 3"]
    assert [len(read(poison_csv(report, only))) for only in ("0", "row 1", "weakest")] == [3, 1, 2]
    with pytest.raises(InputError, match='No target is called "9"'):
        read(poison_csv(report, "9"))


def test_only_formulas_are_escaped():
    harmless, formulas = (
        ["tcp", "-", "-1.5", 'a,"b"\nc'],
        ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1"],
    )
    column = Column(name="=name", kind="category", dtype="str", categories=harmless + formulas)
    with pytest.warns(UserWarning, match="formula"):
        lines = read(poison_csv(report_holding([column], np.arange(9.0)), "weakest"))
    assert [cell for (cell,) in lines] == ["'=name", *harmless, *(f"'{f}" for f in formulas)]


def test_sparse_poison_has_every_column():
    columns = [Column(name=place, kind="float", dtype="float64") for place in range(3)]
    report = report_holding(columns, [[0, 2.5, 0]], container="sparse")
    assert read(poison_csv(report, "weakest")) == [["0", "1", "2"], ["0.0", "2.5", "0.0"]]


def test_a_feature_called_target_keeps_its_name():
    report = report_holding([Column(name="target", kind="float", dtype="float64")], [1.0])
    assert read(poison_csv(report))[0] == ["ld50_target", "target"]


def read_parquet(report, only=None):
    return pd.read_parquet(io.BytesIO(b"".join(poison_parquet(report, only))))


def test_parquet_holds_the_datas_own_types_and_values():
    texts = ["=1+1", "+01:00", "", "NA", "007"]
    data = pd.DataFrame(
        {
            "text": texts,
            "kind": pd.Categorical(texts),
            "single": np.float32([0.1, 1e-40, 3, 4, 5]),
            "port": np.uint16([0, 1, 2, 3, 65535]),
            "open": [True, False, True, True, False],
        }
    )
    training = prepare(data).training
    schema, poison = training.schema, Records.of(training.schema, training.rows, 2)
    attack = bracket(1, 10, schema=schema, runs=poison)
    report = report_of([finding(n, attack, schema=schema) for n in range(2)], schema=schema)
    expected = data.loc[data.index.repeat(2)].reset_index(drop=True)
    pd.testing.assert_frame_equal(read_parquet(report, "1"), expected, check_exact=True)
    everything = read_parquet(report)
    assert everything.pop("target").tolist() == ["row 0"] * 10 + ["row 1"] * 10
    pd.testing.assert_frame_equal(everything[:10], expected, check_exact=True)


def test_parquet_is_written_in_blocks_and_may_be_empty(monkeypatch):
    monkeypatch.setattr("ld50.render.audit.poison_files._BLOCK_CELLS", 1)
    report = report_with((5, 5), (1, None))
    assert np.array_equal(read_parquet(report, "0"), report.findings[0].poison)
    assert read_parquet(report, "1").shape == (0, len(report.data.features.columns))
