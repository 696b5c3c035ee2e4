"""Fitting scikit-learn's DBSCAN on data that repeats its rows.

DBSCAN lists every row's neighbours, so n copies of one row cost n² entries. One copy with a weight
of n gives the same core points and, if the rows keep their order, the same labels.
"""

from copy import copy
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context, get_config
from sklearn.cluster import DBSCAN
from sklearn.utils.validation import validate_data

from ld50.core.arrays import Ints
from ld50.core.distinct import distinct_rows

MANY_REPEATS = 500
_TREE_ROWS = 12
"""With fewer rows, algorithm="auto" turns to brute force, which rounds differently."""


def is_plain_dbscan(model: Any) -> bool:
    """Say whether it fits just as scikit-learn's DBSCAN does, on rows and not on distances."""
    own = (getattr(type(model), name, None) for name in ("fit", "fit_predict"))
    return tuple(own) == (DBSCAN.fit, DBSCAN.fit_predict) and model.metric != "precomputed"


def fit_distinct(dbscan: Any, features: Any) -> Any:
    """Fit the DBSCAN as `dbscan.fit(features)` would, on each distinct row once if many repeat."""
    if not is_plain_dbscan(dbscan) or np.shape(features)[0] <= MANY_REPEATS:
        return dbscan.fit(features)
    rows = validate_data(dbscan, features, accept_sparse="csr")
    first, groups = _distinct(rows)
    if len(groups) - len(first) < MANY_REPEATS:
        return dbscan.fit(features)
    kept = np.pad(first, (0, max(0, _TREE_ROWS - len(first))))  # with weightless copies
    # Given all rows in one chunk, scikit-learn takes each to be at distance 0 from itself. Copies
    # need not be: under the cosine metric, two rows of zeros are not neighbours.
    megabytes = min(get_config()["working_memory"], 4 * len(kept) ** 2 / 2**20)
    with config_context(working_memory=megabytes):
        small = copy(dbscan).fit(rows[kept], sample_weight=np.bincount(groups, None, len(kept)))
    dbscan.labels_ = small.labels_[groups]
    dbscan.core_sample_indices_ = np.flatnonzero(np.isin(groups, small.core_sample_indices_))
    dbscan.components_ = rows[dbscan.core_sample_indices_]
    return dbscan


def _distinct(rows: Any) -> tuple[Ints, Ints]:
    """Run `distinct_rows` on a dense or a sparse matrix."""
    if not sparse.issparse(rows):
        return distinct_rows(np.asarray(rows, np.float64))
    numbers: dict[bytes, int] = {}
    keys = (
        rows.indices[start:end].tobytes() + rows.data[start:end].tobytes()
        for start, end in pairwise(rows.indptr.tolist())
    )
    groups = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
    return np.unique(groups, return_index=True)[1], groups
