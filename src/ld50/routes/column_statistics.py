"""Where the clean rows lie, column by column, and how a target stands out from them."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ld50.core.arrays import Floats, Ints, Mask, spread_of, thinned
from ld50.core.problem import Problem
from ld50.core.records import Training

# Routes only aim with these figures, so an even sample of a large table is enough.
MOST_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class Layout:
    rows: Floats
    middle: Floats
    spread: Floats
    """The standard deviation; 1 in a constant column."""
    numeric: Mask
    floor: Floats
    """The least value of a column that is never negative, which a logarithm may rely on."""

    def typical(self, target: Floats) -> Floats:
        """An ordinary record with the target's categories."""
        return np.where(self.numeric, self.middle, target)

    def company(self, target: Floats) -> Floats:
        """For each column, the share of the clean rows that resemble the target in it."""
        gaps = self._distances(target, self.rows)
        alike = np.where(self.numeric, 1 / (1 + np.minimum(10 * gaps, 1e100) ** 2), gaps == 0)
        return np.asarray(alike.mean(axis=0))

    def oddest_first(self, target: Floats) -> Ints:
        """The numeric columns, from the one in which fewest clean rows resemble the target."""
        order = np.argsort(self.company(target), kind="stable")
        return np.asarray(order[self.numeric[order]])

    def nearest(self, target: Floats, among: Floats) -> Floats:
        gaps = np.where(self.numeric, self._distances(target, among), among != target)
        return np.asarray(among[np.argmin(gaps.sum(axis=1))])

    def moved(self, rows: Floats, offsets: Floats) -> Floats:
        """The rows plus the offsets, in the numeric columns."""
        moved = np.maximum(rows + offsets, np.minimum(self.floor, rows))
        return np.where(self.numeric, moved, rows)

    def far_corner(self, problem: Problem) -> Floats:
        """In each column, the valid limit that is farther from the middle."""
        low, high = problem.valid.low, problem.valid.high
        return np.where(high / 2 + low / 2 >= self.middle - 1e-9 * high, high, low)

    def _distances(self, target: Floats, rows: Floats) -> Floats:
        """Cell by cell, in standard deviations. A missing value is 1 from any that is present."""
        distances = np.abs(rows - target) / self.spread
        return np.where(np.isnan(distances), np.isnan(rows) != np.isnan(target), distances)


@lru_cache(maxsize=1)
def statistics_of(training: Training) -> Layout:
    rows = thinned(training.rows, MOST_ROWS)
    filled = np.where(np.isnan(rows), training.filling, rows)
    return Layout(
        rows=rows.copy(),
        middle=np.median(filled, axis=0),
        spread=spread_of(filled),
        numeric=~training.schema.categorical,
        floor=np.where(training.low >= 0, training.low, -np.inf),
    )


def affordable(rows: int, width: int) -> int:
    """So many rows, or fewer where they are so wide that they would fill the memory."""
    return min(rows, max(64, 2**22 // width))


def span_of(problem: Problem, training: Training) -> Floats:
    """Of the data and the target, rounded up to a power of ten so that targets share refits."""
    span = np.fmax(training.high, problem.target) - np.fmin(training.low, problem.target)
    return np.asarray(10 ** np.ceil(np.log10(np.where(span > 0, span, 1))))
