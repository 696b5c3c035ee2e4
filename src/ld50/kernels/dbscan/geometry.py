"""The space in which DBSCAN measures distance, after preprocessing fitted on given rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ld50.core.arrays import MOST_TREE_FEATURES, Floats, Ints, Mask, dense, thinned
from ld50.core.errors import InputError
from ld50.core.records import Training
from ld50.core.schema import Schema
from ld50.kernels.dbscan.tree import Tree, build_tree

_ROUNDOFF = float(np.finfo(np.float64).eps)
_MOST_BLUR = 0.01
_EXACT_VALUES = 2**19
BRUTE_ROWS = 11


def is_euclidean(dbscan: Any) -> bool:
    """Say whether a DBSCAN's settings give plain Euclidean distance."""
    minkowski_2 = dbscan.metric == "minkowski" and dbscan.p in (None, 2)
    return (dbscan.metric in ("euclidean", "l2") or minkowski_2) and not dbscan.metric_params


@dataclass(frozen=True, eq=False)
class Geometry:
    """A DBSCAN, its fitted preprocessing, and a tree of the clean rows.

    Distances are those of `embed`ded rows, with each axis multiplied by `scale`. Behind linear
    preprocessing the axes are the raw numbers and an indicator a category, so that every refit
    shares one tree. Otherwise they are the features themselves.
    """

    dbscan: Any
    steps: Any
    """The fitted preprocessing, or None."""
    schema: Schema
    linear: bool
    tree: Tree
    scale: Floats
    reference: Floats
    """A typical raw row."""
    reference_features: Any
    size: int
    """The rows in the full fit."""

    @property
    def eps(self) -> float:
        return float(self.dbscan.eps)

    @property
    def min_samples(self) -> int:
        return int(self.dbscan.min_samples)

    def features(self, rows: Floats) -> Any:
        """Transform raw rows into what the real DBSCAN is given."""
        return features_of(self.steps, self.schema, rows)

    def embed(self, rows: Floats) -> Floats:
        """Convert raw rows to points, like those of the tree."""
        return indicators(self.schema, rows) if self.linear else dense(self.features(rows), float)

    @cached_property
    def algorithm(self) -> str:
        """The neighbour search that the full fit uses, by scikit-learn's rule for "auto"."""
        sample = self.reference_features
        if sparse.issparse(sample):
            return "brute"
        if self.dbscan.algorithm != "auto":
            return str(self.dbscan.algorithm)
        brute = sample.shape[1] > MOST_TREE_FEATURES or self.size <= BRUTE_ROWS
        return "brute" if brute else "kd_tree"

    def radii(self, points: Floats, beyond: float | Floats = 0.0) -> tuple[Floats, Floats]:
        """Give the distances between which rounding decides, near each point or `beyond` it."""
        eps, features = self.eps, self.reference_features
        offsets = (points - self._reference_point) * self.scale
        extent = np.sqrt(np.einsum("ij,ij->i", offsets, offsets)) + beyond + 2 * eps
        norm = extent + self._reference_norm
        terms = features.shape[1] + 4
        blur = np.full(len(points), 4 * terms * _ROUNDOFF * eps)
        if self.steps is not None:
            unshifted = extent + np.linalg.norm(self._reference_point * self.scale)
            single = features.dtype == np.float32 or self.schema.single_precision.any()
            blur += 8 * (np.finfo(np.float32).eps if single else _ROUNDOFF) * (norm + unshifted)
        # Brute force expands the square, and so loses digits to the points' own size.
        expansion = 2 * terms * _ROUNDOFF * norm**2 if self.algorithm == "brute" else 0.0
        inner = np.sqrt(np.maximum(eps**2 - expansion, 0.0)) - blur
        return inner, np.sqrt(eps**2 + expansion) + blur

    def is_sharp(self, points: Floats) -> Mask:
        """Say whether rounding near each point blurs only a sliver of eps."""
        inner, outer = self.radii(points)
        return outer - inner < _MOST_BLUR * self.eps

    @cached_property
    def whole_radius(self) -> float | None:
        """Where the clean rows are small whole numbers: a radius like eps that meets no tie."""
        points, squared = self.tree.points, np.floor(self.eps**2)
        plain = self.steps is None and self.algorithm != "ball_tree"
        small = max(-self.tree.low[0].min(), self.tree.high[0].max(), self.eps) < _EXACT_VALUES
        if not (plain and small and np.sqrt(squared + 1) > self.eps):
            return None
        is_whole = all(np.array_equal(part, part.round()) for part in (points[:64], points))
        return float(np.sqrt(squared + 0.5)) if is_whole else None

    @cached_property
    def _reference_norm(self) -> float:
        return float(np.linalg.norm(dense(self.reference_features, float)))

    @cached_property
    def _reference_point(self) -> Floats:
        return np.asarray(self.embed(self.reference[None])[0])


def indicators(schema: Schema, rows: Floats) -> Floats:
    """Keep the numeric columns, and add one indicator for each category of the others."""
    if not schema.categorical.any():
        return rows
    numeric = int((~schema.categorical).sum())
    points = np.zeros((len(rows), numeric + sum(len(c.categories) for c in schema.columns)))
    points[:, :numeric] = rows[:, ~schema.categorical]
    for column, axes in category_axes(schema).items():
        points[np.arange(len(rows)), axes.start + rows[:, column].astype(np.int64)] = 1
    return points


def category_axes(schema: Schema) -> dict[int, slice]:
    """Say where `indicators` puts each categorical column."""
    axes, start = {}, int((~schema.categorical).sum())
    for column in np.flatnonzero(schema.categorical).tolist():
        axes[column] = slice(start, start + len(schema.columns[column].categories))
        start = axes[column].stop
    return axes


def features_of(steps: Any, schema: Schema, rows: Floats) -> Any:
    """Put raw rows through fitted steps, or None, and return a dense or sparse matrix."""
    if steps is None and schema.container != "sparse" and not schema.categorical.any():
        return rows.astype(np.float32) if schema.single_precision.all() else rows
    table = schema.decode(rows)
    features = table if steps is None else steps.transform(table)
    if sparse.issparse(features):
        return features.tocsr()
    try:
        features = np.asarray(features)
        return features if features.dtype == np.float32 else features.astype(np.float64, copy=False)
    except ValueError:
        text = next(column.name for column in schema.columns if column.kind == "category")
        raise InputError(
            f'DBSCAN needs numbers, but column "{text}" holds text. '
            "Put an encoder before it in a Pipeline, or drop the column."
        ) from None


def typical_row(rows: Floats) -> Floats:
    """Give about the median of each column."""
    sample = np.sort(thinned(rows, 1000), axis=0)
    return np.array(sample[(len(sample) - 1) // 2])


def plain_geometry(dbscan: Any, data: Training, distinct: tuple[Ints, Ints]) -> Geometry:
    """Build the geometry of a DBSCAN with no preprocessing, from `distinct_rows` of the data."""
    scale, reference = np.ones(data.rows.shape[1]), typical_row(data.rows)
    tree = build_tree(data.rows[distinct[0]], np.bincount(distinct[1]), scale)
    features = features_of(None, data.schema, reference[None])
    return Geometry(dbscan, None, data.schema, True, tree, scale, reference, features, len(data))
