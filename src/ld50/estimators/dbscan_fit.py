"""Fitting a scikit-learn DBSCAN without its lists of every row's neighbours."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.cluster import DBSCAN
from sklearn.utils.validation import validate_data

from ld50.core.distinct import distinct_rows
from ld50.core.schema import LARGEST_VALUE
from ld50.data.split import prepare
from ld50.kernels.dbscan.repeats import fit_distinct

KERNEL_MIN_ROWS = 2000
"""With fewer rows, loading the kernels takes longer than scikit-learn does."""


def fit_dbscan(dbscan: Any, features: Any) -> Any:
    """Fit the DBSCAN in linear memory where possible, with the results of its own `fit`."""
    if type(dbscan) is not DBSCAN or sparse.issparse(features) or len(features) < KERNEL_MIN_ROWS:
        return fit_distinct(dbscan, features)
    from ld50.kernels.dbscan.fit import fit_clean
    from ld50.kernels.dbscan.geometry import is_euclidean, plain_geometry

    given = validate_data(dbscan, features)
    rows = given if given.dtype == np.float32 else np.asarray(given, float)
    if not is_euclidean(dbscan) or float(np.abs(rows).max()) > LARGEST_VALUE:
        return fit_distinct(dbscan, features)
    clone(dbscan).fit(rows[:1])  # raises on bad parameters
    data = prepare(rows).training
    _, groups = distinct = distinct_rows(data.rows)
    geometry = plain_geometry(dbscan, data, distinct)
    if not geometry.is_sharp(geometry.tree.points).all():
        return fit_distinct(dbscan, features)
    fit = fit_clean(geometry, data.rows, distinct)
    dbscan.labels_ = fit.labels[groups]
    dbscan.core_sample_indices_ = np.flatnonzero(fit.core[groups])
    dbscan.components_ = given[dbscan.core_sample_indices_]
    return dbscan
