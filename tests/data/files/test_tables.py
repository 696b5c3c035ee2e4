import gzip
import hashlib

import numpy as np
import pandas as pd
import pytest
from table_files import CSV, read, refusal

from ld50.cli.options.parsing import as_flag
from ld50.core.errors import InputError
from ld50.core.source import ReadOptions, Source
from ld50.data.split import prepare

KDD = "".join(
    f"0,{proto},http,SF,{size},0,{rate},0.00,{label}\n"
    for proto, size, rate, label in [
        ("tcp", 181, "0.00", "normal."),
        ("udp", 239, "1.00", "normal."),
        ("tcp", 0, "0.50", "smurf."),
        ("tcp", 235, "0.00", "normal."),
    ]
)
CIC = (
    "Flow ID, Source IP, Timestamp,Flow Bytes/s, Fwd Header Length, Fwd Header Length, Label\n"
    "10.0.0.5-10.0.0.9-80-6,10.0.0.5,7/7/2017 3:30,4000000,40,40,BENIGN\n"
    "10.0.0.5-10.0.0.9-81-6,10.0.0.5,7/7/2017 3:31,Infinity,20,20,BENIGN\n"
    "10.0.0.6-10.0.0.9-82-6,10.0.0.6,7/7/2017 3:31,NaN,20,20,BENIGN\n"
    "10.0.0.6-10.0.0.9-83-6,10.0.0.6,7/7/2017 3:32,11.5,32,32,Web Attack – XSS\n"
)


def with_column(name, cells):
    return f"{name},v\n" + "".join(f"{cell},{row % 3}.5\n" for row, cell in enumerate(cells))


def test_kdd_is_read_as_it_is(tmp_path):
    packed = gzip.compress(KDD.encode())
    table = read(tmp_path, packed, label="9")
    assert list(table.frame) == list("123456789")
    assert "".join(dtype.kind for dtype in table.frame.dtypes) == "iOOOiiffO"
    assert (table.label, table.left_out) == ("9", {})
    assert table.source.sha256 == hashlib.sha256(packed).hexdigest()
    inputs = prepare(table.frame, label=table.label, normal="normal.")
    assert inputs.training.rows.shape == (3, 8)
    assert [inputs.candidates.names[row] for row in inputs.candidates.positions] == [3]


def test_kdd_without_its_label_declared_stops(tmp_path):
    assert "--label 9" in refusal(tmp_path, KDD)


def test_cic_names_are_usable_as_typed(tmp_path):
    table = read(tmp_path, CIC, label=" Label", drop=["flow bytes/s"])
    assert list(table.frame) == ["Fwd Header Length", "Fwd Header Length.1", "Label"]
    assert table.left_out == {
        "Flow ID": "an identifier",
        "Source IP": "an address",
        "Timestamp": "a timestamp",
        "Flow Bytes/s": "dropped as asked",
    }


def test_cic_infinities_are_refused_or_skipped(tmp_path):
    message = refusal(tmp_path, CIC, label="Label")
    assert 'line 3, column "Flow Bytes/s": Infinity is not a finite number' in message
    assert "2 of 4 rows" in message
    table = read(tmp_path, CIC, label="Label", skip_invalid=True)
    assert table.frame["Flow Bytes/s"].to_dict() == {1: 4e6, 4: 11.5}


def test_cic_byte_that_is_not_utf8(tmp_path):
    content = CIC.encode("cp1252")
    assert 'line 5, column "Label": the byte 0x96' in refusal(tmp_path, content, label="Label")
    table = read(tmp_path, content, label="Label", skip_invalid=True, encoding="cp1252")
    assert table.frame["Label"][4] == "Web Attack – XSS"


@pytest.mark.parametrize("row", [0, 3, 900])
@pytest.mark.parametrize("cell", ["n/a", "", "?", "#DIV/0!", "error", "about 3", "-inf", "1e999"])
def test_one_bad_cell_never_makes_numbers_text(tmp_path, cell, row):
    cells = [7 * number % 100 for number in range(1000)]
    text = with_column("a", [*cells[:row], cell, *cells[row:]])
    assert f'line {row + 2}, column "a"' in refusal(tmp_path, text)
    table = read(tmp_path, text, skip_invalid=True)
    assert (table.frame["a"].tolist(), table.skipped) == (cells, (row + 1,))


def test_numbers_among_many_copies_of_one_word_are_still_numbers(tmp_path):
    text = with_column("a", ["timeout"] * 50 + [1.5, 2.5])
    assert '"timeout" is not a number, in a column of numbers' in refusal(tmp_path, text)


def test_a_row_of_units_is_refused_or_skipped(tmp_path):
    text = CSV.replace("\n", "\nname,s,B,B/s,flag\n", 1)
    assert 'line 2, column "duration": "s" is not a number' in refusal(tmp_path, text)
    frame = read(tmp_path, text, skip_invalid=True).frame
    assert (frame["bytes"].dtype, frame["ok"].dtype) == (np.int64, bool)
    assert sorted(set(frame["proto"])) == ["a, é", "tcp", "udp"]


@pytest.mark.parametrize(
    "form", ['"{},5"', "{}%", "${}", "({})", "−{}", "{} ms", "{} packets", "0x{}"]
)
def test_dressed_numbers_never_become_categories(tmp_path, form):
    text = with_column("a", [form.format(number) for number in (3, 4, 4, 5)])
    assert 'line 2, column "a"' in refusal(tmp_path, text, skip_invalid=True)
    assert read(tmp_path, text, types={"a": "text"}).frame["a"].nunique() == 3


def test_large_numbers_with_marks_are_not_skipped(tmp_path):
    text = with_column("a", [5, '"1,200"', 7])
    assert "--thousands" in refusal(tmp_path, text, skip_invalid=True)


@pytest.mark.parametrize(
    "cells", [["200 OK", "404 Not Found"], ["2xx", "4xx"], ["http", "-", "dns", "ssh", "8080"]]
)
def test_text_with_digits_stays_text(tmp_path, cells):
    assert read(tmp_path, with_column("a", cells * 2)).frame["a"].tolist() == cells * 2


def test_how_a_number_is_written_decides_its_type(tmp_path):
    frame = read(tmp_path, "a,b,c,d\n1,1.0,0.00,1e2\n2,2.0,0.00,2e2\n").frame
    assert [dtype.name for dtype in frame.dtypes] == ["int64", "float64", "float64", "float64"]
    frame.loc[1, "a"] = 9
    assert frame["a"].tolist() == [9, 2]


def test_types_can_be_named(tmp_path):
    text = "a,b,c\n1,1.0,007\n2,2.0,7\n3,3.0,\n"
    frame = read(tmp_path, text, types={"a": "float", "2": "integer", "c": "text"}).frame
    assert (frame["a"].dtype, frame["b"].dtype) == (np.float64, np.int64)
    assert frame["c"].tolist() == ["007", "7", ""]
    assert "line 2" in refusal(tmp_path, "a\n1.5\n2\n", types={"a": "integer"})


def test_empty_text_is_missing(tmp_path):
    assert 'line 3, column "a": the value is missing' in refusal(
        tmp_path, with_column("a", ["x", "", "x"])
    )


def test_categories_that_are_nearly_alike_stay_apart_with_a_warning(tmp_path):
    with pytest.warns(UserWarning, match='"TCP" and "tcp" count as different'):
        frame = read(tmp_path, with_column("a", ["tcp", "TCP", "tcp"])).frame
    assert frame["a"].tolist() == ["tcp", "TCP", "tcp"]


@pytest.mark.parametrize(
    ("name", "cell", "reason"),
    [
        ("when", "2024-01-{:02}T10:00:00+01:00", "a timestamp"),
        ("when", "{}.01.2024", "a timestamp"),
        ("when", "{} Jan 2024 3:05 PM", "a timestamp"),
        ("when", "Jan {} 10:00:01", "a timestamp"),
        ("ts", "16770240{:02}.5", "a timestamp"),
        ("created_at", "16770240{:02}000", "a timestamp"),
        ("Timestamp", "{}", "a timestamp"),
        ("peer", "192.168.100.1{:02}", "an address"),
        ("peer", "fe80::{}", "an address"),
        ("peer", "00:1a:2b:3c:4d:{:02}", "an address"),
        ("srcIP", "{}", "an address"),
        ("id", "{}", "an identifier"),
        ("token", "C6Sg{}", "an identifier: its text differs in nearly every row"),
        ("", "{}", "a saved index"),
        ("Unnamed: 0", "{}", "a saved index"),
        ("attack_cat", "Fuzzers", "a second label"),
        ("is_attack", "1", "a second label"),
        ("note", "", "no values"),
        ("time", "{}.5", None),
        ("bytes", "16770240{:02}", None),
        ("count", "{}", None),
        ("index", "{}.5", None),
        ("event_id", "4624", None),
        ("grid", "{}", None),
        ("y", "{}.5", None),
    ],
)
def test_columns_that_are_no_features_are_listed_with_the_reason(tmp_path, name, cell, reason):
    text = f"{name},v,label\n" + "".join(f"{cell.format(n)},0.5,0\n" for n in range(1, 26))
    table = read(tmp_path, text, label="label")
    assert table.left_out == ({name or "1": reason} if reason else {})
    assert len(table.frame.columns) == (2 if reason else 3)
    if cell:
        assert list(read(tmp_path, text, label=3, features=[1]).frame) == [name or "1", "label"]


@pytest.mark.parametrize("name", ["label", "Class", "y"])
def test_an_undeclared_label_stops(tmp_path, name):
    text = with_column(name, [0, 1, 0])
    assert f"--label {name}" in refusal(tmp_path, text)
    assert list(read(tmp_path, text, drop=[name]).frame) == ["v"]
    assert read(tmp_path, text, features=["v"]).left_out == {name: "not among the chosen features"}


def test_y_beside_x_is_a_coordinate_if_it_has_fractions(tmp_path):
    assert list(read(tmp_path, "x,y\n0.5,1.5\n1.5,2.5\n").frame) == ["x", "y"]
    assert "--label y" in refusal(tmp_path, "x,y\n0.5,0\n1.5,1\n")


def test_a_label_may_mix_digits_and_words(tmp_path):
    table = read(tmp_path, with_column("kind", [0, 0, "dos"]), label="kind")
    assert table.frame["kind"].tolist() == ["0", "0", "dos"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "byte"}, 'no column "byte". Did you mean "bytes"? Check --label.'),
        ({"label": 0}, "Positions run from 1 to 5"),
        ({"drop": ["6"]}, "Positions run from 1 to 5"),
        ({"label": "ok", "features": ["ok", "rate"]}, "between --label and --features"),
        ({"drop": [1, 2, 3, 4, 5]}, "has no features"),
        ({"header": 40}, "--header 40"),
    ],
)
def test_options_that_do_not_fit_the_file(tmp_path, options, message):
    assert message in refusal(tmp_path, CSV, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"delimiter": "ab"},
        {"encoding": "rot13"},
        {"decimal": ",", "thousands": ","},
        {"header": -1},
    ],
)
def test_impossible_options(options):
    with pytest.raises(InputError):
        ReadOptions(**options)


def test_a_source_survives_json(tmp_path):
    source = read(tmp_path, CSV, label=5, drop=["1"], types={"bytes": "float"}).source
    assert Source.model_validate_json(source.model_dump_json()) == source


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-02 10:00:00", "2024-01-13T10:00"],
        ["2024-01-02T11:00+01:00", "2024-01-13T10:00Z"],
        ["02/01/2024 10:00", "13/01/2024 10:00"],
        ["1/2/2024 10:00", "1/13/2024 10:00"],
    ],
)
def test_times_are_kept_on_request(tmp_path, cells):
    frame = read(tmp_path, with_column("when", cells), keep_times=True, features=["v"]).frame
    assert frame["when"].tolist() == [pd.Timestamp(2024, 1, 2, 10), pd.Timestamp(2024, 1, 13, 10)]


def test_a_date_with_two_readings_is_refused(tmp_path):
    text = with_column("when", ["01/01/2024", "01/02/2024"])
    assert 'line 3, column "when"' in refusal(tmp_path, text, keep_times=True, skip_invalid=True)


def test_python_users_are_told_keywords_and_a_name_stays_text(tmp_path):
    with pytest.raises(InputError) as caught:
        read(tmp_path, "{drop},b\n1,2\n,3\n4,5\n")
    assert str(caught.value).endswith(
        'line 3, column "{drop}": the value is missing. Fill it in with fill={"{drop}": "VALUE"}, '
        "or leave the column out with drop, or such rows with skip_invalid=True."
    )


def test_a_warning_names_its_option_as_an_error_does(tmp_path):
    with pytest.warns(UserWarning, match='types={"code": "float"}') as caught:
        read(tmp_path, '{"code": "1", "v": 1}\n{"code": "2", "v": 2}\n')
    assert '--type "code=float"' in caught[0].message.worded(as_flag)
