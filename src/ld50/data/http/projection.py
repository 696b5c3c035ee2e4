"""Outlier removal and dimension reduction for n-gram rows, as Kloft and Laskov do them."""

from typing import Any, Self

import numpy as np
from scipy import linalg
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.metrics import euclidean_distances
from sklearn.utils import check_array
from sklearn.utils.extmath import safe_sparse_dot
from sklearn.utils.validation import check_is_fitted

from ld50.core.arrays import Floats, Mask
from ld50.core.errors import InputError

# A direction this much shorter than the rows themselves is rounding error.
_NEGLIGIBLE = 1e-7


def inliers(rows: Any, outliers: float = 0.02) -> Mask:
    """Mark the rows to keep: all but the share `outliers`, rounded down, farthest from the mean.

    >>> inliers([[0.0], [1.0], [9.0], [2.0]], outliers=0.25)
    array([ True,  True, False,  True])
    """
    if not 0 <= outliers < 1:
        raise InputError(f"The share of outliers must be from 0 to under 1, not {outliers!r}.")
    matrix = _matrix(rows)
    distances = euclidean_distances(matrix, _mean(matrix)[None], squared=True).ravel()
    dropped = int(round(outliers * len(distances), 6))
    keep = np.ones(len(distances), bool)
    keep[np.argsort(-distances, kind="stable")[:dropped]] = False
    return keep


class TargetProjection(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Projects onto the normal rows' leading principal axes, and the direction of each target.

    A target keeps its exact distance from the normal mean. The attacker loses every other
    direction, so a dose found here can be larger than the dose in the whole space.

    Args:
        targets: The rows whose directions are kept whole.
        variance: The least share of the normal rows' variance to keep.

    >>> normal = [[-1.0, 0.0, 0.0], [1.0, 0.0, 0.0]]
    >>> abs(TargetProjection([[0.0, 3.0, 4.0]]).fit(normal).transform([[0.0, 3.0, 4.0]]))
    array([[0., 5.]])
    """

    def __init__(self, targets: Any, variance: float = 0.95) -> None:
        self.targets = targets
        self.variance = variance

    def fit(self, X: Any, y: Any = None) -> Self:
        if not 0 < self.variance <= 1:
            raise InputError(f"variance must be a share above 0 and up to 1, not {self.variance}.")
        normal = _matrix(X)
        self.mean_ = _mean(normal)
        axes = _principal_axes(normal, self.mean_, self.variance)
        offsets = np.asarray(_matrix(self.targets, normal.shape[1]) - self.mean_)
        self.components_ = np.vstack([axes, _directions_beyond(axes, offsets)])
        if not len(self.components_):
            raise InputError("The normal rows and the targets are all equal: nothing to project.")
        return self

    def transform(self, X: Any) -> Floats:
        check_is_fitted(self)
        projected = _matrix(X, len(self.mean_)) @ self.components_.T
        return np.asarray(projected - self.components_ @ self.mean_)

    def inverse_transform(self, X: Any) -> Floats:
        """Map projected rows, such as poison, back to the original columns."""
        check_is_fitted(self)
        return np.asarray(_matrix(X, len(self.components_)) @ self.components_ + self.mean_)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray[Any, Any]:
        check_is_fitted(self)
        return np.array([f"axis_{n + 1}" for n in range(len(self.components_))], dtype=object)


def _principal_axes(rows: Any, mean: Floats, share: float) -> Floats:
    """Find the leading principal axes, without making sparse rows dense."""
    count, width = rows.shape
    by_rows = count < width
    if by_rows:
        along_mean = rows @ mean
        scatter = safe_sparse_dot(rows, rows.T, dense_output=True)
        scatter += mean @ mean - along_mean - along_mean[:, None]
    else:
        scatter = safe_sparse_dot(rows.T, rows, dense_output=True) - count * np.outer(mean, mean)
    rounding = _NEGLIGIBLE**2 * (np.trace(scatter) + count * (mean @ mean))
    variances, vectors = linalg.eigh(scatter, driver="evd")
    variances = variances[variances > rounding][::-1]
    needed = np.cumsum(variances) - variances < share * variances.sum()
    leading = vectors[:, ::-1][:, : needed.sum()]
    if by_rows:
        leading = linalg.qr(rows.T @ leading - np.outer(mean, leading.sum(0)), mode="economic")[0]
    return _signed(leading.T)


def _directions_beyond(axes: Floats, offsets: Floats) -> Floats:
    """Find an orthonormal basis for what the axes miss of the offsets."""
    lengths = np.linalg.norm(offsets, axis=1, keepdims=True)
    missed = offsets / np.where(lengths > 0, lengths, 1)
    for _ in range(2):  # the second pass removes the rounding error of the first
        missed = missed - missed @ axes.T @ axes
    _, sizes, directions = linalg.svd(missed, full_matrices=False)
    return _signed(directions[sizes > _NEGLIGIBLE])


def _signed(axes: Floats) -> Floats:
    """Flip each axis so that its largest entry is positive, whichever sign the solver gave."""
    largest = axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)]
    return np.asarray(axes * np.sign(largest)[:, None])


def _mean(rows: Any) -> Floats:
    return np.asarray(rows.mean(axis=0)).ravel()


def _matrix(rows: Any, width: int | None = None) -> Any:
    try:
        matrix = check_array(rows, accept_sparse="csr", dtype=np.float64)
    except ValueError as error:
        raise InputError(str(error).splitlines()[0]) from None
    if width not in (None, matrix.shape[1]):
        raise InputError(f"The rows have {matrix.shape[1]} columns, where {width} are expected.")
    return matrix
