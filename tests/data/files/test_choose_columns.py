"""Choosing rows by a column's value, and normal labels by pattern."""

import json

import pandas as pd
import pytest
from table_files import read, refusal, save

from ld50.core.errors import InputError
from ld50.core.source import ReadOptions
from ld50.data.files import read_tables, write_without
from ld50.data.labels import normal_rows

FIELDS = {"flow": {"bytes": 5, "age": 2}, "dns": {"rcode": "ok", "ttl": 9}, "stats": {"uptime": 1}}
KINDS = ["flow", "dns", "flow", "stats"] * 5
EVENTS = [{"type": kind, "port": row % 3, kind: FIELDS[kind]} for row, kind in enumerate(KINDS)]
FLAT = pd.json_normalize(EVENTS).convert_dtypes()
MIXED = {
    "json lines": "".join(json.dumps(event) + "\n" for event in EVENTS),
    "json": json.dumps(EVENTS),
    "csv": FLAT.to_csv(index=False),
    "parquet": FLAT.to_parquet(),
}


@pytest.mark.parametrize("name", MIXED)
def test_a_file_of_several_kinds_of_record_names_its_mend(tmp_path, name):
    message = refusal(tmp_path, MIXED[name])
    assert 'mixes kinds of record, by "type"' in message
    assert '--where "type=flow"' in message
    with pytest.warns(UserWarning, match="mixes kinds of record"):
        read(tmp_path, MIXED[name], features=["port"])
    table = read(tmp_path, MIXED[name], where={"type": "flow"})
    flows = FLAT.set_axis(range(1, 21)).query("type == 'flow'")
    assert table.frame.to_dict() == flows[["port", "flow.bytes", "flow.age"]].to_dict()
    assert (table.source.unselected, table.source.skipped) == (10, 0)


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ({"proto": ["tcp", "udp"]}, [1, 2, 4]),
        ({"PROTO": "*p", "2": 80.0}, [1, 3]),
        ({"port": "4*"}, [4]),
    ],
)
def test_values_patterns_and_several_columns(tmp_path, where, rows):
    text = "proto,port,v\ntcp,80,1\nudp,53,2\nicmp,80,3\ntcp,443,4\ngre,1,oops\n"
    assert read(tmp_path, text, where=where).frame["v"].to_dict() == {row: row for row in rows}


def test_chosen_rows_keep_their_lines_and_numbers(tmp_path):
    text = "k,v\na,1\nb,x\na,n/a\nb\na,5\n"
    assert "line 4," in refusal(tmp_path, text, where={"k": "a"})
    table = read(tmp_path, text, where={"k": "a"}, skip_invalid=True)
    assert (table.frame.to_dict(), table.skipped) == ({"v": {1: 1, 5: 5}}, (3, 4))
    write_without(table, [5], tmp_path / "copy.csv")
    assert (tmp_path / "copy.csv").read_text() == text.removesuffix("a,5\n")
    assert 'no row has "c" in column "k"' in refusal(tmp_path, text, where={"k": "c"})


@pytest.mark.parametrize(("targets", "unselected"), [("v\n7\n", 0), ("k,v\na,7\nb,8\n", 1)])
def test_targets_are_chosen_too_if_they_have_the_column(tmp_path, targets, unselected):
    paths = save(tmp_path, "k,v\na,1\nb,2\n"), save(tmp_path, targets, "targets")
    _, found = read_tables(*paths, ReadOptions(where={"k": "a"}))
    assert (found.frame["v"].tolist(), found.source.unselected) == ([7], unselected)


@pytest.mark.parametrize(
    ("normal", "found"),
    [
        ("Normal-*", ("Normal-1", "Normal-2")),
        ("a*", ("a*",)),
        ("[x]", ("[x]",)),
        ("a?", ("a*", "ab")),
    ],
)
def test_normal_labels_by_pattern_unless_one_is_spelt_so(normal, found):
    labels = pd.Series(["Normal-1", "Normal-2", "a*", "ab", "[x]", "x"])
    is_normal, names = normal_rows(labels, "label", [normal])
    assert tuple(labels[is_normal]) == names == found
    with pytest.raises(InputError, match="No row has the label"):
        normal_rows(labels, "label", ["Benign*"])


def test_rows_are_chosen_by_a_boolean_however_it_is_spelled(tmp_path):
    text = '{"alerted": true, "v": 1}\n{"alerted": false, "v": 2}\n'
    table = read(tmp_path, text, where={"alerted": False})
    assert table.frame["v"].tolist() == [2]
