import json

import numpy as np
import pandas as pd
import pytest
from traffic_samples import dump, odd_urls, shop_urls

from ld50 import InputError
from ld50.core.source import HttpOptions, ReadOptions, SeriesOptions
from ld50.data.from_files import read_inputs
from ld50.data.http import ByteNgrams, read_requests
from ld50.data.series import SeriesFeatures, read_series, yahoo_stand_in


@pytest.fixture
def load(tmp_path):
    """A NAB series of ten days, in a folder of its own."""
    times = pd.date_range("2024-03-01", periods=240, freq="h")
    frame = pd.DataFrame({"timestamp": times, "value": np.arange(240) % 24 + np.arange(240) / 8})
    (tmp_path / "real").mkdir()
    frame.to_csv(tmp_path / "real" / "load.csv.gz", index=False)
    return tmp_path / "real" / "load.csv.gz"


def series_rows(path, targets=None, options=None, **series):
    return read_inputs(path, targets, ReadOptions(series=SeriesOptions(**series), **options or {}))


def saved(frame, path):
    frame.to_csv(path, index=False)
    return path


def test_a_file_gives_the_rows_of_the_same_series_in_memory(load, tmp_path):
    newest_first = saved(pd.read_csv(load)[::-1], tmp_path / "reversed.csv")
    table, _ = series_rows(newest_first, periods=[24], window=3)
    expected = SeriesFeatures([24], window=3).fit_transform(read_series(load))
    assert np.array_equal(table.frame, expected)
    assert table.frame.index.tolist() == list(range(238, 0, -1))
    assert table.left_out == {"timestamp": "the time"}
    assert read_inputs(newest_first, None, table.source.options)[0].frame.equals(table.frame)


@pytest.mark.parametrize("columns", [["timestamp", "value"], ["value"]])
def test_targets_continue_the_series_and_none_is_lost(load, tmp_path, columns):
    frame = pd.read_csv(load)[columns]
    past, next_ = saved(frame[:230], tmp_path / "a.csv"), saved(frame[230:], tmp_path / "b.csv")
    _, targets = series_rows(past, next_, periods=[24], window=5)
    whole, _ = series_rows(load, periods=[24], window=5)
    assert targets.frame.index.tolist() == list(range(1, 11))
    assert targets.frame.to_numpy() == pytest.approx(whole.frame.tail(10).to_numpy())


@pytest.mark.parametrize(
    ("entry", "hours"),
    [
        (["2024-03-02 01:00:00"], [25]),
        ([["2024-03-01 03:00:00.000000", "2024-03-01 05:00:00.000000"]], [3, 4, 5]),
    ],
)
def test_nab_points_and_windows(load, tmp_path, entry, hours):
    labels = tmp_path / "labels.json"
    labels.write_text(json.dumps({"other/load.csv": [], "real/load.csv": entry}))
    assert np.flatnonzero(read_series(load, labels=labels)["label"] == "anomaly").tolist() == hours
    table, _ = series_rows(load, labels=str(labels))
    assert (table.frame.query("label == 'anomaly'").index - 1).tolist() == hours


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"real/other.csv": []}', "no single entry"),
        ('{"real/load.csv": ["2024-03-02 01:30:00"]}', "no such row"),
        ('{"real/load.csv": ["soon"]}', "cannot be read as NAB labels"),
        ("[1", "cannot be read as NAB labels"),
    ],
)
def test_labels_that_do_not_fit_are_refused(load, tmp_path, content, cause):
    (tmp_path / "labels.json").write_text(content)
    with pytest.raises(InputError, match=cause):
        read_series(load, labels=tmp_path / "labels.json")


def test_an_a4_file_gives_its_value_and_marks_but_not_its_parts(tmp_path):
    series = yahoo_stand_in()
    table, _ = series_rows(saved(series, tmp_path / "A4Benchmark-TS1.csv"))
    assert list(table.frame.columns) == ["value", "value_change_1", "label"]
    for mark in ("anomaly", "changepoint"):
        assert np.array_equal(table.frame[table.label] == mark, series[mark][1:])
    series.loc[4, "changepoint"] = 2
    with pytest.raises(InputError, match='row 5, column "changepoint"'):
        read_series(saved(series, tmp_path / "bad.csv"))


def test_columns_of_a_series_are_chosen_as_in_any_table(tmp_path):
    frame = pd.DataFrame({"step": [3, 1, 2], "a": [4, 1, 2], "host": "x", "bad": [1, 0, 0]})
    path = saved(frame, tmp_path / "series.csv")
    assert series_rows(path)[0].left_out == {"host": "text"}
    table, _ = series_rows(path, options={"features": ["a"], "label": "bad"}, time="step")
    assert table.frame.to_dict("list") == {"a": [2, 4], "a_change_1": [1, 2], "bad": [0, 1]}


def test_the_mark_of_yahoos_other_benchmarks_is_no_feature(tmp_path):
    frame = pd.DataFrame({"timestamp": [1, 2, 3], "value": [5, 9, 6], "is_anomaly": [0, 1, 0]})
    series = read_series(saved(frame, tmp_path / "real_1.csv"))
    assert series.to_dict("list") == {"value": [5, 9, 6], "label": ["normal", "anomaly", "normal"]}


def test_mixed_series_are_refused(load, tmp_path):
    hosts = pd.concat([pd.read_csv(load).assign(host=name) for name in "ab"])
    with pytest.raises(InputError, match="several series"):
        series_rows(saved(hosts, tmp_path / "hosts.csv"))


def test_two_columns_of_times_need_a_choice(load, tmp_path):
    path = saved(pd.read_csv(load).assign(date="2024-01-01"), tmp_path / "two.csv")
    with pytest.raises(InputError, match="Choose with time"):
        series_rows(path)
    assert len(series_rows(path, time="timestamp")[0].frame) == 239


@pytest.fixture
def traffic(tmp_path):
    (tmp_path / "normal.txt").write_bytes(dump(shop_urls(100)))
    (tmp_path / "odd.txt").write_bytes(dump(odd_urls(2)))
    return tmp_path / "normal.txt", tmp_path / "odd.txt"


def test_requests_become_their_ngram_rows(traffic):
    data, targets = read_inputs(*traffic, ReadOptions(http=HttpOptions(ngram=2, latest=50)))
    normal, odd = read_requests(traffic[0])[50:], read_requests(traffic[1])
    ngrams = ByteNgrams(2).fit(normal)
    assert np.array_equal(data.frame, ngrams.transform(normal).toarray())
    assert np.array_equal(targets.frame, ngrams.transform(odd).toarray())
    assert targets.frame.index.tolist() == [1, 4]


def test_trimming_and_projecting_keep_each_targets_distance(traffic):
    def distances(**http):
        data, targets = read_inputs(*traffic, ReadOptions(http=HttpOptions(outliers=0.02, **http)))
        return data.frame.shape, np.linalg.norm(targets.frame - data.frame.mean(), axis=1)

    (rows, width), whole = distances()
    (_, kept), projected = distances(project=0.95)
    assert rows == 98
    assert kept < width
    assert projected == pytest.approx(whole)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"http": HttpOptions(project=0.9)}, "need targets"),
        ({"http": HttpOptions(), "label": "1"}, "no columns"),
        ({"http": HttpOptions(), "series": SeriesOptions()}, "only one"),
    ],
)
def test_options_that_cannot_apply_are_refused(traffic, options, cause):
    with pytest.raises(InputError, match=cause):
        read_inputs(traffic[0], None, ReadOptions(**options))


def test_too_many_cells_are_refused_before_they_are_made(traffic, monkeypatch):
    monkeypatch.setattr("ld50.data.http.tables.MOST_SPARSE_CELLS", 1000)
    with pytest.raises(InputError, match=r"100 requests by .* with latest"):
        read_inputs(*traffic, ReadOptions(http=HttpOptions()))
