"""The map between records and features, where preprocessing only scales and one-hot encodes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from ld50.core.arrays import Floats, Ints
from ld50.core.contract import Detector
from ld50.core.problem import Problem
from ld50.core.records import Training
from ld50.core.valid import ValidRecords
from ld50.detectors.incremental_steps import far_values
from ld50.families.centroid.valid_features import ValidFeatures


@dataclass(frozen=True, eq=False)
class FeatureMap:
    """An affine map: feature `k` is `origin[k] + scale[k] * value`.

    The value is that of column `source[k]` less the base record's, or for an indicator 1 if the
    column holds category `code[k]`.
    """

    base: Floats
    source: Ints
    """-1 for a feature that no valid record changes."""
    code: Ints
    """-1 for a number."""
    origin: Floats
    scale: Floats

    @classmethod
    def identity(cls, width: int) -> Self:
        """Give the map of a detector that has no preprocessing."""
        zeros = np.zeros(width)
        return cls(zeros, np.arange(width), np.full(width, -1), zeros, np.ones(width))

    @classmethod
    def probe(
        cls, features: Callable[[Floats], Floats], training: Training, valid: ValidRecords
    ) -> Self | None:
        """Measure the map on the real steps. None if they use a column twice, or overflow."""
        numeric, base = ~training.schema.categorical, training.low.copy()
        other = far_values(training.schema, training.low, training.high)
        for column, allowed in valid.categories.items():
            base[column] = allowed[0]
        # Probe i moves the columns whose number has bit i, so a feature spells out its source.
        bits = 1 << np.arange(len(base).bit_length())
        moved = ((np.arange(1, len(base) + 1) & bits[:, None]) > 0) & numeric
        found = features(np.vstack([base, np.where(moved, other, base)]))
        origin, changes = found[0].copy(), found[1:] - found[0]
        source, code = bits @ (changes != 0) - 1, np.full(len(origin), -1)
        scale = changes[(changes != 0).argmax(axis=0), np.arange(len(origin))]
        scale[source >= 0] /= (other - base)[source[source >= 0]]
        for column, allowed in valid.categories.items():
            probes = np.tile(base, (len(allowed), 1))
            probes[:, column] = allowed
            table = features(probes)
            own = np.flatnonzero(np.ptp(table, axis=0))
            table = table[:, own]
            source[own], code[own] = column, allowed[table.argmax(axis=0)]
            origin[own], scale[own] = table.min(axis=0), np.ptp(table, axis=0)
        used = np.column_stack([source, code])[source >= 0]
        used_once = len(np.unique(used, axis=0)) == len(used)
        plain = used_once and (np.isfinite(scale) & (scale >= 0)).all()
        return cls(base, source, code, origin, scale) if plain else None

    def valid_features(self, valid: ValidRecords) -> ValidFeatures:
        """Give the features that the valid records can have."""
        numbers, indicators = (self.source >= 0) & (self.code < 0), self.code >= 0
        base = self.base[self.source]
        with np.errstate(over="ignore", invalid="ignore"):
            low = np.where(numbers, (valid.low[self.source] - base) * self.scale, 0.0)
            high = np.where(numbers, (valid.high[self.source] - base) * self.scale, self.scale)
        step = np.where(numbers & valid.whole[self.source], self.scale, 0.0)
        group = np.full(len(step), -1)
        group[indicators] = np.unique(self.source[indicators], return_inverse=True)[1]
        lattice = self.origin + (np.round(base) - base) * step
        return ValidFeatures(self.origin + low, self.origin + high, lattice, step, group)

    def rows(self, points: Floats) -> Floats:
        """Give the records that have these features, up to rounding."""
        rows = np.tile(self.base, (len(points), 1))
        numbers = np.flatnonzero((self.source >= 0) & (self.code < 0))
        values = (points[:, numbers] - self.origin[numbers]) / self.scale[numbers]
        rows[:, self.source[numbers]] += values
        for k in np.flatnonzero(self.code >= 0):
            rows[points[:, k] > self.origin[k] + self.scale[k] / 2, self.source[k]] = self.code[k]
        return rows


def feature_map_of(problem: Problem) -> FeatureMap | None:
    """Give the problem's map, or None if its preprocessing does more than scale and encode."""
    model, schema = problem.detector.clean, problem.data.schema
    if not model.traits.is_linear_on(schema):
        return None
    if model.steps is None:
        return FeatureMap.identity(len(schema.columns))
    known = problem.detector.shared(_maps_by_categories)
    key = repr([allowed.tolist() for allowed in problem.valid.categories.values()])
    if key not in known:
        known[key] = FeatureMap.probe(model.features, problem.data, problem.valid)
    return known[key]


def _maps_by_categories(detector: Detector) -> dict[str, FeatureMap | None]:
    """Start a detector's cache. Its problems' maps differ only with the valid categories."""
    return {}
