"""The search for the fewest records with which a route works.

More records can undo a success: they move a quantile, or change which rows a forest samples. So
bisection only brings the count down quickly, and the counts that it skipped are then tried too.
"""

from collections.abc import Callable

import numpy as np

from ld50.core.arrays import Floats
from ld50.core.evaluator import Evaluator
from ld50.core.problem import Problem
from ld50.core.records import Records

Series = Callable[[int], Records | None]
"""A route's poison of a given size, or None if it has none."""

SCANNED = 8
"""Counts up to this are tried one by one, unless the route needs over four times as many."""


def most_records(evaluator: Evaluator) -> int:
    """The largest count that is worth a refit."""
    return min(evaluator.limit, evaluator.problem.threat.refit_budget)


def search(
    evaluator: Evaluator, route: str, series: Series, note: str = "", climb: bool = False
) -> bool:
    """Offer the smallest poison of the series that is found to beat the best attack so far.

    A route that cannot beat it costs a replay or two. With `climb`, it is instead
    tried from one record upward, and never does worse than plain doubling and bisection.
    """
    most = most_records(evaluator)
    if most < 1 or evaluator.spent:
        return False
    counts = _Counts(evaluator, series)
    if climb:
        counts.climb(most)
    elif any(counts.works(count) for count in _probes(most)):
        counts.descend()
    if min(most, len(counts.best or range(most))) <= 4 * SCANNED and (climb or counts.best):
        counts.scan(most)
    if counts.best is None:
        return offer_not_found(evaluator, route, min(most, max(counts.failed, default=0)))
    return evaluator.offer(route, counts.best, note)


def bisected(works: Callable[[int], bool], fails: int, enough: int) -> int:
    """A count above `fails`, and at most `enough`, that works although one fewer does not.

    Neither end is tried.

    >>> bisected(lambda count: count >= 5, 0, 8)
    5
    """
    while enough - fails > 1:
        middle = (fails + enough) // 2
        fails, enough = (fails, middle) if works(middle) else (middle, enough)
    return enough


def cycling(problem: Problem, rows: Floats) -> Series:
    """The series that sends the rows in turn, and starts over when they run out."""

    def series(count: int) -> Records | None:
        rounds, rest = divmod(count, len(rows))
        return problem.valid.records(rows, rounds + (np.arange(len(rows)) < rest))

    return series


def mixed(one: Series, other: Series, share: float = 0.5) -> Series:
    """`share` of the records come from the first series."""

    def series(count: int) -> Records | None:
        taken = round(share * count)
        parts = (one(taken), other(count - taken)) if 0 < taken < count else (None, None)
        return None if parts[0] is None or parts[1] is None else parts[0] + parts[1]

    return series


def offer_not_found(evaluator: Evaluator, route: str, searched: int) -> bool:
    note = f"not found within {searched:,}" if searched else "no valid records"
    return evaluator.offer(route, None, note, searched)


def _probes(most: int) -> list[int]:
    """Many decoys become normal themselves, so a large count that fails says little of a small."""
    return [most, 3 * SCANNED] if most >= 12 * SCANNED else [most]


class _Counts:
    """The counts of one series that were tried."""

    def __init__(self, evaluator: Evaluator, series: Series) -> None:
        self._trial, self._series = evaluator, series
        self.failed: set[int] = set()
        self.best: Records | None = None

    def works(self, count: int) -> bool:
        poison = None if self._trial.spent or count in self.failed else self._series(count)
        if poison is None:
            return False
        if not self._trial.hides(poison):
            self.failed.add(count)
            return False
        if self.best is None or len(poison) < len(self.best):
            self.best = poison
        return True

    def climb(self, most: int) -> None:
        budget = self._trial.problem.threat.refit_budget
        fails, count = 0, 1
        while not self.works(count):
            if count >= most:
                if count > most and self.works(most):
                    bisected(self.works, fails, most)
                return
            fails, count = count, min(2 * count, budget)
        bisected(self.works, fails, count)

    def descend(self) -> None:
        """Most gains over another route are small, so the steps down start small."""
        works, step = len(self.best or ()), 1 + len(self.best or ()) // 8
        while works > step and self.works(works - step):
            works, step = works - step, 3 * step
        bisected(self.works, max(works - step, 0), works)

    def scan(self, most: int) -> None:
        below = most + 1 if self.best is None else min(most + 1, len(self.best))
        for count in range(1, min(below, SCANNED + 1)):
            if self.works(count):
                return
