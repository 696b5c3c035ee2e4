import numpy as np
import pandas as pd
import pytest
from pyod.models.knn import KNN
from refitting import FAR, IN_RANGE, blob, evaluator_of, is_flagged, stacked
from sklearn.cluster import DBSCAN
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler

from ld50 import Threat
from ld50.routes.stretch import offer_corner, offer_stretch


def attacked(route, detector, data, target=FAR, threat=None):
    def works(poison):
        return not is_flagged(detector, stacked(data, poison.decoded()), target)

    assert is_flagged(detector, data, target)
    evaluator = evaluator_of(works, data, target, threat)[0]
    route(evaluator)
    return evaluator


@pytest.mark.parametrize(("scaler", "eps"), [(MinMaxScaler(), 0.15), (StandardScaler(), 0.9)])
def test_one_mild_record_flattens_a_refitted_scaler(scaler, eps):
    evaluator = attacked(offer_stretch, make_pipeline(scaler, DBSCAN(eps, min_samples=10)), blob())
    assert len(evaluator.best) == 1
    assert np.abs(evaluator.best.rows).max() < 1000
    assert evaluator.effort.fits <= 5


def test_a_robust_scaler_resists():
    evaluator = attacked(offer_stretch, make_pipeline(RobustScaler(), DBSCAN(0.7)), blob())
    assert evaluator.best is None
    assert evaluator.routes[0].note == "not found within 2"


def test_spares_the_ordinary_column_against_a_threshold_that_adapts():
    detector = make_pipeline(StandardScaler(), LocalOutlierFactor(novelty=True))
    evaluator = attacked(offer_stretch, detector, blob())
    assert evaluator.routes[0].note == "out of range in columns 0, 1"


def test_stays_within_the_type_of_each_column():
    data = pd.DataFrame((blob() * 3 + 20).round()).astype({0: "uint8", 1: "int16", 2: "float32"})
    target = pd.DataFrame([[32, 32, 20]]).astype(data.dtypes)
    detector = make_pipeline(MinMaxScaler(), DBSCAN(0.15, min_samples=10))
    poison = attacked(offer_stretch, detector, data, target).best.decoded()
    assert poison.dtypes.equals(data.dtypes)
    assert len(poison) == 1


def test_goes_downward_where_only_that_side_is_open():
    threat = Threat(ranges=dict.fromkeys(range(3), (None, 4)))
    detector = make_pipeline(MinMaxScaler(), DBSCAN(0.15, min_samples=10))
    assert attacked(offer_stretch, detector, blob(), threat=threat).best.rows.max() < 0


def test_in_range_only_copies_of_a_corner_stretch():
    data = stacked(blob(), [[30, 30, 30]])
    detector = make_pipeline(StandardScaler(), DBSCAN(0.8, min_samples=20))
    assert attacked(offer_stretch, detector, data, threat=IN_RANGE).effort.fits == 0
    poison = attacked(offer_corner, detector, data, threat=IN_RANGE).best
    assert poison.rows.tolist() == [[30, 30, 30]]
    assert len(poison) < 19


def test_a_record_far_below_rounds_min_max_features_to_one_value():
    detector = make_pipeline(MinMaxScaler(), KNN())
    poison = attacked(offer_stretch, detector, blob() + 10, np.full((1, 3), 15.0)).best
    assert len(poison) == 1
    assert poison.rows.min() < -1e12
