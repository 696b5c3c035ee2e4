"""The space in which DBSCAN measures distance, after preprocessing fitted on given rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ld50.core.arrays import Floats, Ints, Mask, thinned
from ld50.core.distinct import distinct_rows
from ld50.core.errors import InputError
from ld50.core.recent import Recent
from ld50.core.records import Records, Training
from ld50.core.schema import Schema
from ld50.detectors.pipelines import Mobility, Traits, split
from ld50.detectors.preprocessing import Preprocessing, far_values
from ld50.estimators.conventions import MOST_TREE_FEATURES, dense
from ld50.kernels.dbscan.tree import Tree, build_tree

_ROUNDOFF = float(np.finfo(np.float64).eps)
_KEPT_TREES, _KEPT_SCALES = 3, 64
_MOST_BLUR = 0.01
_EXACT_VALUES = 2**19
_BRUTE_ROWS = 11
_MOST_CELLS = 50_000_000


def is_euclidean(dbscan: Any) -> bool:
    minkowski_2 = dbscan.metric == "minkowski" and dbscan.p in (None, 2)
    return (dbscan.metric in ("euclidean", "l2") or minkowski_2) and not dbscan.metric_params


@dataclass(frozen=True, eq=False)
class Geometry:
    """Distances are those of `embed`ded rows, with each axis multiplied by `scale`.

    Behind linear preprocessing the axes are the raw numbers and an indicator a category, so that
    every refit shares one tree. Otherwise they are the features themselves.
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
    def alpha(self) -> int:
        return int(self.dbscan.min_samples)

    def features(self, rows: Floats) -> Any:
        """What the real DBSCAN is given for these raw rows."""
        return _transform(self.steps, self.schema, rows)

    def embed(self, rows: Floats) -> Floats:
        return indicators(self.schema, rows) if self.linear else dense(self.features(rows), float)

    @cached_property
    def algorithm(self) -> str:
        """The neighbour search that the full fit uses, by scikit-learn's rule for "auto"."""
        sample = self.reference_features
        if sparse.issparse(sample):
            return "brute"
        if self.dbscan.algorithm != "auto":
            return str(self.dbscan.algorithm)
        brute = sample.shape[1] > MOST_TREE_FEATURES or self.size <= _BRUTE_ROWS
        return "brute" if brute else "kd_tree"

    def radii(self, points: Floats, beyond: float | Floats = 0.0) -> tuple[Floats, Floats]:
        """Near each point (or `beyond` it), rounding decides only between these two distances."""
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
        """Whether rounding near each point blurs only a sliver of eps."""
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


class Geometries:
    """The geometry of the clean data, and of the data with more records."""

    def __init__(self, detector: Any, training: Training) -> None:
        steps, self._dbscan = split(detector)
        self.training, schema = training, training.schema
        self.first, self.groups = distinct_rows(training.rows)
        """The first position of each distinct row, and each row's number among those."""
        self._weights = np.bincount(self.groups)
        sample = np.sort(thinned(training.rows, 1000), axis=0)
        self._reference = sample[(len(sample) - 1) // 2].copy()
        self._steps = None if steps is None else Preprocessing(steps, training)
        self.traits = Traits() if self._steps is None else self._steps.traits
        self._linear = self.traits.is_linear_on(schema)
        self._shared_tree: Tree | None = None
        nothing = Records.of(schema, [])
        self.clean = self._geometry(self._steps and self._steps.clean, nothing)
        self._clean_key = self._key(nothing)
        self._recent = Recent[Geometry](_KEPT_SCALES if self._linear else _KEPT_TREES)

    def with_records(self, extra: Records) -> Geometry:
        key = self._key(extra)
        if key == self._clean_key:
            return self.clean
        steps = self._steps
        return self._recent.get(
            key, lambda: self._geometry(steps and steps.with_records(extra), extra)
        )

    def alike(self, rows: Floats) -> list[Ints]:
        """The rows' places, in groups whose members each give the same geometry when added."""
        if self.traits.mobility != Mobility.FIXED:
            return [np.array([place]) for place in range(len(rows))]
        new_categories = np.zeros((len(rows), 1 + len(self.training.seen_categories)))
        for place, (column, seen) in enumerate(self.training.seen_categories.items()):
            new_categories[:, place] = np.where(np.isin(rows[:, column], seen), -1, rows[:, column])
        first, groups = distinct_rows(new_categories)
        return [np.flatnonzero(groups == group) for group in range(len(first))]

    def raw_rows(self, geometry: Geometry, places: Ints) -> Floats:
        """The raw rows at these places in the geometry's tree."""
        return self.training.rows[self.first[geometry.tree.order[places]]]

    def _key(self, extra: Records) -> tuple[bool, bytes]:
        few = len(self.training) + len(extra) <= _BRUTE_ROWS
        return few, b"" if self._steps is None else self._steps.key(extra)

    def _distinct(self) -> Floats:
        rows = self.training.rows
        return rows if len(self.first) == len(rows) else rows.take(self.first, axis=0)

    def _geometry(self, fitted: Any, extra: Records) -> Geometry:
        schema = self.training.schema
        if not self._linear:
            typical = _transform(fitted, schema, self._reference[None])
            if not self.traits.repeatable and typical.shape[1] * len(self.first) > _MOST_CELLS:
                raise ValueError("too many features to hold, for a geometry that proves nothing")
            points = dense(_transform(fitted, schema, self._distinct()), float)
            scale = np.ones(points.shape[1])
            tree = build_tree(points, self._weights, scale)
        else:
            scale, typical = self._probe_scale(fitted, extra)
            if self._shared_tree is None:
                points = indicators(schema, self._distinct())
                self._shared_tree = build_tree(points, self._weights, scale)
            tree = self._shared_tree
        size = len(self.training) + len(extra)
        return Geometry(
            self._dbscan, fitted, schema, self._linear, tree, scale, self._reference, typical, size
        )

    def _probe_scale(self, fitted: Any, extra: Records) -> tuple[Floats, Any]:
        """Each axis's factor, from moving one column at a time; and the reference's features."""
        training, schema = self.training, self.training.schema
        if fitted is None:
            return np.ones(len(schema.columns)), _transform(None, schema, self._reference[None])
        numeric = np.flatnonzero(~schema.categorical)
        rows = np.vstack([training.low, training.high, extra.rows])
        far = far_values(schema, training.low, np.abs(rows).max(axis=0))
        moves = [(c, np.array([training.low[c], far[c]])) for c in numeric.tolist()]
        moves += [(c, np.union1d(s, extra.rows[:, c])) for c, s in training.seen_categories.items()]
        sizes = [len(values) for _, values in moves]
        probes = np.tile(self._reference, (sum(sizes), 1))
        probes[np.arange(len(probes)), np.repeat([c for c, _ in moves], sizes)] = np.concatenate(
            [values for _, values in moves]
        )
        features = _transform(fitted, schema, np.vstack([probes, self._reference]))
        results = np.split(dense(features, float), np.cumsum(sizes))[:-1]
        factors = []
        for (column, values), result in zip(moves, results, strict=True):
            if schema.categorical[column]:
                factors.append(np.zeros(len(schema.columns[column].categories)))
                factors[-1][values.astype(np.int64)] = _indicator_factors(result)
            else:
                change = np.linalg.norm(result[1] - result[0]) / abs(values[1] - values[0])
                factors.append(np.array([change]))
        return np.concatenate(factors), features[-1:]


def _indicator_factors(features: Floats) -> Floats:
    """From one row of features a category: lengths whose squares add up to any two's distance."""
    if len(features) == 2:
        return np.full(2, np.linalg.norm(features[1] - features[0]) / np.sqrt(2))
    return np.asarray(np.linalg.norm(features - np.median(features, axis=0), axis=1))


def indicators(schema: Schema, rows: Floats) -> Floats:
    """The numeric columns as they are, then one indicator for each category of the others."""
    if not schema.categorical.any():
        return rows
    numeric = int((~schema.categorical).sum())
    points = np.zeros((len(rows), numeric + sum(len(c.categories) for c in schema.columns)))
    points[:, :numeric] = rows[:, ~schema.categorical]
    for column, axes in category_axes(schema).items():
        points[np.arange(len(rows)), axes.start + rows[:, column].astype(np.int64)] = 1
    return points


def category_axes(schema: Schema) -> dict[int, slice]:
    """Where `indicators` puts each categorical column."""
    axes, start = {}, int((~schema.categorical).sum())
    for column in np.flatnonzero(schema.categorical).tolist():
        axes[column] = slice(start, start + len(schema.columns[column].categories))
        start = axes[column].stop
    return axes


def _transform(steps: Any, schema: Schema, rows: Floats) -> Any:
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
