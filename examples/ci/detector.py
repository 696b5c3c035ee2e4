"""The detector under audit. In a real repository, import the one that production trains."""

import numpy as np
from sklearn.cluster import DBSCAN
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer


def build(min_samples):
    return make_pipeline(FunctionTransformer(np.log1p), DBSCAN(eps=0.3, min_samples=min_samples))
