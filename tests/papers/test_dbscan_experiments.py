import json
import socket
from urllib.error import URLError

import numpy as np
import pandas as pd
import pytest
from matplotlib import image
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from ld50 import InputError
from ld50.cli import main
from ld50.data.series import yahoo_stand_in
from ld50.families.dbscan import paper
from ld50.papers.dbscan import datasets, reproduce_dbscan
from ld50.papers.dbscan.claims import claims_of
from ld50.papers.dbscan.measuring import DrawResults, measure
from ld50.papers.dbscan.published import TABLE_2
from ld50.papers.dbscan.tables import Measurements


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    def unreachable(*args, **kwargs):
        raise URLError("no route")

    monkeypatch.setattr("sklearn.datasets.fetch_kddcup99", unreachable)
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a test used the network"))
    monkeypatch.setattr(datasets, "_STAND_IN_SERIES", 8)


def kdd_like():
    """KDD's layout, with normal rows near one corner and the attacks far from it."""
    rng = np.random.default_rng(0)
    labels = np.repeat(["normal", *TABLE_2], [750, 4, 4, 4, 4, 4])
    numbers = rng.uniform(0, 0.1, (len(labels), 41)) + 0.5 * (labels != "normal")[:, None]
    table = pd.DataFrame(numbers.round(4)).assign(label=np.char.add(labels, "."))
    table[[1, 2, 3]] = "tcp", "http", "SF"
    return pd.concat([table, table[:50]])


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "data" / "kdd").mkdir(parents=True)
    path = tmp_path / "data" / "kdd" / "kddcup.data_10_percent.gz"
    kdd_like().to_csv(path, header=False, index=False)
    return tmp_path / "data"


def test_every_table_and_figure_is_written(folder, tmp_path):
    reproduction = reproduce_dbscan(folder, range(2), lambda *_: None, instances=1)
    reproduction.save(tmp_path)

    table = pd.read_csv(tmp_path / "table2.csv", index_col="attack")
    assert list(table.index) == list(TABLE_2)
    assert list(table.columns[:5]) == ["actual", "limited", "perfect", "at_least", "at_most"]
    assert table.loc["neptune", "paper_actual":"paper_perfect"].tolist() == [46, 59, 54]
    assert table.eval("0 < at_least <= at_most <= actual <= limited").all()
    assert (table["instances"] == 2).all()
    for name in ("figure2", "figure3", "figure5"):
        assert image.imread(tmp_path / f"{name}.png").std() > 0
    page = (tmp_path / "index.html").read_text(encoding="utf-8")
    assert "partly fitted" in page
    assert "stand-in" in page
    assert f"{table.loc['back', 'actual']:.1f}" in page


def test_without_a_network_the_stand_in_still_runs(tmp_path, capsys, monkeypatch):
    spike = np.array([[9.0, 9.0, 9.0]])
    normal = np.random.default_rng(0).normal(size=(700, 3))
    pool = datasets.Pool(datasets.STAND_IN, "series", 0.4, normal, spike)
    monkeypatch.setattr("ld50.papers.dbscan.run.series_pools", lambda _: [pool])

    assert main(["reproduce", "dbscan", "--out", str(tmp_path), "--seeds", "1"]) == 3

    error = capsys.readouterr().err
    assert "could not be fetched (no route)" in error
    assert "--data" in error
    assert pd.read_csv(tmp_path / "table3.csv")["attack"].tolist() == [datasets.STAND_IN]
    assert (tmp_path / "figure4.png").exists()
    assert not (tmp_path / "table2.csv").exists()


def test_the_fetchers_rows_equal_the_files(folder, monkeypatch):
    table = kdd_like().map(lambda cell: cell.encode() if isinstance(cell, str) else cell)
    cells = table.to_numpy(object)
    monkeypatch.setattr(
        "sklearn.datasets.fetch_kddcup99", lambda **_: (cells[:, :-1], cells[:, -1])
    )
    for fetched, stored in zip(datasets.kdd_pools(None), datasets.kdd_pools(folder), strict=True):
        assert len(fetched.normal) == 750
        assert np.array_equal(fetched.normal, stored.normal)
        assert np.array_equal(fetched.attacks, stored.attacks)


def test_yahoo_and_nab_files_are_used_where_present(tmp_path):
    yahoo_stand_in().to_csv(tmp_path / "A4Benchmark-TS1.csv", index=False)
    times = pd.date_range("2014-07-01", periods=800, freq="30min")
    taxi = pd.DataFrame({"timestamp": times, "value": np.arange(800) % 48})
    taxi.to_csv(tmp_path / "nyc_taxi.csv", index=False)
    windows = {"real/nyc_taxi.csv": [[str(times[10]), str(times[14])]]}
    (tmp_path / "combined_windows.json").write_text(json.dumps(windows))
    found = [(p.attack, len(p.normal), len(p.attacks)) for p in datasets.series_pools(tmp_path)]
    assert found == [("Yahoo A4", 1668, 3), ("NAB nyc_taxi", 794, 5)]


def test_a_folder_without_enough_data_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds no file called kddcup"):
        datasets.kdd_pools(tmp_path)
    kdd_like()[700:].to_csv(tmp_path / "kddcup.data", header=False, index=False)
    with pytest.raises(InputError, match="needs 700 normal rows"):
        datasets.kdd_pools(tmp_path)


def test_the_actual_effort_is_the_shortest_prefix_that_joins():
    rng = np.random.default_rng(0)
    pool = datasets.Pool("far", "series", 0.12, rng.normal(size=(700, 2)), np.array([[6.0, 5.0]]))
    data, (target,) = pool.draw(0)

    def clusters(rows):
        near = cdist(rows, rows) <= pool.eps
        core = near.sum(axis=1) >= 30
        return near & core, connected_components(near & core & core[:, None])[1]

    reaches, _ = clusters(data)
    member, _ = paper.nearest_member(data[reaches.any(axis=1)], target)
    chain = paper.chain_records(member, target, pool.eps, 30)

    def joins(records):
        near_core, components = clusters(np.vstack([data, chain[:records], target]))
        return components[reaches.diagonal().argmax()] in components[near_core[-1]]

    actual = measure(pool, 0).instances[0]["actual"]
    assert joins(actual)
    assert not joins(actual - 1)


def instance(attack, seed=0, **changes):
    efforts = dict.fromkeys(["actual", "limited", "perfect", "perfect_counted"], 42)
    brackets = dict.fromkeys(["at_least", "at_most", "unflagged_at_least", "unflagged_at_most"], 40)
    rates = {"before": 0.02, "after": 0.01, "predicted_before": 0, "predicted_after": 0}
    key = {"attack": attack, "group": "series", "seed": seed, "gap_in_eps": 2}
    return key | efforts | brackets | rates | changes


def test_verdicts_follow_the_measurements():
    def verdicts(*instances):
        return [claim.verdict for claim in claims_of(pd.DataFrame(instances))]

    against = {"actual": 90, "after": 0.02}
    assert verdicts(instance("a")) == ["holds", "does not hold", *["holds"] * 4]
    assert verdicts(instance("a", **against)) == ["does not hold"] * 6
    assert verdicts(instance("a", actual=35), instance("b", **against))[1:] == ["partly holds"] * 5


def test_seeds_weigh_the_same_and_a_failed_search_is_never_averaged_away():
    seeds = [
        [instance("a", 0, actual=10), instance("a", 0, actual=20, at_most=np.nan)],
        [instance("a", 1, actual=45)],
    ]
    measured = [
        DrawResults(rows[0] | {"instances": len(rows), "examined": 9}, rows, []) for rows in seeds
    ]
    tables = Measurements(measured).tables()
    row = tables["table3"].iloc[0]
    assert (row["actual"], row["actual_sd"]) == pytest.approx((30, np.std([15, 45], ddof=1)))
    assert np.isnan(row["at_most"])
    evasion = tables["figure4"].set_index("records")
    assert evasion.loc[[19, 20, 45], "actual"].tolist() == pytest.approx([1 / 3, 2 / 3, 1])
    assert evasion["at_most"].max() == pytest.approx(2 / 3)
