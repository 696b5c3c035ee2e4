import numpy as np
import pytest

import ld50


@pytest.mark.parametrize("limit", [{"silent": True}, {"per_period": 5}, {"per_source": 9}])
def test_a_limit_over_time_is_refused_for_one_fit(limit):
    data = np.random.default_rng(0).normal(size=(60, 2))
    with pytest.raises(ld50.InputError, match=f"sent over time. Leave {next(iter(limit))} out"):
        ld50.audit("dbscan", data, [[9, 9]], threat=ld50.Threat(**limit))


def test_the_limits_are_described():
    threat = ld50.Threat(silent=True, per_period=5, per_source=1000)
    assert threat.describe() == "any value, silent, 5 a period, 1,000 a source"
