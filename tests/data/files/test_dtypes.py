"""A file gives the types and the missing values that pandas gives."""

import io
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from table_files import assert_same, read, refusal, save

from ld50.core.errors import InputError
from ld50.core.source import ReadOptions
from ld50.data.files import read_table, read_tables, write_without
from ld50.data.split import prepare

WHOLE = "proto,size,rate,ok\nudp,1,0.5,true\ntcp,2,1.0,false\nudp,3,2.5,true\ntcp,4,2.5,true\n"
GAPS = WHOLE + ",5,0.5,true\nNA,,0.5,false\n-,6,NaN,\nNone,None,n/a,true\n"
TYPED = pd.DataFrame(
    {
        "small": np.array([1, 2, 3], "uint8"),
        "single": np.array([0.1, 2, 3], "float32"),
        "whole": [1.0, 2.0, 3.0],
        "flag": [True, False, True],
        "word": ["b", "a", "NA"],
        "level": pd.Categorical(["low", "high", "low"], ["low", "mid", "high"], ordered=True),
        "Int": pd.array([2**60 + 1, 2, 3], "Int64"),
        "Float": pd.array([0.5, 2, 3], "Float32"),
        "Flag": pd.array([True, False, True], "boolean"),
        "String": pd.array(["b", "a", "b"], "string"),
        "arrow": pd.array([1, 2, 3], "int16[pyarrow]"),
    }
)


def like_pandas(table, expected):
    assert_same(table.frame.reset_index(drop=True), expected)


@pytest.mark.parametrize("text", [WHOLE, GAPS, GAPS + "# end\n"])
def test_csv_gives_what_read_csv_gives(tmp_path, text):
    expected = pd.read_csv(io.StringIO(text), comment="#")
    like_pandas(read(tmp_path, text, keep_missing=True), expected)


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("kind", ["parquet", "feather"])
def test_typed_files_give_what_pandas_reads(tmp_path, kind, gaps):
    frame = TYPED.copy()
    if gaps:
        frame.loc[1, frame.columns.difference(["small", "flag"])] = None
    getattr(frame, f"to_{kind}")(tmp_path / "typed")
    table = read_table(tmp_path / "typed", ReadOptions(keep_missing=gaps))
    like_pandas(table, getattr(pd, f"read_{kind}")(tmp_path / "typed"))


@pytest.mark.parametrize("encoding", [None, "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_parquet_that_pandas_did_not_write(tmp_path, encoding):
    table = pa.table({"n": pa.array([1, None, 3], pa.int16()), "w": ["", None, "x"]})
    how = {"use_dictionary": False, "column_encoding": {"w": encoding}} if encoding else {}
    pq.write_table(table, tmp_path / "t", row_group_size=2, **how)
    found = read_table(tmp_path / "t", ReadOptions(keep_missing=True))
    like_pandas(found, pd.read_parquet(tmp_path / "t"))
    write_without(found, [], tmp_path / "copy.parquet")
    assert pq.read_table(tmp_path / "copy.parquet").equals(table)


def test_targets_take_the_stored_types_of_the_data(tmp_path):
    TYPED.to_parquet(tmp_path / "data")
    TYPED.to_csv(tmp_path / "targets", index=False)
    data, targets = read_tables(tmp_path / "data", tmp_path / "targets")
    assert_same(targets.frame.drop(columns="level"), data.frame.drop(columns="level"))


def test_a_category_can_be_asked_for(tmp_path):
    expected = pd.read_csv(io.StringIO(WHOLE), dtype={"proto": "category"})
    like_pandas(read(tmp_path, WHOLE, types={"proto": "category"}), expected)


def test_a_declared_integer_with_gaps_stays_whole(tmp_path):
    frame = read(tmp_path, GAPS, types={"size": "integer"}, keep_missing=True).frame
    assert (frame["size"].dtype, frame["size"].isna().sum()) == ("Int64", 2)


def test_only_missing_values_are_kept_and_never_a_missing_label(tmp_path):
    text = "a,kind\n1,None\n,x\noops,x\n4,\n5,x\n"
    assert 'line 4, column "a"' in refusal(tmp_path, text, label="kind", keep_missing=True)
    table = read(tmp_path, text, label="kind", keep_missing=True, skip_invalid=True)
    assert (table.skipped, table.frame["kind"].tolist()) == ((3, 4), ["None", "x", "x"])


@pytest.mark.parametrize("targets", [None, "proto,size\nicmp,1\n"])
def test_codes_follow_the_sorted_categories_of_the_whole_file(tmp_path, targets):
    """The digests in stored reports depend on this order."""
    path = save(tmp_path, "proto,size,label\nudp,1,0\ngre,2,1\ntcp,3,0\n")
    beside = targets and save(tmp_path, targets, "targets")
    data, found = read_tables(path, beside, ReadOptions(label="label"))
    training = prepare(data.frame, found and found.frame, "label").training
    assert training.schema.columns[0].categories[:3] == ("gre", "tcp", "udp")
    assert training.rows[:, 0].tolist() == [2, 1]
    assert training.schema.decode(training.rows)["proto"].dtype == pd.read_csv(path)["proto"].dtype


def test_gaps_are_filled_in_both_files(tmp_path):
    fill = {"size": 0, "rate": "-1.5", "proto": "none", "ok": False}
    targets = save(tmp_path, "size,rate,ok,proto\n-,1.5,,\n", "targets")
    data, found = read_tables(save(tmp_path, GAPS), targets, ReadOptions(fill=fill))
    expected = pd.read_csv(io.StringIO(GAPS), na_values="-").fillna(fill | {"rate": -1.5})
    like_pandas(data, expected.astype({"size": "int64", "ok": bool}))
    assert found.frame.to_numpy().tolist() == [["none", 0, 1.5, False]]


def test_a_gap_is_refused_with_the_ways_out(tmp_path):
    message = refusal(tmp_path, "a,b\n1,2\n-,3\n4,\n")
    assert 'line 3, column "a": the value is missing (-). Fill it in with --fill "a=' in message
    assert 'also missing in "b"' in message
    with pytest.raises(InputError, match="Give fill a number"):
        read(tmp_path, "a,b\n1,2\n-,3\n", fill={"a": "zero"})


@pytest.mark.parametrize("late", [0, 500])
def test_hexadecimal_in_a_column_declared_integer(tmp_path, late):
    text = "port,v\n" + "80,1\n" * late + "0x0303,1\n0XFF,1\n443,1\n"
    targets = save(tmp_path, "port,v\n0x10,1\n", "targets")
    options = ReadOptions(types={"port": "integer"})
    data, found = read_tables(save(tmp_path, text), targets, options)
    assert [*data.frame["port"][-3:], *found.frame["port"]] == [771, 255, 443, 16]
    assert "64-bit" in refusal(tmp_path, text + f"0x{'f' * 16},1\n", types={"port": "integer"})


def test_undeclared_hexadecimal_names_the_mend(tmp_path):
    assert '--type "port=integer"' in refusal(tmp_path, "port,v\n80,1\n0x0303,1\n")


def test_quoted_json_strings_stay_text(tmp_path):
    records = [
        {"flags": flags, "code": "007", "ok": "true", "n": 1} for flags in ("1b", "02", "16")
    ]
    for text in json.dumps(records), "\n".join(map(json.dumps, records)):
        with pytest.warns(UserWarning, match='"code": these numbers are stored as text'):
            like_pandas(read(tmp_path, text), pd.DataFrame(records))
        guessed = read(tmp_path, text, infer_types=True, drop=["flags"]).frame
        assert guessed.loc[1].tolist() == [7, True, 1]


def test_quoted_measurements_are_not_left_out_as_identifiers(tmp_path):
    text = json.dumps([{"id": str(n), "bytes": str(n * 7), "v": 1} for n in range(30)])
    assert '"bytes": these numbers are stored as text' in refusal(tmp_path, text)
    assert read(tmp_path, text, types={"bytes": "integer"}).frame["bytes"].sum() == 7 * 435


def test_half_of_a_surrogate_pair_stays_an_escape(tmp_path):
    words = ["\ud83d", "\U0001f600", "\\ud83d!"]
    frame = read(tmp_path, json.dumps([{"w": word} for word in words])).frame
    assert frame["w"].tolist() == ["\\ud83d", *words[1:]]


@pytest.mark.parametrize("zone", [None, "Europe/Prague"])
def test_a_stored_time_that_is_named_as_a_feature_keeps_its_type(tmp_path, zone):
    frame = pd.DataFrame({"at": pd.date_range("2024-01-01", periods=3, freq="h", tz=zone)})
    frame.to_parquet(tmp_path / "t")
    for table in read_tables(tmp_path / "t", tmp_path / "t", ReadOptions(features=["at"])):
        like_pandas(table, pd.read_parquet(tmp_path / "t"))


def test_json_types_agree_across_a_long_file(tmp_path):
    text = '{"a": 1, "b": 1, "c": null}\n' * 30_000 + '{"a": 0.5, "b": "2", "c": 3}\n'
    frame = read(tmp_path, text, fill={"c": 0}).frame
    assert frame.iloc[[0, -1]].to_dict("list") == {"a": [1, 0.5], "b": [1, 2], "c": [0, 3]}


ARFF = r"""@relation r
@attribute 'it\'s real' REAL % seconds
@attribute n integer
@attribute code string
@attribute "a word" {'a, b', '?', "it's"}
@attribute day date "yyyyMMdd"
@data
1,1,007,'a, b',20240101 % first
2, 2, '7', '?', 20240102
3,3,'two\nlines \% \\',"it's",20240103
4,4,'say "\'hi\'"',?,20240104
"""


def test_arff_has_its_declared_types_and_quoting(tmp_path):
    table = read(tmp_path, ARFF, keep_missing=True)
    expected = {
        "it's real": [1.0, 2.0, 3.0, 4.0],
        "n": [1, 2, 3, 4],
        "code": ["007", "7", "two\nlines % \\", "say \"'hi'\""],
        "a word": ["a, b", "?", "it's", np.nan],
    }
    like_pandas(table, pd.DataFrame(expected))
    assert table.left_out == {"day": "a timestamp"}
    assert 'line 11, column "a word": the value is missing' in refusal(tmp_path, ARFF)
    assert "line 3: an attribute" in refusal(tmp_path, ARFF.replace("integer", "relational"))


@pytest.mark.parametrize("gap", [", ", "\t", " ", "   "])
def test_arff_values_may_stand_between_tabs_or_spaces(tmp_path, gap):
    head = "@relation r\n@attribute word string\n@attribute size real\n@data\n% a, b\n"
    (tmp_path / "rows").write_text(f"{head}'a, b'{gap}1\nc{gap}2\n")
    found = read_table(tmp_path / "rows").frame.to_dict("list")
    assert found == {"word": ["a, b", "c"], "size": [1.0, 2.0]}
