import numpy as np
import pandas as pd
from sklearn.cluster import DBSCAN
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from ld50.detectors.fingerprint import fingerprint

DATA = pd.DataFrame({"a": [1.0, 2, 4]})


def behind(step, eps=1):
    return fingerprint(make_pipeline(step, DBSCAN(eps=eps)))


def frozen(data):
    return FrozenEstimator(make_column_transformer((StandardScaler(), ["a"])).fit(data))


def test_what_a_refit_forgets_does_not_count():
    assert behind(StandardScaler().fit(DATA)) == behind(StandardScaler())
    assert behind(frozen(DATA)) == behind(frozen(DATA.copy()))


def test_whatever_changes_the_detector_counts():
    prints = [
        behind(StandardScaler()),
        behind(StandardScaler(), eps=2),
        behind(frozen(DATA)),
        behind(frozen(DATA * 2)),
        behind(FunctionTransformer(np.log1p)),
        behind(FunctionTransformer(lambda x: x * 2)),
        behind(FunctionTransformer(lambda x: x * 3)),
        behind(FunctionTransformer(lambda x: x + 3)),
        behind(FunctionTransformer(np.add, kw_args={"table": DATA})),
        behind(FunctionTransformer(np.add, kw_args={"table": DATA + 1})),
    ]
    assert len(set(prints)) == len(prints)
