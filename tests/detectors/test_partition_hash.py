"""A row's partition depends on its own values: no other record may move it."""

import io

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import LocalOutlierFactor

from ld50 import Partitioned

pytestmark = pytest.mark.minimum_versions

RNG = np.random.default_rng(0)
COLUMNS = {
    "19 digits": RNG.integers(10**18, 9 * 10**18, 300),
    "unsigned": RNG.integers(2**63, 2**64, 300, dtype=np.uint64),
    "17 decimals": RNG.normal(size=300),
    "exponents": RNG.normal(size=300) * 10.0 ** RNG.integers(-300, 300, 300),
    "gaps": RNG.choice([1.5, 2.0, np.nan, -np.nan, np.inf], 300),
    "booleans": RNG.random(300) < 0.5,
}


def partitions(frame):
    model = Partitioned(LocalOutlierFactor(2, novelty=True), 7)
    return model.fit(np.arange(200.0).reshape(-1, 2)).partition_of(frame)


@pytest.mark.parametrize("name", COLUMNS)
@pytest.mark.parametrize("intruder", ["oops", "1.5", "-1", pytest.param("9" * 400, id="huge")])
def test_one_record_of_text_moves_no_other_row(name, intruder):
    frame = pd.DataFrame({"value": COLUMNS[name], "row": np.arange(300)})
    appended = pd.concat([frame, pd.DataFrame({"value": [intruder], "row": [0]})])
    assert np.array_equal(partitions(appended)[:-1], partitions(frame))
    before = pd.read_csv(io.StringIO(frame.to_csv(index=False)))
    saved = io.StringIO(frame.to_csv(index=False) + f"{intruder},0")
    after = pd.read_csv(saved, dtype={"value": str})
    assert np.array_equal(partitions(after)[:-1], partitions(before))


def test_partitions_are_those_of_earlier_releases():
    words = ["tcp", "udp", "2024_01", "", " 7 ", "1e3", "0x1f", "\u0663", "-0", "10.0.0.1", "inf"]
    frame = pd.DataFrame({"word": words, "size": np.arange(11) / 4})
    assert partitions(frame).tolist() == [5, 1, 1, 5, 3, 4, 2, 2, 6, 2, 2]
