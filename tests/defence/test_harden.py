import json
import pickle
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from pyod.models.knn import KNN
from sklearn.base import clone
from sklearn.cluster import DBSCAN
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ld50
from ld50.core.records import Training
from ld50.core.results.findings import Dose
from ld50.data.split import prepare
from ld50.defence.harden.changes import Variant
from ld50.defence.harden.screening import screened_variants
from ld50.defence.harden.tuning import Tuner
from ld50.detectors.fingerprint import fingerprint
from ld50.estimators.steps import split
from ld50.render.harden.layout import needed

RNG = np.random.default_rng(0)
ROWS = RNG.normal(size=(240, 3))
ATTACKS = RNG.normal(size=(12, 3)) * 0.3 + [2.7, -2.7, 2.7]
DETECTORS = {
    "dbscan": make_pipeline(StandardScaler(), DBSCAN(1.0)),
    "knn": make_pipeline(StandardScaler(), KNN(contamination=0.02)),
    "centroid": ld50.OnlineCentroid(window=50),
    "built-in": ld50.Recipe(name="centroid", scale="standard", frozen=True),
}


@cache
def hardened(name):
    before = pickle.dumps(DETECTORS[name])
    result = ld50.harden(DETECTORS[name], ROWS, ATTACKS, max_targets=1)
    assert pickle.dumps(DETECTORS[name]) == before
    return result


@pytest.mark.parametrize("name", DETECTORS)
def test_the_best_option_is_ten_times_as_strong_within_the_limits(name):
    result = hardened(name)
    before, best = result.unchanged, result.best
    assert (result.complete, result.failed) == (True, {})
    assert best.ld50_at_least >= 10 * before.ld50
    assert best.false_alarm_rate <= before.false_alarm_rate + 0.01
    assert best.recall >= before.recall - 0.05
    assert not [name for name in vars(split(best.detector)[1]) if name.endswith("_")]
    assert [o.strength for o in result.options] == sorted(o.strength for o in result.options)[::-1]


@pytest.mark.parametrize("name", DETECTORS)
def test_each_options_code_builds_its_estimator(name):
    for option in hardened(name).options:
        names = {"trusted": ROWS} | ({} if name == "built-in" else {"detector": DETECTORS[name]})
        exec(option.code, names)
        assert fingerprint(names["hardened"]) == fingerprint(option.detector), option.name


def test_code_copes_with_nested_pipelines():
    nested = make_pipeline(make_pipeline(StandardScaler()), make_pipeline("passthrough", KNN()))
    for variant in (Variant("frozen", threshold=-1.0), Variant("robust", ranges=True)):
        exec(variant.code(nested), names := {"detector": nested, "trusted": ROWS})
        assert fingerprint(names["hardened"]) == fingerprint(variant.build(nested, ROWS))


def test_code_writes_numpy_parameters_as_plain_numbers():
    centroid = ld50.OnlineCentroid(radius=np.float64(2.5), window=np.int64(50))
    exec(Variant(kind=ld50.LeashedCentroid).code(centroid), names := {"detector": centroid})
    assert (names["hardened"].radius, names["hardened"].window) == (2.5, 50)


CODE_OF_0_2_0 = """
import ld50
from ld50.core.results.findings import Dose
from ld50.render.harden.layout import needed
from ld50 import LeashedCentroid, OnlineCentroid, RollbackCentroid
from ld50.detectors.pipelines import split
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

steps, hardened = split(clone(detector))
hardened.set_params(min_samples=10)
hardened = make_pipeline(FrozenEstimator(make_pipeline(*steps).fit(trusted)), hardened)
hardened = ld50.VettedClusters(hardened, trusted=trusted)
hardened = ld50.RangeChecked(hardened, ld50.ranges_of(trusted))
voting = ld50.FrozenThreshold(KNN(), threshold=-1.5)
voting = ld50.Partitioned(voting, partitions=5, trusted=trusted)
leashed = ld50.LeashedCentroid(leash=0.25, slowness=10)
rolled_back = ld50.RollbackCentroid(limit=0.1)
"""


def test_code_that_an_earlier_release_wrote_still_runs():
    exec(CODE_OF_0_2_0, names := {"detector": DETECTORS["dbscan"], "trusted": ROWS, "KNN": KNN})
    rows = np.vstack([ROWS, [0, 0, 0], [9, 9, 9]])
    assert names["hardened"].fit_predict(rows)[-2:].tolist() == [0, -1]
    for name in ("voting", "leashed", "rolled_back"):
        assert names[name].fit(ROWS).predict(rows[-2:]).tolist() == [1, -1], name


def test_the_best_option_holds_on_fresh_rows():
    fresh, best = np.random.default_rng(5).normal(size=(2000, 3)), hardened("knn").best
    model, plain = clone(best.detector).fit(ROWS), clone(DETECTORS["knn"]).fit(ROWS)
    assert np.mean(model.predict(fresh) < 0) <= plain.predict(fresh).mean() + 0.015
    finding = best.report.findings[0]
    poisoned = clone(best.detector).fit(np.vstack([ROWS, finding.poison]))
    assert poisoned.predict(finding.target.decoded())[0] == 1


def test_false_alarms_are_measured_on_rows_that_a_variant_has_not_seen():
    rows = RNG.lognormal(sigma=2, size=(60, 12))
    tuner = Tuner(KNN(contamination=0.02), prepare(rows).training, "inductive", 0)
    assert tuner.false_alarm_rate(Variant(ranges=True)) > tuner.false_alarm_rate(Variant()) + 0.05


def test_a_vote_of_dbscans_is_tuned_to_equal_false_alarms():
    rows = np.random.default_rng(1).lognormal(size=(3000, 3))
    tuner = Tuner(DBSCAN(1.2), prepare(rows[:900]).training, "transductive", 0)
    vote = tuner.estimator(Variant(parameters={"eps": 1.2}, partitions=11))
    flagged = vote.fit(rows[:900]).predict(rows[900:]) < 0
    assert flagged.mean() == pytest.approx(tuner.target_rate, abs=0.015)


def test_a_transductive_outlier_factor_is_given_a_threshold_and_a_vote():
    training = Training(prepare(ROWS).training.schema, ROWS)
    tuner = Tuner(LocalOutlierFactor(contamination=0.05), training, "transductive", 0)
    variant = screened_variants(tuner, lambda variant: 0.0)[-1]
    model = tuner.estimator(variant).fit(ROWS)
    assert (variant.share_trusted, variant.parameters) == (True, {"novelty": True})
    assert (model.predict(ATTACKS) == -1).all()


def test_a_search_that_finds_nothing_counts_as_its_budget_and_a_missed_target_as_nothing():
    option = hardened("knn").unchanged

    def with_finding(**fields):
        findings = (option.report.findings[0].model_copy(update=fields),)
        return replace(option, report=option.report.model_copy(update={"findings": findings}))

    unfound = with_finding(status="not_found", at_most=None, searched=256)
    proved, merely = with_finding(at_least=20, at_most=20), with_finding(at_most=20)
    assert (unfound.ld50, unfound.dose) == (None, 256)
    assert proved.strength > unfound.strength > merely.strength
    assert with_finding(status="already_missed", at_least=0, at_most=0).dose == 0


def test_it_says_when_nothing_helps():
    result = hardened("dbscan")
    useless = replace(result, options=(result.unchanged,))
    dear = replace(result, options=(replace(result.best, recall=0.5),))
    assert useless.best is dear.best is None
    assert "None of the changes tried helps" in str(useless)
    assert "Nothing helps within the limits" in str(dear)
    assert "No change has been tried yet" in str(replace(result, options=(), complete=False))


def test_every_view_names_the_best_option(tmp_path):
    result = hardened("dbscan")
    result.save(tmp_path / "options.json")
    assert json.loads((tmp_path / "options.json").read_text())["best"] == result.best.name
    for view in (str(result), result.to_markdown(), result.to_html()):
        assert result.best.name in view
    assert set(result.charts()) == {"false_alarm_rate", "recall"}


def test_labels_and_text_columns():
    frame = pd.DataFrame(np.vstack([ROWS[:120], ATTACKS]), columns=list("abc"))
    frame = frame.assign(kind=["x", "y"] * 66, label=["normal"] * 120 + ["dos"] * 12)
    recipe = ld50.Recipe(name="dbscan", scale="minmax")
    result = ld50.harden(recipe, frame, label="label", max_targets=1)
    assert result.failed == {}
    exec(result.best.code, names := {"trusted": frame[:120].drop(columns="label")})
    assert fingerprint(names["hardened"]) == fingerprint(result.best.detector)


def test_an_interrupted_search_keeps_what_it_finished():
    def stop(stage, done, total):
        if done == 2:
            raise KeyboardInterrupt

    result = ld50.harden(DETECTORS["centroid"], ROWS, progress=stop)
    assert (len(result.options), result.complete) == (2, False)
    assert "stand in" in result.notes[0]


@pytest.mark.parametrize(
    ("arguments", "settings", "message"),
    [
        ((KNN(), ROWS, ROWS[:1] * 0), {}, "flags none"),
        ((KNN(), ROWS[:10], ATTACKS), {}, "30 trusted rows"),
        ((KNN(), ROWS, ATTACKS), {"lost_recall": 5}, "equal to 1. Change lost_recall"),
        ((ld50.Retrained(KNN()), ROWS, ATTACKS), {}, "knows no changes"),
    ],
)
def test_bad_requests(arguments, settings, message):
    with pytest.raises(ld50.InputError, match=message):
        ld50.harden(*arguments, **settings)


@pytest.mark.parametrize(
    ("dose", "clause"),
    [
        (Dose(3, 3), "an attacker needs exactly 3 records"),
        (Dose(1, 68), "the best attack found takes 68 records"),
        (Dose(16, 1088), "at least 16 records, and the best attack found takes 1,088 records"),
        (Dose(4, None, 256), "at least 4 records, and no attack is found within 256 records"),
        (Dose(9, None, impossible=True), "no valid poison is enough"),
    ],
)
def test_the_headline_says_each_bound_in_words(dose, clause):
    assert needed(dose).endswith(clause)
