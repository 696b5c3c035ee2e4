"""A set of distinct rows, and the nearest of them to any other row."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from ld50.core.arrays import Floats, Ints, Mask, Singles, spread_of
from ld50.core.distinct import distinct_rows, row_hashes
from ld50.core.isolation import isolated
from ld50.core.recent import Recent
from ld50.core.schema import Schema

_MOST_CATEGORY_AXES = 16
_BLOCK_CELLS, _WORKED_CELLS = 2**23, 2**20


class RowPool:
    """Distinct rows. Nearness counts in standard deviations, and another category as about one."""

    def __init__(self, schema: Schema, rows: Floats) -> None:
        """Take over the rows, which nobody may change afterwards."""
        first = distinct_rows(rows)[0]
        self._schema, self.rows = schema, rows if len(first) == len(rows) else rows[first]
        self.rows += 0.0  # turns -0 into 0
        self.parts = Recent["RowPool"](4)
        """The pools within this one that were used last, which most targets share."""

    def __len__(self) -> int:
        return len(self.rows)

    def in_blocks(self, work: Callable[[Floats], np.ndarray]) -> np.ndarray:
        """Apply a function to the rows a block at a time, since a pool may fill much of memory."""
        blocks = np.array_split(self.rows, 1 + self.rows.size // _WORKED_CELLS)
        return np.concatenate([work(block) for block in blocks])

    def where(self, kept: Mask) -> "RowPool":
        """Give the pool of these rows only."""
        return self if kept.all() else RowPool(self._schema, self.rows[kept])

    @cached_property
    def limits(self) -> tuple[Floats, Floats]:
        """Each column's least and greatest value; NaN where it has none."""
        low, high = (f.reduce(self.rows, initial=np.nan) for f in (np.fmin, np.fmax))
        return low, high

    @cached_property
    def categories(self) -> dict[int, Floats]:
        """By each categorical column, the codes that occur in it."""
        columns = np.flatnonzero(self._schema.categorical).tolist()
        return {column: np.unique(self.rows[:, column]) for column in columns}

    def places_of(self, rows: Floats) -> Ints:
        """Give each row's place in the pool, or -1 if it is not there."""
        if not len(self):
            return np.full(len(rows), -1)
        hashes, order = self._sorted_hashes
        places = order[np.searchsorted(hashes, row_hashes(rows)) % len(self)]
        return np.where(equal_rows(self.rows[places], rows), places, -1)

    def nearest(self, rows: Floats) -> Floats:
        """Give the pool's nearest row to each row. One that is in the pool gives itself."""
        places = self.places_of(rows)
        outside, block = np.flatnonzero(places < 0), 1 + _BLOCK_CELLS // len(self)
        for start in range(0, len(outside), block):
            some = outside[start : start + block]
            places[some] = self._remoteness(rows[some]).argmin(axis=1)
        return self.rows[places]

    def nearest_first(self, row: Floats) -> Ints:
        """Order the pool's places by their nearness to a row."""
        return np.argsort(self._remoteness(row[None])[0], kind="stable")

    def nearest_distinct(self, rows: Floats, counts: Ints) -> Floats:
        """Give each row's `counts` nearest, using none twice. The pool must have enough."""
        taken: list[int] = []
        for row, count in zip(rows, counts, strict=True):
            remoteness = self._remoteness(row[None])[0]
            remoteness[taken] = np.inf
            nearest = np.argpartition(remoteness, count - 1)[:count]
            taken += nearest[np.argsort(remoteness[nearest], kind="stable")].tolist()
        return self.rows[taken]

    def _remoteness(self, rows: Floats) -> Singles:
        """Give each row's squared distance to the pool's, halved and less a constant of its own."""
        points, half_squares = self._points
        products = self._embedded(np.clip(rows, *np.nan_to_num(self.limits))) @ points.T
        return np.asarray(np.subtract(half_squares, products, out=products))

    @cached_property
    def _sorted_hashes(self) -> tuple[np.ndarray, Ints]:
        hashes = row_hashes(self.rows)
        order = np.argsort(hashes)
        return hashes[order], order

    @cached_property
    def _points(self) -> tuple[Singles, Singles]:
        points = self.in_blocks(self._embedded)
        return points, np.einsum("ij,ij->i", points, points) / 2

    @cached_property
    def _middle_and_spread(self) -> tuple[Floats, Floats]:
        rows = self.rows
        if self._schema.gaps.any():
            rows = np.where(np.isnan(rows), np.nan_to_num(self.limits[0]), rows)
        return rows.mean(axis=0), spread_of(rows)

    def _embedded(self, rows: Floats) -> Singles:
        """Place the rows in a space in which Euclid's distance measures nearness."""
        schema, (middle, spread) = self._schema, self._middle_and_spread
        numbers = ((rows - middle) / spread).astype(np.float32)
        numbers[:, schema.categorical] = 0
        if schema.gaps.any():
            numbers = np.hstack([np.nan_to_num(numbers), np.isnan(rows[:, schema.gaps])])
        parts = [numbers]
        for column in np.flatnonzero(schema.categorical):
            codes = np.nan_to_num(rows[:, column]).astype(np.int64)
            parts.append(_category_points(len(schema.columns[column].categories))[codes])
        return np.hstack(parts, dtype=np.float32)


def transformable(rows: Floats, transform: Callable[[Floats], Floats]) -> tuple[Floats, Floats]:
    """Give the rows that the user's steps take, and their features. Some row must be one.

    A recorded row of another label may make a step raise, and then no model learns from it.
    """

    def parts(some: Floats) -> Iterator[tuple[Floats, Floats]]:
        try:
            yield some, transform(some)
        except Exception:  # the user's steps may raise anything
            for half in np.array_split(some, 2) if len(some) > 1 else ():
                yield from parts(half)

    with isolated(0):
        found = list(parts(rows))
    if len(found) == 1:
        return found[0]
    return np.vstack([some for some, _ in found]), np.vstack([features for _, features in found])


def equal_rows(rows: Floats, others: Floats) -> Mask:
    """Say which rows equal their partners. A missing value equals another."""
    return np.asarray(((rows == others) | (np.isnan(rows) & np.isnan(others))).all(axis=-1))


def _category_points(count: int) -> Singles:
    """Give each category a unit vector: an axis of its own or, among many, a random direction."""
    if count <= _MOST_CATEGORY_AXES:
        return np.eye(count, dtype=np.float32)
    points = np.random.default_rng(0).standard_normal((count, _MOST_CATEGORY_AXES), np.float32)
    return np.asarray(points / np.linalg.norm(points, axis=1, keepdims=True))
