"""Small files that stand for huge tables are refused before they are expanded."""

import io
import json
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather
from scipy import sparse
from scipy.io import savemat
from table_files import read, refusal, zipped

from ld50.data.files import json_records
from ld50.data.files import raw_table as raw

ROWS = 30_000
REPEATED = pa.DictionaryArray.from_arrays(np.zeros(ROWS, "int8"), ["y" * 100_000])


def written(write, table, **keywords):
    sink = io.BytesIO()
    write(table, sink, **keywords)
    return sink.getvalue()


@pytest.mark.parametrize(
    "column",
    [REPEATED, pa.StructArray.from_arrays([REPEATED], ["inner"])],
    ids=["dictionary", "nested"],
)
@pytest.mark.parametrize("kind", ["parquet", "feather"])
def test_one_long_text_in_every_row(tmp_path, column, kind):
    table = pa.table({"a": np.arange(ROWS), "note": column})
    content = written(pq.write_table, table, store_schema=False)
    content = content if kind == "parquet" else written(feather.write_feather, table)
    assert "bytes when unpacked" in refusal(tmp_path, content)


@pytest.mark.parametrize(
    ("write", "column", "keywords"),
    [
        (pq.write_table, [[0] * 500] * 100, {}),
        (pq.write_table, pa.array([b"y" * 5000] * 100, pa.binary(5000)), {}),
        (
            pq.write_table,
            ["y" * 5000] * 100,
            {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"},
        ),
        (feather.write_feather, np.zeros(50_000), {"compression": "zstd"}),
        (feather.write_feather, np.zeros(50_000), {"compression": "lz4"}),
    ],
    ids=["lists", "fixed width", "shared prefixes", "zstd", "lz4"],
)
def test_other_ways_to_pack_much_into_little(tmp_path, monkeypatch, write, column, keywords):
    monkeypatch.setattr(raw, "MOST_BYTES", 100_000)
    monkeypatch.delattr(pa.ipc, "open_file")
    content = written(write, pa.table({"a": column}), **keywords)
    assert len(content) < 100_000
    assert "bytes when unpacked" in refusal(tmp_path, content)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("".join(f'{{"k{n}": 1}}\n' for n in range(9000)), "nearly all empty"),
        (json.dumps([{"in": {f"k{n}": 1}} for n in range(9000)]), "nearly all empty"),
        ("a," * 5000 + "a\n" + ("1," * 5000 + "1\n") * 12 + "\n" * 9000, "nearly all empty"),
        ('{"a":' * 5000 + "1" + "}" * 5000 + "\n{}", "nests too deeply"),
        (json.dumps([{"k" * 2000: {"a": 1}}]), "longer than the limit of 1,000"),
        (
            "a,b\n" + "1,x\n" * 300 + "2," + "y" * 200_000,
            'line 302, column "b": the cell is longer',
        ),
        ("a,b\n1,x\n2," + "y" * 17_000_000, "line 3: the line is longer"),
    ],
    ids=["new keys", "nested keys", "blank lines", "deep", "long key", "long cell", "long line"],
)
def test_text_that_is_no_table(tmp_path, content, cause):
    assert cause in refusal(tmp_path, content)


def test_a_huge_cell_is_no_obstacle_in_a_column_that_is_left_out(tmp_path):
    text = "a,b\n" + "1,x\n" * 300 + "2," + "y" * 2_000_000
    assert len(read(tmp_path, text, drop=["b"]).frame) == 301


def test_a_quote_left_open_in_a_long_file_is_placed(tmp_path):
    text = "a,b\n" + "1,x\n" * 300 + '2,"' + ("y" * 999 + "\n") * 40_000
    assert "line 302: a quote is left open" in refusal(tmp_path, text)


def test_blank_lines_count_as_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(raw, "MOST_ROWS", 1000)
    assert "limits are 1,000 rows" in refusal(tmp_path, "\n" * 2000 + "a\n1\n")


def test_one_json_document_is_measured_before_it_is_parsed(tmp_path, monkeypatch):
    monkeypatch.setattr(json_records, "MOST_DOCUMENT_VALUES", 100)
    assert "one JSON document" in refusal(tmp_path, json.dumps([{}] * 100))


def test_a_sparse_matlab_matrix(tmp_path):
    content = written(lambda x, sink: savemat(sink, x), {"X": sparse.csc_matrix((40_000, 9000))})
    assert "bytes when unpacked" in refusal(tmp_path, content)


def test_a_workbook_that_hides_its_extent_or_shares_a_long_text(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = 1
    with zipfile.ZipFile(io.BytesIO(written(type(book).save, book))) as archive:
        members = {name: archive.read(name).decode() for name in archive.namelist()}
    members["xl/sharedStrings.xml"] = f"<sst><si><t>{'y' * 100_000}</t></si></sst>"
    sheet = members[name := "xl/worksheets/sheet1.xml"]
    for rows, cause in [
        ('<row><c r="XFD900000"><v>1</v></c></row>', "reaches to row 900,000"),
        ('<row><c t="s"><v>0</v></c></row>' * ROWS, "bytes when unpacked"),
    ]:
        members[name] = sheet.replace("</sheetData>", f"{rows}</sheetData>")
        assert cause in refusal(tmp_path, zipped(members))


def test_opendocument_rows_that_repeat(tmp_path):
    def sheet(rows, columns):
        cell = '<table:table-cell table:number-columns-repeated="{}" {}/>'
        row = '<table:table-row table:number-rows-repeated="{}">{}</table:table-row>'
        filled = row.format(
            rows, cell.format(columns, 'office:value-type="float" office:value="5"')
        )
        blank = row.format(1_000_000, cell.format(16_000, ""))
        xml = f'<table:table table:name="a">{filled}{blank}</table:table>'
        kind = "application/vnd.oasis.opendocument.spreadsheet"
        return zipped({"mimetype": kind, "META-INF/manifest.xml": "<a/>", "content.xml": xml})

    assert read(tmp_path, sheet(3, 2)).frame.shape == (3, 2)
    assert "the limit" in refusal(tmp_path, sheet(1_000_000, 90))
