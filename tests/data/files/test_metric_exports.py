"""Grafana's CSV and Prometheus' JSON, as they are saved."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ld50 import InputError, ReadOptions, read_table
from ld50.core.errors import InputWarning
from ld50.core.source import SeriesOptions
from ld50.data.files.header import tidy
from ld50.data.files.metric_names import labels_in, series_name

TIMES = pd.date_range("2024-03-01 10:00", periods=4, freq="5min")
EPOCHS = [int(time.timestamp()) for time in TIMES]
API, WEB = 'latency{job="api"}', 'latency{job="web"}'


@pytest.fixture
def read(tmp_path):
    def read(text, **series):
        (path := tmp_path / "export").write_bytes(text.encode())
        options = ReadOptions(series=SeriesOptions(**series), keep_times=True, keep_missing=True)
        return read_table(path, options).frame.set_index("Time")

    return read


def export(columns, times=TIMES, mark=",", opening=""):
    """Write columns as Grafana does: names in quotes, CRLF, and a blank line at the end."""
    names = ['"' + name.replace('"', '""') + '"' for name in ("Time", *columns)]
    rows = [names, *zip(times, *columns.values(), strict=True)]
    return opening + "".join(mark.join(map(str, row)) + "\r\n" for row in rows) + "\r\n"


@pytest.mark.parametrize("times", [TIMES, [1000 * epoch for epoch in EPOCHS]])
@pytest.mark.parametrize(
    ("mark", "opening"), [(",", ""), (",", "\ufeffsep=,\r\n"), (";", "\ufeffsep=;\r\n"), ("\t", "")]
)
def test_a_grafana_export_gives_a_column_for_each_series(read, times, mark, opening):
    columns = {API: [1.5, 2, "", 4], "500": [7, "undefined", "null", 8], "200": [1, 2, 3, 5]}
    frame = read(export(columns, times, mark, opening))
    assert list(frame.index) == list(TIMES)
    assert list(frame) == list(columns)
    np.testing.assert_equal(
        frame.to_numpy(float).T, [[1.5, 2, np.nan, 4], [7, np.nan, np.nan, 8], [1, 2, 3, 5]]
    )


@pytest.mark.parametrize(
    ("name", "cells", "values"),
    [
        ("api", ["950 ms", "1.20 s", "0 s", "1.5 mins"], [0.95, 1.2, 0, 90]),
        ("took_milliseconds", ["950 ms", "1.20 s", "500 µs", ""], [950, 1200, 0.5, np.nan]),
        ("api", ["512 B", "1 KiB", "1.5 MiB", "2 kB"], [512, 1024, 1.5 * 2**20, 2000]),
        ("api", ["999", "1.20 K", "3 Mil", "-2 Bil"], [999, 1200, 3e6, -2e9]),
        ("api", ["12 req/s", "1.2K req/s", "2B req/s", "0 req/s"], [12, 1200, 2e9, 0]),
        ("api", ["800 kb/s", "1.1 Mb/s", "5 b/s", "NaN"], [8e5, 1.1e6, 5, np.nan]),
        ("api", ["45%", "0.5%", "100%", "7%"], [45, 0.5, 100, 7]),
        ("cpu:ratio", ["45%", "0.5%", "100%", "7%"], [0.45, 0.005, 1, 0.07]),
        ("api", ["$1.5K", "-$20", "$3M", "$1B"], [1500, -20, 3e6, 1e9]),
    ],
)
def test_formatted_values_are_read_in_one_unit(read, name, cells, values):
    with pytest.warns(InputWarning, match="formatted, and so rounded"):
        frame = read(export({name: cells}))
    np.testing.assert_equal(frame[name].to_numpy(float), values)


@pytest.mark.filterwarnings("ignore:.*formatted")
def test_the_metrics_own_unit_can_be_given(read):
    text = export({"api": ["950 ms", "1.20 s", "1 s", "2 s"]})
    assert read(text, value_unit="ms")["api"].tolist() == [950, 1200, 1000, 2000]
    with pytest.raises(InputError, match="no known unit"):
        read(text, value_unit="furlongs")
    with pytest.raises(InputError, match="no formatted values that can be given in"):
        read(text, value_unit="MiB")


@pytest.mark.filterwarnings("ignore:.*formatted")
@pytest.mark.parametrize("odd", ["12", "12 MiB", "soon"])
def test_a_cell_in_another_unit_is_refused_with_its_line(read, odd):
    with pytest.raises(InputError, match=f'line 4, column "api": "{odd}"'):
        read(export({"api": ["950 ms", "1.20 s", odd, "2 s"]}))


def test_the_hour_that_summer_time_repeats_needs_a_zone(read):
    utc = pd.date_range("2024-10-26 21:00", periods=30, freq="15min")
    local = utc.tz_localize("UTC").tz_convert("Europe/Berlin").tz_localize(None)
    text = export({"api": range(30)}, local)
    with pytest.raises(InputError, match=r"line 18: the clock goes back.*time_zone=Europe/Berlin"):
        read(text)
    assert list(read(text, time_zone="Europe/Berlin").index) == list(utc)
    with pytest.raises(InputError, match="does not give local times"):
        read(export({"api": range(4)}, EPOCHS), time_zone="Europe/Berlin")


def test_series_that_are_listed_as_rows_get_a_column_each(read):
    rows = [f"{t},latency,{job},{v}" for job in ("api", "web") for v, t in enumerate(TIMES)]
    frame = read("\n".join(['"Time","__name__","job","Value #A"', *rows[:-1]]))
    assert list(frame.index) == list(TIMES)
    np.testing.assert_equal(frame[[API, WEB]].to_numpy(float).T, [[0, 1, 2, 3], [0, 1, 2, np.nan]])
    rows = [f'"{job}";"{t.isoformat()}+00:00";{v}' for job in "ab" for v, t in enumerate(TIMES)]
    frame = read("\r\n".join(["sep=;", "Series;Time;Value", *rows]))
    assert frame.to_dict("list") == {"a": [0, 1, 2, 3], "b": [0, 1, 2, 3]}


def test_a_table_that_is_no_series_is_left_alone(tmp_path):
    (path := tmp_path / "cards.csv").write_text(export({"amount": ["1 s", "2 s", "3 s", "4 s"]}))
    with pytest.raises(InputError, match="not a plain number"):
        read_table(path)


def answer(*result, kind="matrix"):
    return {"status": "success", "data": {"resultType": kind, "result": list(result)}}


def samples(job, values, epochs=EPOCHS):
    pairs = [list(pair) for pair in zip(epochs, values, strict=True)]
    return {"metric": {"job": job, "__name__": "latency"}, "values": pairs}


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "part",
    [
        lambda whole: whole,
        lambda whole: whole["data"],
        lambda whole: whole["data"]["result"],
        lambda whole: json.loads(json.dumps(whole), object_pairs_hook=lambda p: dict(p[::-1])),
    ],
)
def test_a_range_query_gives_a_column_for_each_series(read, indent, part):
    api = samples("api", ["0.30000000000000004", "NaN", "3", "1e-9"])
    frame = read(json.dumps(part(answer(api, samples("web", "56", EPOCHS[1::2]))), indent=indent))
    assert list(frame.index) == list(TIMES)
    np.testing.assert_equal(
        frame[[API, WEB]].to_numpy(float).T, [[0.1 + 0.2, np.nan, 3, 1e-9], [np.nan, 5, np.nan, 6]]
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (answer(), "holds no series"),
        (answer({"metric": {}, "value": [1, "2"]}, kind="vector"), "instant query"),
        ({"status": "error", "errorType": "bad_data", "error": "no step"}, 'the error "no step"'),
        (answer({"metric": {}, "histograms": []}), "native histograms"),
        (answer(samples("api", "123x")), "cannot be read as a range query"),
        (answer(samples("api", "12", [5, 5])), "two samples"),
        (answer(samples("api", ["1", "2", "+Inf", "4"])), "row 3.*not a finite number"),
    ],
)
def test_an_answer_that_is_no_history_is_refused(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(json.dumps(content))


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.dictionaries(st.sampled_from(["__name__", "job", "a.b"]), st.text(min_size=1), min_size=1)
)
def test_any_labels_survive_as_a_columns_name(labels):
    assert labels_in(tidy(series_name(labels))) == labels
