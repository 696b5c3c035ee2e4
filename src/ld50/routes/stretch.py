"""Stretch: extreme values make a refitted scaler squeeze the columns that give the target away."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from ld50.core.arrays import Floats, Ints
from ld50.core.contract import Question, Trial
from ld50.core.records import Records, Training
from ld50.core.threat import REFIT_BUDGET
from ld50.routes.layout import layout_of, span_of
from ld50.routes.search import Series, bisected, first_of, give_up, most_records, search

# How far out a record lies, in multiples of the span of the data and the target.
FACTORS = (1, 3, 10, 30, 100, 1e3, 1e4, 1e6, 1e9, 1e12, 1e18, 1e30)
# A million squeezes distances. The last makes values equal after rounding, which also defeats
# detectors that ignore scale.
_FIRST_TRIED = (FACTORS.index(1e6), len(FACTORS) - 1)
# Its square is still finite. Infinite distances can make compiled code, such as HDBSCAN's, hang.
HUGE = 1e100
_OVERFLOW = "values that overflow single precision"


def offer_stretch(trial: Trial, training: Training) -> bool:
    """One or two records out of range, as mild as will work. Not tried if none is valid."""
    question, layout = trial.question, layout_of(training)
    if not leaves_range(question, training) or most_records(trial) < 1 or trial.spent:
        return False
    choices = list(_column_choices(layout.oddest_first(question.target)))
    one_side = product([(1,)], _FIRST_TRIED, choices)
    # A min-max scaler subtracts the least value, so only a record below makes values round equal.
    other_side = product([(-1,)], _FIRST_TRIED[1:], choices[:2])
    both_sides = product([(1, -1)], _FIRST_TRIED[:1], choices[:1])
    for sides, works, columns in (*one_side, *other_side, *both_sides):
        if len(sides) > most_records(trial) or trial.spent:
            break
        milder = [_outliers(question, training, columns, sides, factor) for factor in FACTORS]
        if trial.hides(milder[works]):
            poison = _mildest(trial, milder, works)
            return trial.offer("stretch", poison, f"out of range in {_listed(training, columns)}")
    return give_up(trial, "stretch", min(2, most_records(trial)))


def offer_corner(trial: Trial, training: Training) -> bool:
    """Stretch within the valid range: copies of a far corner inflate a standard deviation."""
    question, numeric = trial.question, np.flatnonzero(~training.schema.categorical)
    corner = far_corner(question, training, numeric)
    return len(numeric) > 0 and search(
        trial,
        "stretch",
        lambda count: question.valid.records(corner, count),
        "copies of a far corner",
    )


def offer_overflow(trial: Trial, training: Training) -> None:
    """Records too large for single precision, to which many detectors convert.

    A detector may then raise, or lose its threshold or its splits and flag nothing.
    """
    series = overflow(trial.question, training)
    if series is None or most_records(trial) < 1 or trial.spent:
        return
    if trial.hides(series(1)):
        trial.offer("overflow", series(1), _OVERFLOW)
    search(trial, "overflow", series, _OVERFLOW)


def overflow(question: Question, training: Training) -> Series | None:
    """None if no valid record is large enough."""
    huge = HUGE * _outward(question, training)
    record = question.valid.snap(np.where(training.schema.categorical, question.target, huge))
    is_huge = np.abs(record).max() > float(np.finfo(np.float32).max)
    return first_of(question, record[None]) if is_huge else None


def ladder(question: Question, training: Training) -> Series:
    """Records at every order of magnitude. Each is lonely, and each wastes a random split."""
    layout = layout_of(training)
    # Steps of the golden ratio spread any number of records evenly over the exponents.
    exponents = 1 + 30 * (np.arange(REFIT_BUDGET) * (5**0.5 - 1) / 2 % 1)
    reach = np.outer(10**exponents, _outward(question, training) * span_of(question, training))
    return first_of(question, layout.typical(question.target) + reach * layout.numeric)


def leaves_range(question: Question, training: Training) -> bool:
    """Whether a valid record can lie outside the range of the clean data."""
    outside = (question.valid.low < training.low) | (question.valid.high > training.high)
    return bool((outside & ~training.schema.categorical).any())


def far_corner(question: Question, training: Training, columns: Ints) -> Floats:
    """A record that is ordinary but for these columns, where it is as extreme as it may be."""
    layout = layout_of(training)
    reach = 1e3 * span_of(question, training)
    corner = np.clip(layout.far_corner(question), layout.middle - reach, layout.middle + reach)
    record = layout.typical(question.target)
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
    question: Question, training: Training, columns: Ints, sides: tuple[int, ...], factor: float
) -> Records | None:
    layout = layout_of(training)
    rows = np.tile(layout.typical(question.target), (len(sides), 1))
    reach = _outward(question, training) * (1 + factor) * span_of(question, training)
    rows[:, columns] += np.outer(sides, reach[columns])
    return question.valid.records(rows)


def _outward(question: Question, training: Training) -> Floats:
    layout = layout_of(training)
    return np.where(layout.far_corner(question) >= layout.middle, 1.0, -1.0)


def _mildest(trial: Trial, milder: list[Records | None], works: int) -> Records | None:
    return milder[bisected(lambda at: not trial.spent and trial.hides(milder[at]), -1, works)]
