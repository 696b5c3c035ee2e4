import numpy as np
import pandas as pd
import pytest
from table_files import save

from ld50.core.errors import InputError
from ld50.core.source import ReadOptions
from ld50.data.files import read_tables
from ld50.data.split import prepare

BODY = "1,tcp,10,0.5,normal\n2,udp,20,1.5,normal\n3,tcp,30,2.5,normal\n"
NAMED = "id,proto,size,rate,label\n" + BODY


def both(folder, data, targets, **options):
    paths = save(folder, data, "data"), save(folder, targets, "targets")
    return read_tables(*paths, ReadOptions(**options))


@pytest.mark.parametrize(
    ("targets", "label"),
    [
        ("id,proto,size,rate,label\n9,gre,7,9,dos\n", "dos"),
        ("label,rate,size,proto\ndos,9,7,gre\n", "dos"),
        ("Attacks\n\nRATE;note; Size;Proto\n9,0;new;7,0;gre\n", None),
        ("proto,size,rate,label\ngre,7,9,\n", ""),
        ("9,gre,7,9,dos\n", "dos"),
        ("gre,7,9\n", None),
        ("gre,7,9,,,\n", None),
        ('{"rate": 9, "proto": "gre", "size": 7}', None),
    ],
)
def test_targets_take_the_columns_and_types_of_the_data(tmp_path, targets, label):
    data, found = both(tmp_path, NAMED, targets, label="label")
    assert found.frame.iloc[:, :3].to_dict("index") == {1: {"proto": "gre", "size": 7, "rate": 9}}
    assert found.frame.dtypes[:3].equals(data.frame.dtypes[:3])
    candidates = prepare(data.frame, found.frame, data.label).candidates
    assert candidates.rows.tolist() == [[2, 7, 9]]
    assert (None if candidates.labels is None else candidates.labels[0]) == label


@pytest.mark.parametrize(
    "targets",
    ["9,gre,7,9.5,dos\n", "gre,7,9.5\n", "2,3,4\ngre,7,9.5\n", "a,b,c,d,e\n9,gre,7,9.5,dos\n"],
)
def test_targets_of_data_without_a_header(tmp_path, targets):
    _, found = both(tmp_path, BODY, targets, label=5, drop=[1], header=0)
    assert found.frame[["2", "3", "4"]].to_numpy().tolist() == [["gre", 7, 9.5]]


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        ("proto,size\ntcp,7\n", 'lacks the data\'s column "rate"'),
        ("proto,size,rate\n", "has no rows"),
        ("tcp,7\n", "its 2 columns do not fit"),
        ("9,tcp,7,9\n", "could be matched with the data's in two ways"),
        ("proto,size,rate\ntcp,many,9\n", 'line 2, column "size": "many" is not a number'),
    ],
)
def test_targets_that_do_not_fit(tmp_path, targets, message):
    with pytest.raises(InputError, match=message):
        both(tmp_path, NAMED, targets, label="label")


def test_a_fraction_in_a_target_makes_the_column_float_in_both(tmp_path):
    data, found = both(tmp_path, "a,b\n1,2\n3,4\n", "a,b\n1.5,2\n")
    assert [dtype.name for dtype in data.frame.dtypes] == ["float64", "int64"]
    assert data.frame.dtypes.equals(found.frame.dtypes)


def test_digits_in_a_target_stay_text_where_the_data_has_text(tmp_path):
    _, found = both(tmp_path, "s,v\nhttp,1\ndns,2\nssh,3\n080,4\n", "s,v\n080,9\n")
    assert found.frame["s"].tolist() == ["080"]


def test_a_target_that_nearly_has_a_known_category_gets_a_warning(tmp_path):
    with pytest.warns(UserWarning, match='"TCP" and "tcp"'):
        both(tmp_path, NAMED, "TCP,7,9\n", label="label")


def test_a_vector_is_one_target(tmp_path):
    np.savez(tmp_path / "all.npz", train=np.eye(3), attack=[4, 5, 6])
    np.save(tmp_path / "train.npy", np.eye(3))
    options = ReadOptions(targets_sheet="attack")
    _, found = read_tables(tmp_path / "train.npy", tmp_path / "all.npz", options)
    assert found.frame.to_numpy().tolist() == [[4, 5, 6]]


@pytest.mark.parametrize("width", [1, 2, 5])
def test_poison_for_data_without_names_reads_back(tmp_path, width):
    random = np.random.default_rng(width)
    data = pd.DataFrame(random.normal(size=(9, width))).to_csv(index=False, header=False)
    poison = pd.DataFrame(random.normal(size=(2, width)), columns=range(1, width + 1))
    _, found = both(tmp_path, data, poison.to_csv(index=False))
    assert found.frame.to_numpy().tobytes() == poison.to_numpy().tobytes()
