import numpy as np
import pytest
from audited import blob_and_attacks
from sklearn.base import clone
from sklearn.cluster import DBSCAN
from sklearn.ensemble import IsolationForest
from sklearn.frozen import FrozenEstimator
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import ld50
from ld50.data.split import prepare
from ld50.detectors.fingerprint import fingerprint
from ld50.engine import builtin_pipelines as recipes
from ld50.engine.builtin_pipelines import build, recipe_of

DATA = blob_and_attacks()[0]
TRAINING = prepare(DATA).training


class Subclass(DBSCAN):
    pass


@pytest.mark.parametrize(
    ("detector", "expected"),
    [
        (DBSCAN(), ("dbscan", "none", False)),
        (DBSCAN(np.float64(0.3), min_samples=np.int64(9)), ("dbscan", "none", False)),
        (make_pipeline(MinMaxScaler(), DBSCAN(0.1)), ("dbscan", "minmax", False)),
        (
            make_pipeline(FrozenEstimator(StandardScaler().fit(DATA)), DBSCAN()),
            ("dbscan", "standard", True),
        ),
        (ld50.OnlineCentroid(rule="oldest", radius=1.0), ("centroid", "none", False)),
        (IsolationForest(random_state=3), ("iforest", "none", False)),
        (LocalOutlierFactor(5), ("lof", "none", False)),
    ],
)
def test_a_plain_built_in_is_recognised(detector, expected):
    recipe = recipe_of(detector, TRAINING)
    assert (recipe.name, recipe.scale, recipe.frozen) == expected
    stored = ld50.Recipe.model_validate_json(recipe.model_dump_json())
    assert fingerprint(build(stored, TRAINING, seed=7)[0]) == fingerprint(detector)


@pytest.mark.parametrize(
    "detector",
    [
        Subclass(),
        DBSCAN(metric=lambda a, b: abs(a - b).sum()),
        make_pipeline(MinMaxScaler((0, 2)), DBSCAN()),
        make_pipeline(MinMaxScaler(), StandardScaler(), DBSCAN()),
        make_pipeline(FrozenEstimator(StandardScaler().fit(DATA[:50])), DBSCAN()),
        object(),
    ],
)
def test_anything_else_has_no_recipe(detector):
    assert recipe_of(detector, TRAINING) is None


@pytest.mark.parametrize("scale", ["minmax", "standard", "robust"])
def test_frozen_steps_are_those_of_a_fit_on_every_row(scale, monkeypatch):
    monkeypatch.setattr(recipes, "_BLOCK_ROWS", 700)
    data = blob_and_attacks(3000)[0].assign(kind=["a", "b", "c"] * 1000)
    recipe = ld50.Recipe(name="centroid", scale=scale, frozen=True)
    built, picked = build(recipe, prepare(data).training, seed=0)
    features = clone(built[0].estimator).fit_transform(data)
    assert built[0].transform(data) == pytest.approx(features)
    outside = np.linalg.norm(features - features.mean(axis=0), axis=1) > picked["radius"]
    assert outside.mean() == pytest.approx(0.02, abs=0.001)
