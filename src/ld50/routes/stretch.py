"""Stretch: extreme values make a refitted scaler squeeze the columns that give the target away."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from ld50.core.arrays import Floats, Ints
from ld50.core.evaluator import Evaluator
from ld50.core.problem import Problem
from ld50.core.records import Records, Training
from ld50.core.threat import REFIT_BUDGET
from ld50.routes.column_statistics import span_of, statistics_of
from ld50.routes.count_search import (
    Series,
    bisected,
    cycling,
    most_records,
    offer_not_found,
    search,
)

# How far out a record lies, in multiples of the span of the data and the target.
FACTORS = (1, 3, 10, 30, 100, 1e3, 1e4, 1e6, 1e9, 1e12, 1e18, 1e30)
# A million squeezes distances. The last makes values equal after rounding, which also defeats
# detectors that ignore scale.
_FIRST_TRIED = (FACTORS.index(1e6), len(FACTORS) - 1)
# Its square is still finite. Infinite distances can make compiled code, such as HDBSCAN's, hang.
HUGE = 1e100
_OVERFLOW = "values that overflow single precision"


def offer_stretch(evaluator: Evaluator, training: Training) -> bool:
    """One or two records out of range, as mild as will work. Not tried if none is valid."""
    problem, layout = evaluator.problem, statistics_of(training)
    if not leaves_range(problem, training) or most_records(evaluator) < 1 or evaluator.spent:
        return False
    choices = list(_column_choices(layout.oddest_first(problem.target)))
    one_side = product([(1,)], _FIRST_TRIED, choices)
    # A min-max scaler subtracts the least value, so only a record below makes values round equal.
    other_side = product([(-1,)], _FIRST_TRIED[1:], choices[:2])
    both_sides = product([(1, -1)], _FIRST_TRIED[:1], choices[:1])
    for sides, works, columns in (*one_side, *other_side, *both_sides):
        if len(sides) > most_records(evaluator) or evaluator.spent:
            break
        milder = [_outliers(problem, training, columns, sides, factor) for factor in FACTORS]
        if evaluator.hides(milder[works]):
            poison = _mildest(evaluator, milder, works)
            return evaluator.offer(
                "stretch", poison, f"out of range in {_listed(training, columns)}"
            )
    return offer_not_found(evaluator, "stretch", min(2, most_records(evaluator)))


def offer_corner(evaluator: Evaluator, training: Training) -> bool:
    """Stretch within the valid range: copies of a far corner inflate a standard deviation."""
    problem, numeric = evaluator.problem, np.flatnonzero(~training.schema.categorical)
    corner = far_corner(problem, training, numeric)
    return len(numeric) > 0 and search(
        evaluator,
        "stretch",
        lambda count: problem.valid.records(corner, count),
        "copies of a far corner",
    )


def offer_overflow(evaluator: Evaluator, training: Training) -> None:
    """Records too large for single precision, to which many detectors convert.

    A detector may then raise, or lose its threshold or its splits and flag nothing.
    """
    series = overflow(evaluator.problem, training)
    if series is None or most_records(evaluator) < 1 or evaluator.spent:
        return
    if evaluator.hides(series(1)):
        evaluator.offer("overflow", series(1), _OVERFLOW)
    search(evaluator, "overflow", series, _OVERFLOW)


def overflow(problem: Problem, training: Training) -> Series | None:
    """None if no valid record is large enough."""
    huge = HUGE * _outward(problem, training)
    record = problem.valid.snap(np.where(training.schema.categorical, problem.target, huge))
    is_huge = np.abs(record).max() > float(np.finfo(np.float32).max)
    return cycling(problem, record[None]) if is_huge else None


def ladder(problem: Problem, training: Training) -> Series:
    """Records at every order of magnitude. Each is lonely, and each wastes a random split."""
    layout = statistics_of(training)
    # Steps of the golden ratio spread any number of records evenly over the exponents.
    exponents = 1 + 30 * (np.arange(REFIT_BUDGET) * (5**0.5 - 1) / 2 % 1)
    reach = np.outer(10**exponents, _outward(problem, training) * span_of(problem, training))
    return cycling(problem, layout.typical(problem.target) + reach * layout.numeric)


def leaves_range(problem: Problem, training: Training) -> bool:
    """Whether a valid record can lie outside the range of the clean data."""
    outside = (problem.valid.low < training.low) | (problem.valid.high > training.high)
    return bool((outside & ~training.schema.categorical).any())


def far_corner(problem: Problem, training: Training, columns: Ints) -> Floats:
    """A record that is ordinary but for these columns, where it is as extreme as it may be."""
    layout = statistics_of(training)
    reach = 1e3 * span_of(problem, training)
    corner = np.clip(layout.far_corner(problem), layout.middle - reach, layout.middle + reach)
    record = layout.typical(problem.target)
    record[columns] = corner[columns]
    return record


def _listed(training: Training, columns: Ints) -> str:
    names = [str(training.schema.columns[column].name) for column in np.sort(columns)]
    if len(names) > 3:
        return f"{len(names)} columns"
    return f"column{'s' * (len(names) > 1)} {', '.join(names)}"


def _column_choices(oddest_first: Ints) -> Iterator[Ints]:
    """Squeezing every column defeats a fixed radius. A threshold that adapts needs some spared."""
    width = len(oddest_first)
    for count in dict.fromkeys((width, width - 1, (width + 1) // 2, 1)):
        if count:
            yield oddest_first[:count]


def _outliers(
    problem: Problem, training: Training, columns: Ints, sides: tuple[int, ...], factor: float
) -> Records | None:
    layout = statistics_of(training)
    rows = np.tile(layout.typical(problem.target), (len(sides), 1))
    reach = _outward(problem, training) * (1 + factor) * span_of(problem, training)
    rows[:, columns] += np.outer(sides, reach[columns])
    return problem.valid.records(rows)


def _outward(problem: Problem, training: Training) -> Floats:
    layout = statistics_of(training)
    return np.where(layout.far_corner(problem) >= layout.middle, 1.0, -1.0)


def _mildest(evaluator: Evaluator, milder: list[Records | None], works: int) -> Records | None:
    return milder[
        bisected(lambda at: not evaluator.spent and evaluator.hides(milder[at]), -1, works)
    ]
