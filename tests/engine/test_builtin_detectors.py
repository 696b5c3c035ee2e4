import pytest
from refitting import FAR, blob
from sklearn.neighbors import LocalOutlierFactor

import ld50
from ld50.engine.builtin_detectors import BUILDERS
from ld50.engine.prepare import plan_audit

SMALL = {
    "iforest": {"n_estimators": 10},
    "autoencoder": {"epoch_num": 1},
    "optics": {"min_samples": 10},
    "hst": {"n_trees": 3, "height": 4, "window_size": 10},
}


@pytest.mark.parametrize("name", BUILDERS)
def test_the_stored_recipe_rebuilds_the_detector(name):
    if name == "autoencoder":
        pytest.importorskip("torch")
    recipe = ld50.Recipe(name=name, parameters=SMALL.get(name, {}), false_alarms=0.1)
    first = plan_audit(recipe, blob(), FAR).report
    again = plan_audit(first.detector.recipe, blob(), FAR, seed=1).report
    assert again.detector.fingerprint == first.detector.fingerprint
    assert not again.detector.picked
    if name not in ("hdbscan", "optics"):  # no parameter of theirs sets a rate
        assert first.false_alarm_rate == pytest.approx(0.1, abs=0.07)


def test_a_users_plain_detector_is_recognised():
    recipe = plan_audit(LocalOutlierFactor(7), blob(), FAR).report.detector.recipe
    assert (recipe.name, recipe.parameters["novelty"]) == ("lof", False)


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("knn", {"k": 3}, 'KNN has no parameter "k". It has contamination, n_neighbors'),
        ("hst", {"trees": 3}, 'no parameter "trees"'),
        ("knn", {"contamination": 0.9}, "contamination must be in"),
        ("hdbscan", {"metric": "nope"}, "metric"),
    ],
)
def test_a_bad_parameter_is_named(name, parameters, message):
    with pytest.raises(ld50.InputError, match=message):
        ld50.audit(ld50.Recipe(name=name, parameters=parameters), blob(), FAR)
