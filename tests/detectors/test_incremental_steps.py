import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    RobustScaler,
    StandardScaler,
)

from ld50.core.records import Records
from ld50.data.split import prepare
from ld50.detectors.incremental_steps import IncrementalSteps
from ld50.detectors.pipelines import Mobility

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {"a": RNG.gamma(2, size=3000), "b": RNG.integers(9, size=3000), "c": RNG.choice([*"xy"], 3000)}
)
EXTRA = pd.DataFrame({"a": [40.0, 0.5], "b": [3, 30], "c": ["w", "x"]})


def columns(numbers, categories=None):
    encoder = categories or OneHotEncoder(sparse_output=False)
    return make_column_transformer((numbers, ["a", "b"]), (encoder, ["c"]))


@pytest.mark.parametrize(
    ("steps", "mobility"),
    [
        (columns("passthrough"), Mobility.FIXED),
        (columns(FrozenEstimator(StandardScaler().fit(DATA[["a", "b"]]))), Mobility.FIXED),
        (columns(MinMaxScaler()), Mobility.RANGE),
        (columns(make_pipeline(FunctionTransformer(np.log1p), MaxAbsScaler())), Mobility.RANGE),
        (columns(make_pipeline(FunctionTransformer(np.sin), MinMaxScaler())), Mobility.ANY),
        (columns(StandardScaler()), Mobility.ANY),
        (columns(make_union(RobustScaler(), StandardScaler())), Mobility.ANY),
        (columns(make_pipeline(StandardScaler(), PCA())), Mobility.ANY),
        (columns("drop", OneHotEncoder(min_frequency=3, sparse_output=False)), Mobility.ANY),
        (columns(OneHotEncoder(sparse_output=False), "drop"), Mobility.ANY),
        (make_pipeline(columns("passthrough"), StandardScaler()), Mobility.ANY),
        (make_pipeline(columns(RobustScaler()), MinMaxScaler()), Mobility.ANY),
        (make_column_transformer((StandardScaler(), ["a"]), (MinMaxScaler(), [])), Mobility.ANY),
    ],
)
def test_equals_a_full_refit(steps, mobility):
    inputs = prepare(DATA, EXTRA)
    preprocessing = IncrementalSteps(steps, inputs.training)
    assert preprocessing.traits.mobility == mobility
    for counts in ([0, 0], [5, 2], [0, 900], [1, 0]):
        extra = Records.of(inputs.training.schema, inputs.candidates.rows, counts)
        table = pd.concat([DATA, extra.decoded()])
        ours, theirs = preprocessing.with_records(extra), clone(steps).fit(table)
        np.testing.assert_allclose(
            ours.transform(table[-9:]), theirs.transform(table[-9:]), atol=1e-9
        )
