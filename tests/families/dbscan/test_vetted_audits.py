import numpy as np
import pytest
from defended import DENSE, ROWS, TARGET, found, hides
from sklearn.cluster import DBSCAN
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from ld50 import Threat, VettedClusters

pytestmark = pytest.mark.filterwarnings("error:The proof")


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
