import pandas as pd
import pytest

from ld50 import InputError, ReadOptions, read_series
from ld50.core.source import SeriesOptions
from ld50.data.from_files import read_inputs

LONG = pd.date_range("2016-05-04", periods=90, freq="12h")
SHORT = LONG[:18]


def saved(folder, times, form, name="when"):
    frame = pd.DataFrame({name: times.strftime(form), "value": range(len(times))})
    frame[::-1].to_csv(folder / "series.csv", index=False)
    return folder / "series.csv"


@pytest.mark.parametrize(
    "form",
    [
        " %d/%m/%Y %I:%M:%S %p",
        "%m/%d/%Y %I:%M %p",
        "%m/%d/%y %H:%M",
        "%d.%m.%Y %H:%M:%S",
        "%d-%m-%Y %H:%M:%S.%f",
        "%Y/%m/%d %I:%M %p",
        "%b %d, %Y @ %H:%M:%S.000",
        "%d %B %Y %H:%M",
        "%d-%b-%y %H:%M",
        "%a, %d %b %Y %H:%M:%S GMT",
        "[%d/%b/%Y:%H:%M:%S +0000]",
    ],
)
def test_dates_that_the_column_settles(tmp_path, form):
    assert read_series(saved(tmp_path, LONG, form)).index.tolist() == LONG.tolist()


@pytest.mark.parametrize(
    ("times", "form"),
    [
        (SHORT, "%d/%m/%Y %I:%M:%S %p"),
        (SHORT, "%m/%d/%Y %H:%M"),
        (SHORT, "%H:%M %d.%m.%Y"),
        (LONG, "%d/%m/%y %H"),
        (LONG, "%y-%m-%d %H:%M"),
        (LONG, "day %j of %Y, %Hh"),
    ],
)
def test_other_dates_need_their_format(tmp_path, times, form):
    path = saved(tmp_path, times, form, "DATETIME")
    with pytest.raises(InputError, match="with time_format"):
        read_series(path)
    assert read_series(path, time_format=form).index.tolist() == times.tolist()


def test_a_format_makes_dates_of_digits(tmp_path):
    series = read_series(saved(tmp_path, LONG, "%d%m%Y%H"), time="when", time_format="%d%m%Y%H")
    assert series.index.tolist() == LONG.tolist()
    with pytest.raises(InputError, match="Name it with time"):
        read_series(tmp_path / "series.csv", time_format="%d%m%Y%H")


def test_a_column_in_both_orders_is_refused_even_when_skipping(tmp_path):
    (tmp_path / "s.csv").write_text(
        "when,v\n13/01/2024,1\n14/01/2024,2\n01/15/2024,3\n01/02/2024,4\n"
    )
    options = ReadOptions(series=SeriesOptions(), skip_invalid=True)
    with pytest.raises(InputError, match=r"line 4.*more than one date"):
        read_inputs(tmp_path / "s.csv", None, options)


def test_one_of_several_series_is_chosen_by_a_value(tmp_path):
    rows = [
        f"2024-01-0{day},{host},{day * size}" for day in (1, 2, 3) for size, host in enumerate("ab")
    ]
    (tmp_path / "all.csv").write_text("\n".join(["when,host,v", *rows]))
    (tmp_path / "next.csv").write_text("when,v\n2024-01-04,9\n")
    options = ReadOptions(series=SeriesOptions(), where={"host": "b"})
    data, targets = read_inputs(tmp_path / "all.csv", tmp_path / "next.csv", options)
    assert (data.frame["v"].tolist(), targets.frame["v_change_1"].tolist()) == ([2, 3], [6])


@pytest.mark.parametrize("form", ["mixed", "%Q", "%d/%d"])
def test_a_format_needs_known_codes(form):
    with pytest.raises(InputError, match="strptime"):
        ReadOptions(time_format=form)
