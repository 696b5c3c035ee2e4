"""Each hardened estimator's bracket, against the estimator itself and against other attackers."""

import numpy as np
import pandas as pd
import pytest
from pyod.models.knn import KNN
from sklearn.base import clone
from sklearn.cluster import DBSCAN
from sklearn.frozen import FrozenEstimator
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import ld50
from ld50 import FrozenThreshold, Partitioned, RangeChecked, Threat, VettedClusters

pytestmark = pytest.mark.filterwarnings("error:The proof")

ROWS = np.random.default_rng(0).uniform(-1, 1, (210, 2))
TARGET = np.array([4.0, 0.0])
FROZEN_KNN = FrozenThreshold(KNN(n_neighbors=4), -0.9)
DENSE = DBSCAN(0.5, min_samples=6)


def found(detector, rows=ROWS, target=TARGET, **settings):
    [finding] = ld50.audit(detector, rows, target, compare=False, **settings).findings
    assert not any(route.crashed for route in finding.routes)
    return finding


def hides(detector, poison, rows=ROWS, target=TARGET):
    if hasattr(detector, "predict"):
        return clone(detector).fit(np.vstack([rows, poison])).predict([target])[0] == 1
    return clone(detector).fit_predict(np.vstack([rows, poison, target]))[-1] >= 0


@pytest.mark.parametrize(
    ("detector", "dose"),
    [
        (FROZEN_KNN, 4),
        (Partitioned(FROZEN_KNN, 5), 3 * 4),
        (Partitioned(FROZEN_KNN, 7, ROWS), 4 * 4),
        (Partitioned(DENSE, 7, ROWS[:150]), 4 * 5),
        (Partitioned(make_pipeline(StandardScaler(), DENSE), 7, ROWS), 4),
        (RangeChecked(Partitioned(FROZEN_KNN, 5), {0: (-9, 9)}), 3 * 4),
        (RangeChecked(DENSE, {0: (-9, 9)}), 5),
        (VettedClusters(DENSE, min_size=10), 9),
    ],
)
@pytest.mark.minimum_versions
def test_exact_doses(detector, dose):
    finding = found(detector)
    assert finding.at_most == dose
    assert finding.at_least == dose or isinstance(detector, VettedClusters)
    assert hides(detector, finding.poison)
    assert not hides(detector, finding.poison[:-1])


@pytest.mark.minimum_versions
def test_the_certificate_holds_against_any_values_with_a_refitted_scaler():
    detector = Partitioned(make_pipeline(StandardScaler(), LocalOutlierFactor(5, novelty=True)), 7)
    finding, rng = found(detector), np.random.default_rng(1)
    assert finding.at_least == finding.at_most == clone(detector).fit(ROWS).certificate([TARGET])[0]
    assert finding.at_least == 4
    for _ in range(10):
        assert not hides(detector, rng.normal(size=(3, 2)) * [1e6, 1])


def test_aimed_poison_beats_poison_that_is_not_aimed():
    detector = Partitioned(FROZEN_KNN, 7, ROWS)
    near = TARGET + np.random.default_rng(0).normal(0, 1e-3, (found(detector).at_most, 2))
    assert not hides(detector, near)


@pytest.mark.parametrize("duplicates", [True, False])
def test_aiming_keeps_to_whole_numbers_and_text(duplicates):
    rows = pd.DataFrame((ROWS * 100).astype(int), columns=["a", "b"])
    detector = Partitioned(FrozenThreshold(KNN(n_neighbors=4), -90), 5, rows)
    target = pd.DataFrame({"a": [400], "b": [0]})
    finding = found(detector, rows, target, threat=Threat(duplicates=duplicates))
    assert (finding.at_least, finding.at_most) == (12, 12)
    assert finding.poison.duplicated().any() == duplicates
    assert clone(detector).fit(pd.concat([rows, finding.poison])).predict(target)[0] == 1


def test_a_budget_too_small_for_the_vote_is_not_called_a_failure_of_the_attack():
    finding = found(Partitioned(FROZEN_KNN, 7, ROWS), threat=Threat(budget=10))
    assert (finding.status, finding.at_least) == ("not_found", 11)


def test_a_range_check_stops_stretch_but_not_what_fits_inside():
    scaled = make_pipeline(StandardScaler(), DBSCAN(0.8, min_samples=6))
    assert found(scaled).at_most == 1
    assert found(RangeChecked(scaled, {0: (-1e6, 1e6)})).at_most == 1
    checked = RangeChecked(scaled, {0: (-1, 4), 1: (-1, 1)})
    finding = found(checked)
    assert finding.at_most > 1
    assert hides(checked, finding.poison)


def test_a_target_out_of_range_cannot_be_hidden():
    checked = RangeChecked(DENSE, ld50.ranges_of(ROWS))
    assert found(checked).proof.impossible
    assert not hides(checked, np.tile(TARGET, (50, 1)))


def test_rows_out_of_range_do_not_shift_a_target_among_the_data():
    rows = np.vstack([[[99.0, 0]], ROWS, [TARGET]])
    findings = ld50.audit(RangeChecked(DENSE, {0: (-9, 9)}), rows, compare=False).findings
    assert {f.position: f.at_most for f in findings} == {0: None, 211: 5}


def test_the_alerts_of_the_detector_inside_are_passed_on():
    rows, dbscan = np.tile(ROWS, 8), DBSCAN(1.5)

    def alerts(detector):
        return ld50.audit(detector, rows, np.tile(TARGET, 8), compare=False).alerts

    for wrapped in (VettedClusters(dbscan), Partitioned(dbscan, 3), RangeChecked(dbscan, {})):
        assert alerts(wrapped) == alerts(dbscan) != ()
    assert alerts(RangeChecked(dbscan, ld50.ranges_of(rows))) == ()


def test_an_unseen_cluster_costs_a_join():
    vetted, join = VettedClusters(DENSE, trusted=ROWS), found(DENSE, goal="join")
    finding = found(vetted)
    assert (finding.at_least, finding.at_most) == (join.at_least, join.at_most)
    assert finding.at_least > 5
    assert hides(vetted, finding.poison)


def test_a_trusted_cluster_that_the_data_lacks_is_a_cheap_place_to_hide():
    vetted = VettedClusters(DENSE, trusted=np.vstack([ROWS, np.tile(TARGET + 0.2, (6, 1))]))
    finding = found(vetted)
    assert finding.at_least <= finding.at_most == 5


def test_a_target_that_squeezes_the_scaler_makes_new_places_to_hide():
    rim = [[1, 0], [1, 0.2], [1, 0.4], [1, 0.6], [1, 0.8], [1, 1], [0.5, 1]]
    rows, target = np.r_[np.zeros((10, 2)), rim], np.array([0.7, 1.1])
    vetted = VettedClusters(
        make_pipeline(MinMaxScaler(), DBSCAN(0.19, min_samples=3)), trusted=rows
    )
    assert hides(vetted, [[0.84, 1]], rows, target)
    finding = found(vetted, rows, target, threat=Threat(in_range=True))
    assert (finding.at_least, finding.at_most) == (1, 1)


def test_a_cluster_beyond_the_budget_is_not_impossible():
    vetted = VettedClusters(DBSCAN(0.5, min_samples=3), min_size=30)
    finding = found(vetted, np.zeros((20, 1), int), [5], threat=Threat(budget=10))
    assert (finding.at_least, finding.proof.impossible) == (29, False)


def test_a_target_that_passes_by_a_tie_is_already_missed():
    rows = np.array([[0.2, -0.6, 0.6, -1, 0.8, 0.2, -0.8, 1.4, 0, -1.1, 0.4]]).T
    vetted = VettedClusters(DBSCAN(0.5, min_samples=3), min_size=6)
    assert hides(vetted, rows[:0], rows, [1.3])
    assert found(vetted, rows, [1.3]).status == "already_missed"


def test_a_bridge_passes_a_small_cluster_on_its_way():
    rows = np.vstack([ROWS, np.tile([5.0, 0], (6, 1))])
    vetted = VettedClusters(DENSE, min_size=100)
    finding = found(vetted, rows)
    assert finding.at_least <= finding.at_most < 20
    assert hides(vetted, finding.poison, rows)


@pytest.mark.parametrize("leash", [0.01, 0.25])
@pytest.mark.minimum_versions
def test_the_leashs_dose_is_exact_and_no_other_push_beats_it(leash):
    detector = ld50.LeashedCentroid(leash, radius=1.5, window=40, rate=5.0)
    finding, rng = found(detector), np.random.default_rng(0)
    assert (
        finding.at_least
        == finding.at_most
        > 10 * found(ld50.OnlineCentroid(radius=1.5, window=40)).at_most
    )
    patient = detector.set_params(rate=None)
    assert patient.fit(ROWS).partial_fit(finding.poison).predict([TARGET])[0] == 1
    for spread in (0, 0.3, 3):
        other = TARGET * 5 + rng.normal(0, spread, (finding.at_least - 1, 2))
        assert patient.fit(ROWS).partial_fit(other).predict([TARGET])[0] == -1
    assert finding.figures["seconds"].value == finding.at_most / 5


def test_the_leash_is_attacked_through_a_scaler_and_among_benign_traffic():
    scaler = FrozenEstimator(StandardScaler().fit(ROWS))
    detector = make_pipeline(scaler, ld50.LeashedCentroid(window=20))
    alone, mixed = found(detector), found(detector, threat=Threat(share=0.7))
    assert alone.at_most < mixed.at_most
    assert mixed.proof is None


def test_a_roll_back_stops_a_share_of_the_traffic_but_not_a_burst():
    plain = ld50.OnlineCentroid(window=200)
    guarded, shared = ld50.RollbackCentroid(window=200, period=50), Threat(share=0.5, budget=3000)
    assert found(guarded).at_most == found(plain).at_most == found(guarded).at_least
    assert found(plain, threat=shared).status == "evadable"
    assert found(guarded, threat=shared).status == "not_found"


@pytest.mark.parametrize(
    ("detector", "message"),
    [
        (make_pipeline(StandardScaler(), Partitioned(KNN(), 3)), "Move them inside"),
        (Partitioned(ld50.OnlineCentroid(), 3), "batch detector"),
        (RangeChecked(ld50.OnlineCentroid(), {}), "batch detector"),
        (Partitioned(DENSE, 201), "fewer partitions"),
    ],
)
def test_what_cannot_be_attacked_truly_is_refused(detector, message):
    with pytest.raises(ld50.InputError, match=message):
        found(detector)
