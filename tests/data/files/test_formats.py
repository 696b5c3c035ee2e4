import bz2
import gzip
import io
import json
import lzma
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import sparse
from scipy.io import savemat
from table_files import CSV, assert_same, clean, read, refusal, save, zipped

from ld50.core.errors import InputError
from ld50.data.files import formats as contents
from ld50.data.files import raw_table as limits
from ld50.data.files import read_table

ZEEK = """\
#separator \\x09
#unset_field\t-
#fields\tts\tuid\tid.orig_h\tservice\tduration\tcode\tlabel\tdetailedlabel
#types\ttime\tstring\taddr\tstring\tinterval\tstring\tstring\tstring
1677024003.7\tCa\t10.0.0.1\t-\t0.5\t07\tBenign\t(empty)
1677024004.7\tCb\t10.0.0.2\t"dns\t-\t7\tBenign\t(empty)
1677024005.7\tCc\t10.0.0.1\thttp\t1.5\t7\tMalicious\tscan
#close\t2024-08-16-09-45-01
"""
ARFF = """\
% flows
@RELATION flows
@attribute 'the proto' {'tcp','udp', 'a, b'}
@attribute size numeric
@attribute rate REAL
@attribute note string
@attribute class {1,0}

@data
tcp,5,0.5,x,0
% a comment, in, the, middle, here
'a, b', 7, 1.5,'y z',1
"""
X = np.arange(12).reshape(4, 3) / 8


def written(write, *arguments, **keywords):
    sink = io.BytesIO()
    write(sink, *arguments, **keywords)
    return sink.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return written(book.save)


def parquet(**columns):
    return written(lambda sink: pq.write_table(pa.table(columns), sink))


LINES = clean().to_json(orient="records", lines=True)
ROWS = [list(clean()), *clean().to_numpy().tolist()]
FORMATS = {
    "gzip": gzip.compress(CSV.encode()),
    "bzip2": bz2.compress(CSV.encode()),
    "xz": lzma.compress(CSV.encode()),
    "zip": zipped({"d/t.csv": CSV, "README.txt": "hello", "__MACOSX/d/._t.csv": "junk"}),
    "parquet": written(clean().to_parquet, index=False),
    "parquet in gzip": gzip.compress(written(clean().to_parquet, index=False)),
    "feather": written(clean().reset_index(drop=True).to_feather),
    "json lines": LINES.encode(),
    "json lines with gaps": LINES.replace("\n", "\r\n\r\n").replace("1200", '"1200"').encode(),
    "json array": clean().to_json(orient="records", indent=2).encode(),
    "excel": workbook(Flows=ROWS),
    "excel with notes": workbook(Notes=[["read me"]], Flows=[["Flows"], [], *ROWS]),
    "record array": written(np.save, np.rec.fromrecords(ROWS[1:], names=ROWS[0])),
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_clean_table(tmp_path, name):
    assert_same(read(tmp_path, FORMATS[name]).frame, clean())


DAMAGEABLE = {
    **FORMATS,
    "csv": CSV.encode(),
    "zeek": ZEEK.encode(),
    "arff": ARFF.encode(),
    "npz": written(np.savez, X=X, y=np.zeros(4)),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", DAMAGEABLE)
def test_a_damaged_file_is_read_or_refused_in_one_line(tmp_path, name):
    content, random = DAMAGEABLE[name], np.random.default_rng(0)
    messages = []
    for cut in random.integers(1, len(content), 8):
        for damaged in (content[:cut], content[:cut] + random.bytes(1) + content[cut + 1 :]):
            try:
                read(tmp_path, damaged)
            except InputError as error:
                messages.append(str(error))
    assert messages
    assert all(message.isprintable() and "table.csv" in message for message in messages)


@pytest.mark.parametrize(
    "content",
    [
        written(np.savez_compressed, X=X, y=[0, 0, 1, 0], version=3),
        written(savemat, {"X": X, "y": [[0], [0], [1], [0]]}),
        written(savemat, {"X": sparse.csc_matrix(X), "y": [0, 0, 1, 0]}),
    ],
    ids=["npz", "mat", "sparse mat"],
)
def test_x_and_y_make_one_table(tmp_path, content):
    frame = read(tmp_path, content, label="y").frame
    assert list(frame) == ["1", "2", "3", "y"]
    assert frame.to_numpy().tolist() == np.c_[X, [0, 0, 1, 0]].tolist()


@pytest.mark.parametrize("dtype", ["<f8", ">f8", "f4", "f2", "u1", ">i4"])
def test_npy_of_any_number_type(tmp_path, dtype):
    array = np.asfortranarray((X * 8).astype(dtype))
    frame = read(tmp_path, written(np.save, array)).frame
    assert frame.to_numpy().tolist() == array.tolist()
    assert set(frame.dtypes) == {np.dtype(dtype.strip("<>").replace("f2", "f4"))}


def test_one_of_several_parts_must_be_chosen(tmp_path):
    arrays = written(np.savez, X_a=X, y_a=[0, 0, 0, 1], X_b=X + 1, y_b=[1, 1, 1, 1])
    assert "--sheet" in refusal(tmp_path, arrays)
    assert read(tmp_path, arrays, sheet="X_b", label="y_b").frame.iloc[0].tolist() == [
        1,
        1.125,
        1.25,
        1,
    ]
    for content in (workbook(a=[["v"], [1]], b=ROWS), zipped({"a": "v\n1\n", "b": CSV})):
        assert "from: 'a', 'b'" in refusal(tmp_path, content)
        assert "has no" in refusal(tmp_path, content, sheet="c")
        assert_same(read(tmp_path, content, sheet="b").frame, clean())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (written(np.save, np.array([{}, {}])), "pickled objects"),
        (written(np.savez, X=np.array([[{}, {}]] * 2)), "pickled objects"),
        (written(np.save, np.zeros((2, 2, 2))), "shape (2, 2, 2)"),
        (written(np.save, X * 1j), "complex128"),
        (written(np.save, np.zeros((0, 3))), "no rows"),
        (written(np.save, np.where(X > 1, np.nan, X)), 'row 4, column "1": the value is missing'),
        (b"MATLAB 7.3 MAT-file" + bytes(600), "-v7"),
        (parquet(a=[1, None]), 'row 2, column "a": the value is missing'),
        (workbook(a=[[], ["a", "b"], [1, 2], [3, "#DIV/0!"]]), 'row 4, column "b"'),
        (workbook(a=[["a"], [1], *[[]] * 9000, {"XFD": 1}]), "row 9,003 and column 16,384"),
        ('{"a": 1}\n\n{"a": "n/a"}\n', 'line 3, column "a"'),
        ('{"a": 1, "b": 1}\n{"b": 2}\n', 'line 2, column "a": the value is missing'),
        ('{"a": 1}\n{"a": 2\n', "line 2, character 7: this is not JSON"),
        ('{"a": 1}\n7\n', "line 2: a record must be a JSON object"),
        (clean().to_json(), 'orient="records"'),
        ("[" * 100_000, "nests too deeply"),
        (ARFF.replace("7,", "?,"), 'line 12, column "size": the value is missing'),
        (ARFF.replace("tcp,5", "?,5"), 'line 10, column "the proto": the value is missing'),
        (ARFF.replace("tcp,5,0.5,x,0", "{0 tcp}"), "sparse ARFF"),
        (ZEEK + ZEEK.replace("code", "other"), "different #fields"),
        (bytes(range(8)) * 9, "nor a known format"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(tmp_path, content, message):
    label = "class" if content[:1] == "%" else None
    assert message in refusal(tmp_path, content, label=label)


@pytest.mark.filterwarnings("ignore:.*stored as text")
def test_parquet_types(tmp_path):
    content = parquet(
        code=pa.array(["1", "2"]).dictionary_encode(),
        digits=["1", "2"],
        price=[Decimal("0.10"), Decimal("2.25")],
        wait=pa.array([1500, 250], pa.duration("ms")),
        huge=pa.array([2**64 - 1, 0], pa.uint64()),
        flow=[{"in": 1}, {"in": 2}],
        at=pa.array([1, 2], pa.timestamp("s")),
        tags=[["a"], []],
    )
    table = read(tmp_path, content)
    assert table.frame.to_dict("list") == {
        "code": ["1", "2"],
        "digits": ["1", "2"],
        "price": [0.1, 2.25],
        "wait": [1.5, 0.25],
        "huge": [2**64 - 1, 0],
        "flow.in": [1, 2],
    }
    assert table.left_out == {"at": "a timestamp", "tags": "lists or binary values"}
    assert read(tmp_path, content, keep_times=True).frame["at"][2] == pd.Timestamp(2, unit="s")
    assert "cannot be features" in refusal(tmp_path, content, features=["tags"])


def test_the_index_that_pandas_saved_is_left_out(tmp_path):
    content = written(clean().set_index(pd.Index([9, 4, 4, 1, 0], name="key")).to_parquet)
    assert read(tmp_path, content).left_out == {"key": "a saved index"}


@pytest.mark.parametrize("gap", ["\n", "\n\n"], ids=["arrow", "python"])
def test_json_is_flattened_and_exact(tmp_path, gap):
    floats = np.random.default_rng(0).normal(size=600).tolist()
    records = [{"n": {"f": f, "i": 2**60 + 1}, "whole": 1.0, "l": [1]} for f in floats]
    table = read(tmp_path, gap.join(map(json.dumps, records)))
    assert table.frame["n.f"].tolist() == floats
    assert (table.frame["n.i"][1], table.frame["whole"].dtype) == (2**60 + 1, np.float64)
    assert list(table.left_out) == ["l"]


def test_a_key_that_comes_late_does_not_vanish(tmp_path):
    text = '{"a": 1}\n' * 3001 + '{"a": 1, "b": 2}\n' + '{"a": 1}\n' * 7
    assert 'column "b": the value is missing' in refusal(tmp_path, text)


@pytest.mark.parametrize("copies", [1, 2])
def test_zeek(tmp_path, copies):
    assert 'line 6, column "duration"' in refusal(tmp_path, ZEEK * copies, label="label")
    table = read(tmp_path, ZEEK * copies, label="label", drop=["duration", "uid"])
    assert table.frame.to_dict("list") == {
        "service": ["-", '"dns', "http"] * copies,
        "code": ["07", "7", "7"] * copies,
        "label": ["Benign", "Benign", "Malicious"] * copies,
    }
    assert table.left_out.keys() == {"ts", "uid", "id.orig_h", "duration", "detailedlabel"}


@pytest.mark.parametrize("text", [ARFF, ARFF.replace("'", '"'), ARFF.replace("\n", "\r\n")])
def test_arff(tmp_path, text):
    assert read(tmp_path, text, label="class").frame.to_dict("list") == {
        "the proto": ["tcp", "a, b"],
        "size": [5, 7],
        "rate": [0.5, 1.5],
        "note": ["x", "y z"],
        "class": ["0", "1"],
    }


def test_a_path_is_one_local_file(tmp_path):
    save(tmp_path, "v\n1\n", "t1.csv")
    assert_same(read_table(save(tmp_path, CSV, "t[1].csv")).frame, clean())
    for path in (tmp_path / "*.csv", f"file://{tmp_path}/t1.csv"):
        with pytest.raises(InputError, match="not a URL or a pattern"):
            read_table(path)
    with pytest.raises(InputError, match="regular file"):
        read_table(tmp_path)


def test_a_stream_that_is_measured_first_is_read_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(contents, "_UNMEASURED_BYTES", 32)
    assert_same(read(tmp_path, FORMATS["gzip"]).frame, clean())


@pytest.mark.parametrize("pack", [gzip.compress, lzma.compress, lambda data: zipped({"t": data})])
def test_the_limit_on_unpacked_size(tmp_path, monkeypatch, pack):
    monkeypatch.setattr(limits, "MOST_BYTES", 100_000)
    assert "limit of 100,000 bytes" in refusal(tmp_path, pack(b"1,2\n" * 30_000))


@pytest.mark.parametrize(
    "content",
    [
        "1.5," * 10_001 + "1\n",
        written(np.save, np.zeros((1, 10_002))),
        "".join(f'{{"k{number}": 1}}\n' for number in range(10_002)),
    ],
    ids=["csv", "npy", "json"],
)
def test_the_limit_on_columns(tmp_path, content):
    assert "columns, and the limit is 10,000" in refusal(tmp_path, content)


def test_an_array_is_refused_by_its_header_alone(tmp_path):
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**9, 10)}
    assert "cells, and the limit" in refusal(
        tmp_path, written(np.lib.format.write_array_header_1_0, header)
    )
