"""Another package adds an adapter, an attack or a proof, with no edit to ld50."""

import shutil
import sys
import tomllib

import numpy as np
import pytest
from manual import ROOT
from refitting import blob

import ld50
from ld50.engine import registry
from ld50.engine.prepare import plan_audit

EXAMPLE = ROOT / "examples" / "plugin"
TARGET = np.array([[5.0, 0.0, 0.0]])
BOX = ld50.Threat(ranges=dict.fromkeys(range(3), (-20, 20)))


@pytest.fixture(autouse=True)
def _no_plugins_stay(monkeypatch):
    monkeypatch.setattr(registry, "_registered", [])
    registry._installed.cache_clear()
    yield
    registry._installed.cache_clear()
    sys.modules.pop("ld50_mean_proof", None)


def install(folder, monkeypatch, entry=None):
    """Lay the example package out as pip would."""
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]
    entry = entry or project["entry-points"]["ld50.plugins"]["mean"]
    shutil.copy(EXAMPLE / "ld50_mean_proof.py", folder)
    (info := folder / "ld50_mean_proof-1.0.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    (info / "RECORD").write_text("ld50_mean_proof.py,,\n")
    (info / "entry_points.txt").write_text(f"[ld50.plugins]\nmean = {entry}\n")
    monkeypatch.syspath_prepend(folder)


def test_an_installed_package_adds_a_proof(tmp_path, monkeypatch):
    install(tmp_path, monkeypatch)
    from ld50_mean_proof import FarFromMean

    def hides(count):
        detector = FarFromMean()
        detector.fit(np.vstack([blob(), np.tile([20.0, 0, 0], (count, 1))]))
        return not detector.flags(TARGET)[0]

    report = ld50.audit(FarFromMean(), blob(), TARGET, threat=BOX)
    finding = report.findings[0]
    assert finding.proof.name == "mean"
    assert 1 < finding.at_least == next(filter(hides, range(100))) <= finding.at_most
    assert report.versions["ld50-mean-proof"] == "1.0"
    assert ld50.verify(report, blob(), TARGET, detector=FarFromMean())


def test_a_proof_for_one_fit_is_not_used_on_a_stream_with_benign_records(tmp_path, monkeypatch):
    install(tmp_path, monkeypatch)
    from ld50_mean_proof import FarFromMean

    threat = BOX.model_copy(update={"share": 0.5, "budget": 4})
    report = ld50.audit(ld50.Retrained(FarFromMean()), blob(), TARGET, threat=threat)
    assert report.findings[0].proof is None


@pytest.mark.parametrize("entry", ["ld50_mean_proof:Missing", "ld50_mean_proof:FarFromMean"])
def test_a_broken_plugin_is_named(entry, tmp_path, monkeypatch):
    install(tmp_path, monkeypatch, entry)
    with pytest.raises(ld50.InputError, match=entry):
        ld50.audit("dbscan", blob(), TARGET)


def test_an_attack_that_does_not_work_is_not_believed():
    @ld50.register
    class Boast(ld50.Attack):
        def applies(self, problem):
            return True

        def run(self, evaluator):
            evaluator.offer("boast", evaluator.problem.valid.records(np.zeros(3)))

    finding = ld50.audit("knn", blob(), TARGET, compare=False).findings[0]
    assert finding.at_most > 1
    assert {route.name: route.count for route in finding.routes}["boast"] is None


def test_a_plugin_that_lacks_a_method_is_refused_at_once():
    class Unfinished(ld50.Proof):
        def applies(self, problem):
            return True

    with pytest.raises(ld50.InputError, match="Unfinished to have bound"):
        ld50.register(Unfinished)


def test_a_study_in_a_worker_keeps_the_registered_plugins():
    @ld50.register
    class Unused(ld50.Proof):
        applies = bound = lambda *_: None

    plan = plan_audit("knn", blob(), TARGET)
    registry._registered.clear()
    assert isinstance(plan.solver_on(plan.data).deployment.detector.plugins.proofs[0], Unused)
