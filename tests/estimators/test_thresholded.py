import pickle

import numpy as np
import pandas as pd
import pytest
from pyod.models.knn import KNN
from refitting import FAR, IN_RANGE, blob
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.cluster import DBSCAN, KMeans, MeanShift
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KernelDensity, NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import ld50
from ld50 import InputError, Thresholded
from ld50.engine.prepare import plan_audit

ROWS, ASKED = blob(200), blob(80, seed=1) * 1.7


def density(model, rows):
    return -model.score_samples(rows)


def to_centre(model, rows):
    return cdist(rows, model.cluster_centers_).min(axis=1)


def off_plane(model, rows):
    centred = rows - model.mean_
    return (centred**2).sum(axis=1) - ((centred @ model.components_.T) ** 2).sum(axis=1)


def plainly_flagged(model, score, data, rows, share=0.05):
    fitted = clone(model).fit(data, data if isinstance(model, Ridge) else None)
    return score(fitted, rows) > np.quantile(score(fitted, data), 1 - share)


@pytest.mark.parametrize(
    ("model", "name", "score"),
    [
        (GaussianMixture(2, random_state=0), None, density),
        (KernelDensity(), None, density),
        (KMeans(3, random_state=0), None, to_centre),
        (MeanShift(bandwidth=3, bin_seeding=True), None, to_centre),
        (NearestNeighbors(n_neighbors=4), None, lambda _, x: np.sort(cdist(x, ROWS))[:, 3]),
        (PCA(2), None, off_plane),
        (PCA(2), "score_samples", density),
        (Ridge(alpha=99), None, lambda m, x: np.linalg.norm(m.predict(x) - x, axis=1)),
        (KNN(), None, lambda m, x: m.decision_function(x)),
        (make_pipeline(StandardScaler(), KernelDensity()), None, density),
    ],
)
def test_it_flags_what_a_plain_percentile_flags(model, name, score):
    fitted = pickle.loads(pickle.dumps(Thresholded(model, 0.05, name).fit(ROWS)))
    expected = plainly_flagged(model, score, ROWS, ASKED)
    assert 0 < expected.sum() < len(ASKED)
    assert ((fitted.predict(ASKED) == -1) == expected).all()
    assert ((fitted.decision_function(ASKED) < 0) == expected).all()
    assert (fitted.predict(ROWS) == -1).sum() == 10


def test_a_score_function_gets_the_whole_fitted_pipeline_and_the_frame():
    frame = pd.DataFrame(ROWS, columns=[*"abc"]).assign(kind=["x", "y"] * 100)
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")

    def score(model, rows):
        assert model["kmeans"].n_features_in_ == 5
        return model.transform(rows).min(axis=1) * (rows["kind"] == "y")

    flagged = Thresholded(make_pipeline(encoder, KMeans(2)), 0.1, score).fit_predict(frame) == -1
    assert frame["kind"][flagged].tolist() == ["y"] * 20


def test_a_function_of_the_training_rows_needs_no_model():
    def from_median(training, rows):
        return np.abs(rows - np.median(training, axis=0)).sum(axis=1)

    expected = from_median(ROWS, ASKED) > np.quantile(from_median(ROWS, ROWS), 0.98)
    assert ((Thresholded(from_median).fit(ROWS).predict(ASKED) == -1) == expected).all()


def test_an_infinite_score_leaves_a_threshold():
    def score(_, rows):
        return np.where(rows[:, 0] > 50, np.inf, rows[:, 0])

    rows = np.vstack([ROWS[:97], np.full((2, 3), 99)])
    assert (Thresholded(score).fit(rows).predict(rows) == -1).nonzero()[0].tolist() == [97, 98]


@pytest.mark.filterwarnings("ignore")
def test_it_passes_scikit_learns_checks():
    check_estimator(Thresholded(KernelDensity(), 0.1))


@pytest.mark.parametrize(
    ("detector", "message"),
    [
        (Thresholded(KernelDensity(), 2), "contamination must be a share"),
        (Thresholded(KernelDensity), "not its class"),
        (Thresholded("kde"), "needs a model with fit"),
        (Thresholded(DBSCAN()), "knows no score for DBSCAN"),
        (Thresholded(KMeans(2), anomaly_score="density"), "must be 'distance' or a function"),
        (Thresholded(PCA()), "smaller n_components"),
        (Thresholded(KMeans(2), anomaly_score=KMeans.transform), r"in the shape \(200, 2\)"),
        (Thresholded(lambda _, rows: rows[:, 0] * np.nan), "NaN for 200 of the 200"),
    ],
)
def test_a_mistake_is_named(detector, message):
    with pytest.raises(InputError, match=message):
        ld50.audit(detector, ROWS, FAR)


@pytest.mark.parametrize("model", [GaussianMixture(2), KernelDensity(), PCA(2), KMeans(2)])
def test_a_bare_model_is_pointed_to_it(model):
    try:
        said = " ".join(plan_audit(model, ROWS, FAR).report.notes)
    except InputError as error:
        said = str(error)
    assert "ld50.Thresholded" in said


@pytest.mark.parametrize(("model", "score"), [(GaussianMixture(1), density), (PCA(1), off_plane)])
def test_the_poison_works_on_a_plain_percentile(model, score):
    detector, target = Thresholded(model, 0.05), np.array([[2.0, -2.0, 2.0]])
    report = ld50.audit(detector, ROWS, target, threat=IN_RANGE, compare=False, max_refits=40)
    poisoned = np.vstack([ROWS, report.findings[0].poison])
    assert plainly_flagged(model, score, ROWS, target)[0]
    assert not plainly_flagged(model, score, poisoned, target)[0]


def test_it_gives_margins_and_shows_the_scaler_inside():
    plan = plan_audit(Thresholded(make_pipeline(StandardScaler(), KernelDensity())), ROWS, FAR)
    margins = plan.solver.deployment.clean.margins(np.array([[0.0, 0, 0], [4, 4, 0], [9, 9, 0]]))
    assert margins[0] < 0 < margins[1] < margins[2]
    assert plan.report.detector.scaling == "refitted"
