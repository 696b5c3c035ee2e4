import numpy as np
import pytest
from defended import ROWS, TARGET, found
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ld50
from ld50 import Threat

pytestmark = pytest.mark.filterwarnings("error:The proof")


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
