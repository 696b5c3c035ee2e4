import numpy as np
import pytest
from pyod.models.knn import KNN
from pyod.models.lof import LOF
from sklearn.decomposition import PCA
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler

import ld50
from ld50.core.records import Records
from ld50.detectors.adapters.batch import PipelineModel
from ld50.engine.prepare import plan_audit
from ld50.routes.surrogates.neighbours import NeighbourSurrogate, surrogate_for

RNG = np.random.default_rng(0)
ROWS = RNG.standard_t(5, size=(250, 3))[RNG.integers(250, size=300)]
TARGET = np.array([[4.0, -4.0, 3.0]])
DETECTORS = [
    LocalOutlierFactor(10),
    LocalOutlierFactor(10, contamination=0.03),
    LocalOutlierFactor(10, novelty=True, contamination=0.03),
    LOF(10),
    KNN(),
    KNN(method="mean", n_neighbors=8),
    KNN(method="median", contamination=0.02),
    ld50.FrozenThreshold(LocalOutlierFactor(10, novelty=True), -1.4),
    ld50.FrozenThreshold(KNN(), -1.5),
]


def asked(detector, rows=ROWS, targets=TARGET):
    plan = plan_audit(detector, rows, targets)
    problem = plan.solver.problem(plan.targets[0])
    return surrogate_for(problem.detector), problem


def real_margin(problem, poison):
    return problem.goal.margin(problem.train(poison))


@pytest.mark.parametrize("scaler", [None, StandardScaler, MinMaxScaler, RobustScaler])
@pytest.mark.parametrize("detector", DETECTORS, ids=str)
def test_the_margin_is_the_real_detectors(detector, scaler):
    forecast, problem = asked(make_pipeline(scaler(), detector) if scaler else detector)
    rng = np.random.default_rng(1)
    for runs in (1, 2, 3):
        rows = TARGET * rng.uniform(0.5, 1, (runs, 3))
        poison = Records.of(problem.data.schema, rows, rng.integers(1, 6, runs))
        margin, doubt = forecast.margin(problem, poison)
        assert doubt < 0.05
        assert margin == pytest.approx(real_margin(problem, poison), abs=1e-6)


def test_a_target_among_the_training_rows_is_not_added_again():
    forecast, problem = asked(LocalOutlierFactor(10), targets=None)
    poison = Records.of(problem.data.schema, problem.target, 3)
    real = real_margin(problem, poison)
    assert forecast.margin(problem, poison)[0] == pytest.approx(real)


@pytest.mark.parametrize("rows", [RNG.poisson(6, (400, 3)), RNG.normal(size=(300, 1)).round(1)])
def test_only_lof_loses_its_forecast_on_a_lattice(rows):
    target = rows.max(axis=0, keepdims=True) + 2
    factor = make_pipeline(StandardScaler(), LocalOutlierFactor(10, contamination=0.05))
    assert asked(factor, rows, target)[0] is None
    forecast, problem = asked(KNN(n_neighbors=30), rows, target)
    poison = Records.of(problem.data.schema, problem.target, 3)
    real = real_margin(problem, poison)
    assert forecast.margin(problem, poison)[0] == pytest.approx(real)


@pytest.mark.parametrize("detector", [KNN(), make_pipeline(StandardScaler(), KNN())], ids=str)
def test_a_huge_record_is_left_to_the_real_detector(detector):
    forecast, problem = asked(detector)
    poison = Records.of(problem.data.schema, [0, 1e9, 0])
    assert forecast.failure(problem, poison) is None


@pytest.mark.parametrize(
    "detector",
    [KNN(metric="manhattan"), make_pipeline(PCA(2), KNN()), type("Own", (KNN,), {})()],
    ids=str,
)
def test_other_detectors_get_no_forecast(detector):
    assert asked(detector)[0] is None


@pytest.mark.parametrize("detector", [DETECTORS[2], DETECTORS[5]], ids=str)
def test_it_saves_most_refits_and_changes_no_dose(detector, monkeypatch):
    fits, fit = [], PipelineModel.fit
    monkeypatch.setattr(PipelineModel, "fit", lambda *given: fits.append(1) or fit(*given))

    def audited():
        fits.clear()
        pipeline = make_pipeline(StandardScaler(), detector)
        finding = ld50.audit(pipeline, ROWS, TARGET, threat=ld50.Threat(in_range=True)).findings[0]
        return finding.at_most, len(fits)

    dose, with_forecast = audited()
    monkeypatch.setattr(NeighbourSurrogate, "failure", lambda *_: None)
    same, without = audited()
    assert dose == same
    assert with_forecast < without / 3


def test_a_wrong_forecast_makes_no_attack(monkeypatch):
    monkeypatch.setattr(NeighbourSurrogate, "margin", lambda *_: (-1.0, 0.0))
    finding = ld50.audit(DETECTORS[2], ROWS, TARGET).findings[0]
    real = LocalOutlierFactor(10, novelty=True, contamination=0.03)
    assert real.fit(ROWS).predict(TARGET) == -1
    assert real.fit(np.vstack([ROWS, finding.poison])).predict(TARGET) == 1
