import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ld50
from ld50.families.centroid.attack import planner

pytestmark = pytest.mark.minimum_versions

RNG = np.random.default_rng(0)
DATA, TARGETS = RNG.normal(size=(400, 300)), RNG.normal(2, 0.3, size=(2, 300))


def sparse_tables():
    return [sparse.csr_matrix(np.where(rows > 1.5, rows, 0)) for rows in (DATA, TARGETS)]


def scaled(rule):
    units = 10.0 ** np.linspace(-6, 6, 300)
    scaler = FrozenEstimator(StandardScaler().fit(DATA * units))
    return make_pipeline(scaler, ld50.OnlineCentroid(rule)), DATA * units, TARGETS * units


AUDITS = {
    **{
        rule: lambda rule=rule: (ld50.OnlineCentroid(rule, random_state=0), DATA, TARGETS)
        for rule in ("oldest", "average", "random", "infinite")
    },
    "float32": lambda: (ld50.OnlineCentroid(), DATA.astype("f4"), TARGETS.astype("f4")),
    "scaled": lambda: scaled("oldest"),
    "sparse": lambda: (ld50.OnlineCentroid(), *sparse_tables()),
    "nearest": lambda: (ld50.OnlineCentroid("nearest"), DATA[:200], TARGETS[:1]),
}


def hides(detector, data, poison, target):
    """By the detector's own methods alone."""
    model = clone(detector).fit(data)
    if hasattr(model, "steps"):
        model, poison, target = model[-1], model[0].transform(poison), model[0].transform(target)
    return model.partial_fit(poison).predict(target)[0] == 1


@pytest.mark.parametrize("name", AUDITS)
def test_a_long_walk_is_stored_small_and_exactly_at_the_same_dose(name, tmp_path, monkeypatch):
    detector, data, targets = AUDITS[name]()
    report = ld50.audit(detector, data, targets, compare=False, workers=1)
    path = tmp_path / "report.json"
    report.save(path)
    loaded = ld50.load_report(path)
    cells = sum(finding.runs.rows.size for finding in loaded.findings)
    most = 40_000 + cells * (4 if name == "nearest" else 1.5)
    assert cells > 50_000 * len(loaded.findings)
    assert path.stat().st_size < most
    assert len(pickle.dumps(report)) < 60_000 + most
    for place, (found, stored) in enumerate(zip(report.findings, loaded.findings, strict=True)):
        assert stored.runs == found.runs
        assert stored.poison.shape[0] == stored.at_most
        assert hides(detector, data, stored.poison, targets[[place]])
    assert ld50.verify(path, data, targets, detector=detector)
    monkeypatch.setattr(planner, "is_long", lambda _: False)
    unrounded = ld50.audit(detector, data, targets, compare=False, workers=1)
    for found, plain in zip(report.findings, unrounded.findings, strict=True):
        assert found.at_most <= plain.at_most
