from functools import partial

import numpy as np
import pandas as pd
import pytest
from matplotlib import image
from scipy.stats import kstest
from traffic_samples import dump, odd_urls, shop_urls

from ld50.cli import main
from ld50.papers import centroid
from ld50.papers.centroid import synthetic
from ld50.papers.centroid.claims import dimension_claim, traffic_claims
from ld50.papers.centroid.measuring import Setting


@pytest.fixture
def reproduce(tmp_path, monkeypatch):
    small = partial(centroid.reproduce_centroid, windows=[10], dimensions=[2, 16])
    monkeypatch.setattr(centroid, "reproduce_centroid", small)
    return lambda *options: main(["reproduce", "centroid", "--out", str(tmp_path), *options])


def test_the_synthetic_experiments_need_no_data(reproduce, tmp_path, capsys):
    assert reproduce("--seeds", "2") == 0
    assert "Figure 1(b) did not run" in capsys.readouterr().out
    table, runs = pd.read_csv(tmp_path / "figure1c.csv"), pd.read_csv(tmp_path / "ball_runs.csv")
    assert list(table.columns[:5]) == ["window", "dimension", "greedy", "at_least", "at_most"]
    assert table.eval("1 < at_least <= at_most <= greedy").all()
    assert table["greedy"].tolist() == pytest.approx(
        runs.groupby("dimension")["greedy"].mean() / 10
    )
    assert {path.name for path in tmp_path.glob("*.png")} == {"figure1a.png", "figure1c.png"}


def test_http_doses_are_given_with_and_without_the_projection(reproduce, tmp_path):
    (tmp_path / "normalTrafficTraining.txt").write_bytes(dump(shop_urls(150)))
    (tmp_path / "anomalousTrafficTest.txt").write_bytes(dump(odd_urls(2)))

    assert reproduce("--seeds", "1", "--data", str(tmp_path), "--quiet") == 0

    doses = pd.read_csv(tmp_path / "http_doses.csv").query("target == 'far'")
    nearest = doses.query("rule == 'nearest'")
    assert nearest["space"].tolist() == ["50% projection", "95% projection", "whole space"]
    assert nearest["dimension"].is_monotonic_increasing
    assert np.ptp(doses["radii"]) < 1e-4
    assert (doses["at_least"] <= doses["at_most"]).all()
    curves = pd.read_csv(tmp_path / "figure1b.csv")
    infinite = curves.query("rule == 'infinite' and effort <= 1")
    assert infinite["paper"].to_numpy() == pytest.approx(np.log1p(infinite["effort"]), abs=0.01)
    assert image.imread(tmp_path / "figure1b.png").std() > 0
    assert "CSIC 2010" in (tmp_path / "index.html").read_text(encoding="utf-8")


def test_bad_folders_stop_before_any_work(reproduce, tmp_path, capsys):
    (tmp_path / "file").touch()
    for options, cause in [
        (["--data", str(tmp_path / "none")], "is not a folder"),
        (["--data", str(tmp_path)], "normalTrafficTraining"),
        (["--out", str(tmp_path / "file")], "Cannot write to the folder"),
    ]:
        assert reproduce(*options) == 2
        assert cause in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_the_window_is_uniform_in_the_ball():
    setting = synthetic.ball_setting(2000, 5, seed=0)
    assert kstest(np.linalg.norm(setting.window, axis=1) ** 5, "uniform").pvalue > 0.01
    assert setting.target.tolist() == [3, 0, 0, 0, 0]


def test_the_drawn_step_evicts_the_nearest_point():
    points = synthetic.voronoi_step(seed=0).set_index("role")
    window = points.loc[["evicted", "window"]].to_numpy(copy=True)
    assert np.linalg.norm(window - points.loc["poison"].to_numpy(), axis=1).argmin() == 0
    window[0] = points.loc["poison"]
    assert window.mean(axis=0) == pytest.approx(points.loc["centre after"].to_numpy())


def test_displacement_is_measured_on_the_detector_with_its_gate():
    setting = Setting("oldest", np.zeros((2, 1)), np.array([10.0]), radius=2.0)
    poison = np.array([[2.0], [9.0], [3.0]])
    assert setting.displacements(poison, [0, 1, 2, 3, 7]).tolist() == [0, 0.5, 0.5, 1.25, 1.25]


@pytest.mark.parametrize(
    ("records", "verdict"), [((700, 120, 200), "holds"), ((600, 210, 500), "does not hold")]
)
def test_verdicts_follow_the_measurements(records, verdict):
    doses = dict.fromkeys(synthetic.DOSES, records)
    runs = pd.DataFrame({"rule": ["infinite", "oldest", "nearest"], **doses})
    runs = runs.assign(target="far", space="95% projection", radii=2.0)
    table = runs[1:].assign(window=10, dimension=[2, 8], greedy=[300, records[2]])
    claims = [*traffic_claims(runs), dimension_claim(table)]
    assert [claim.verdict for claim in claims] == [verdict] * 4
