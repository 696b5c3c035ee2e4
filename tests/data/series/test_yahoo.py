import numpy as np
import pytest

from ld50 import InputError
from ld50.data.series import yahoo_stand_in

HEADER = "timestamps,value,anomaly,changepoint,trend,noise,seasonality1,seasonality2,seasonality3"


@pytest.mark.parametrize("seed", range(5))
def test_the_marks_say_where_the_series_departs_from_its_parts(seed):
    series = yahoo_stand_in(seed=seed)
    spread = series["noise"].std()
    unexplained = series["value"] - series.loc[:, "trend":].sum(axis=1)
    assert ",".join(series.columns) == HEADER
    assert set(np.diff(series["timestamps"])) == {3600}
    assert np.array_equal(unexplained.abs() > 4 * spread, series["anomaly"])
    assert np.array_equal(series["trend"].diff().abs() > 4 * spread, series["changepoint"])
    assert series.equals(yahoo_stand_in(seed=seed))


def test_too_many_marks_are_refused():
    with pytest.raises(InputError, match="cannot hold"):
        yahoo_stand_in(rows=10)
