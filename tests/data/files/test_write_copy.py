import gzip

import pandas as pd
import pytest
from table_files import CSV, assert_same, clean, read, save

from ld50.core.errors import InputError
from ld50.data.files import read_beside, read_table, write_without


def test_a_text_file_keeps_every_other_line_as_written(tmp_path):
    head, first = "Flows\r\nid;v;note\r\n", "1;0,50;é\r\n"
    second, third = '2;1,50;"two\r\nlines"\r\n', "3;2,50;x\r\n"
    table = read(tmp_path, (head + first + second + third).encode("cp1252"), encoding="cp1252")
    write_without(table, [2], tmp_path / "copy.csv.gz")
    copy = gzip.decompress((tmp_path / "copy.csv.gz").read_bytes())
    assert copy == (head + first + third).encode("cp1252")


@pytest.mark.parametrize("name", ["copy.csv", "copy.tsv", "copy.parquet"])
def test_a_copy_of_typed_data_reads_back_without_the_rows(tmp_path, name):
    source = clean().to_parquet(index=False)
    write_without(read(tmp_path, source, drop=["rate"]), [1, 5], tmp_path / name)
    expected = clean().loc[2:4].set_axis(range(1, 4))
    assert_same(read_table(tmp_path / name).frame, expected)


def test_a_batch_is_copied_as_it_was_read_beside_the_data(tmp_path):
    data = read(tmp_path, "0.5,1.5,2.5\n1.5,2.5,3.5\n", header=0)
    batch = read_beside(save(tmp_path, "1,2,3\n7.5,8,9\n4.5,5,6\n", "batch.csv"), data)
    write_without(batch, [1], tmp_path / "copy.csv")
    assert (tmp_path / "copy.csv").read_text() == "1,2,3\n4.5,5,6\n"


def test_nothing_is_written_over_the_source_or_from_a_changed_one(tmp_path):
    table = read(tmp_path, CSV)
    with pytest.raises(InputError, match="another name"):
        write_without(table, [1], table.source.path)
    with pytest.raises(InputError, match="Cannot write"):
        write_without(table, [1], tmp_path / "copy.xlsx")
    with pytest.raises(InputError, match="copied as text"):
        write_without(table, [1], tmp_path / "copy.parquet")
    save(tmp_path, CSV.replace("15,", "16,"))
    with pytest.raises(InputError, match="has changed"):
        write_without(table, [1], tmp_path / "copy.csv")
    assert [path.name for path in tmp_path.iterdir()] == ["table.csv"]


def test_a_copy_of_parquet_keeps_its_types_nesting_and_index(tmp_path):
    cells = {"count": pd.array([1, 2, 3], "Int64"), "flow": [{"bytes": n} for n in range(3)]}
    frame = pd.DataFrame(cells, index=pd.Index([5, 9, 7], name="key"))
    frame.to_parquet(tmp_path / "batch")
    write_without(read_table(tmp_path / "batch"), [2], tmp_path / "copy.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "copy.parquet"), frame.drop(9))


def test_a_copy_of_json_lines_may_be_named_json(tmp_path):
    (tmp_path / "eve.json").write_text('{"a": 1}\n{"a": 2}\n')
    write_without(read_table(tmp_path / "eve.json"), [1], tmp_path / "copy.json")
    assert (tmp_path / "copy.json").read_text() == '{"a": 2}\n'
