import json
import pickle

import jsonschema
import numpy as np
import pytest
from made_reports import bracket, finding, report_of
from manual import read

import ld50
from ld50.core.records import Records
from ld50.core.results.compression import pack, unpack
from ld50.core.schema import Column, Schema

WIDE = Schema(
    container="pandas",
    columns=[
        Column(name="kind", kind="category", dtype="object", categories=("a", "b")),
        *(Column(name=f"x{n}", kind="float", dtype="float64") for n in range(299)),
    ],
)


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    return np.c_[rng.integers(2, size=200), rng.normal(size=(200, 299))]


@pytest.fixture
def saved(rows, tmp_path):
    attack = bracket(1, 400, schema=WIDE, runs=Records.of(WIDE, rows, 2))
    report_of([finding(0, attack, schema=WIDE)], schema=WIDE).save(tmp_path / "report.json")
    return tmp_path / "report.json"


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (70, 300)])
def test_any_bits_come_back(shape):
    bits = np.random.default_rng(0).integers(2**64, size=shape, dtype=np.uint64)
    given = bits.copy()
    assert np.array_equal(unpack(pack(given.view(float)), shape).view(np.uint64), bits)
    assert np.array_equal(given, bits)


def test_long_poison_is_packed_and_opens_as_it_was(saved, rows):
    stored, report = json.loads(saved.read_text()), ld50.load_report(saved)
    jsonschema.validate(stored, json.loads(read("docs/reference/report.schema.json")))
    assert stored["findings"][0]["poison"]["counts"] == [2] * 200
    for copy in (report, pickle.loads(pickle.dumps(report))):
        poison = copy.findings[0].poison
        assert poison["kind"].tolist() == ["ab"[int(code)] for code in rows[:, 0].repeat(2)]
        assert np.array_equal(poison.iloc[:, 1:], rows[:, 1:].repeat(2, axis=0))
    assert report.to_json() == saved.read_text()


@pytest.mark.parametrize(
    "edit",
    [
        lambda poison, _: poison["counts"].pop(),
        lambda poison, _: poison["counts"].append(1),
        lambda poison, _: poison.update(counts=[0] * 200),
        lambda poison, _: poison.update(counts=[]),
        lambda poison, _: poison.update(counts=[10**30] * 200),
        lambda poison, _: poison.update(counts=[1] * 2_000_000),
        lambda poison, _: poison.update(packed=poison["packed"][:-8]),
        lambda poison, _: poison.update(packed="no Base64"),
        lambda poison, rows: poison.update(packed=pack(rows + 2)),
        lambda poison, rows: poison.update(packed=pack(np.where(rows > 3, np.inf, rows))),
    ],
)
def test_damaged_packing_is_refused(saved, rows, edit):
    stored = json.loads(saved.read_text())
    edit(stored["findings"][0]["poison"], rows)
    saved.write_text(json.dumps(stored))
    with pytest.raises(ld50.InputError, match=r"damaged: findings\.0\.poison"):
        ld50.load_report(saved)
