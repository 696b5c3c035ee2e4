"""Attacks that change few columns: any one of the target's, or those that give it away."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from ld50.core.arrays import Floats, Ints
from ld50.core.evaluator import Evaluator
from ld50.core.problem import Problem
from ld50.core.records import Training
from ld50.core.valid import ValidRecords
from ld50.routes.column_statistics import affordable, span_of, statistics_of
from ld50.routes.count_search import bisected, cycling, most_records, offer_not_found, search

MOST_CHANGES = 40
"""So many changes of one column are tried, at a refit each."""
MOST_ASKED = 16
"""Up to so many telltale columns are each put to the detector, to see whether they matter."""
ORDINARY_ROWS = 256
_ONE_COLUMN = "one column"


def offer_one_column(evaluator: Evaluator, training: Training, most: int | None = None) -> None:
    """Copies of the target with one column changed, such as a count that weights the record."""
    problem, tried = evaluator.problem, 0
    for column, values in islice(_changes(problem, training), MOST_CHANGES):
        for value in values:
            count = min(most_records(evaluator), most or evaluator.limit)
            if count < 1 or evaluator.spent:
                return
            record = problem.target.copy()
            record[column], tried = value, count
            series = cycling(problem, record[None])
            if not evaluator.hides(series(count)):
                break
            note = f"the target with another {training.schema.columns[column].name}"
            evaluator.offer(_ONE_COLUMN, series(count), note)
            search(evaluator, _ONE_COLUMN, series, note, climb=True)
    if tried:
        offer_not_found(evaluator, _ONE_COLUMN, tried)


def nearest_peer(training: Training, target: Floats, normal: Floats) -> Floats:
    """The nearest of the normal rows that share the most categories with the target."""
    categorical = training.schema.categorical
    shared = (normal[:, categorical] == target[categorical]).sum(axis=1)
    return statistics_of(training).nearest(target, normal[shared == shared.max()])


def odd_columns(problem: Problem, ordinary: Floats) -> Ints:
    """A few columns in which the target must take an ordinary row's values to pass unflagged.

    If the detector raises on such a blend, the result is the one column that is oddest.
    """
    target = problem.target
    columns = np.argsort(statistics_of(problem.data).company(target), kind="stable")
    columns = columns[~np.isclose(target, ordinary, 0, 0, equal_nan=True)[columns]]

    def passes(changed: Ints) -> bool:
        return not problem.deployment.flags(with_values(target, ordinary, changed)[None])[0]

    try:
        columns = columns[: bisected(lambda count: passes(columns[:count]), 0, len(columns))]
        for column in columns[:-1][::-1][:MOST_ASKED]:
            fewer = columns[columns != column]
            columns = fewer if passes(fewer) else columns
    except Exception:  # the user's detector may raise anything
        return columns[:1]
    return columns


def odd_column_rows(
    problem: Problem, training: Training, ordinary: Floats, normal: Floats, columns: Ints
) -> Iterator[tuple[Floats, str]]:
    """Records that differ from a normal row, or from the target, only in these columns."""
    target, layout = problem.target, statistics_of(training)
    drawn = problem.rng().choice(len(normal), affordable(ORDINARY_ROWS, len(target)))
    yield with_values(ordinary, target, columns)[None], "a normal row with the target's odd values"
    yield with_values(normal[drawn], target, columns), "normal rows with the target's odd values"
    numeric = columns[layout.numeric[columns]]
    if 0 < len(numeric) < len(columns):
        moved = with_values(target, ordinary, numeric)
        yield moved[None], "the target with its odd categories, but ordinary numbers"
    for factor in (0.5, 1.5, 4, 100) if len(numeric) else ():
        moved = layout.moved(target, (factor - 1) * np.nan_to_num(target - ordinary))
        note = f"the target, {factor} times as far out in its odd columns"
        yield with_values(target, moved, numeric)[None], note


def narrower_problems(
    problem: Problem, training: Training, telltale: Ints
) -> Iterator[tuple[Problem, str]]:
    """The problem with no duplicates, or with some columns fixed, and a note that says which.

    A route aims elsewhere under such a limit, and what it finds there is valid without it too.
    """
    threat, target = problem.threat, problem.target
    names = np.array([str(column.name) for column in training.schema.columns])
    fixable = np.isclose(problem.valid.snap(target), target, 0, 0, equal_nan=True)
    odd = np.isin(range(len(names)), telltale)
    limits: dict[str, dict[str, object]] = {"no two alike": {"duplicates": False}}
    for note, kept in ("keeping the odd columns", odd), ("in the odd columns only", ~odd):
        if (kept & fixable).any() and not kept.all():
            limits[note] = {"fixed": (*threat.fixed, *names[kept & fixable].tolist())}
    for note, limit in limits.items():
        if (narrower := threat.model_copy(update=limit)) != threat:
            valid = ValidRecords(training, narrower, target)
            yield replace(problem, threat=narrower, valid=valid), note


def with_values(rows: Floats, source: Floats, columns: Ints) -> Floats:
    """A copy of the rows that has the source's values in these columns.

    >>> with_values(np.zeros(3), np.array([4.0, 5.0, 6.0]), np.array([1]))
    array([0., 5., 0.])
    """
    changed = rows.copy()
    changed[..., columns] = source[columns]
    return changed


def _changes(problem: Problem, training: Training) -> Iterator[tuple[int, Floats]]:
    """Each column and its valid new values, the mildest first. Raised columns come first."""
    target, layout, valid = problem.target, statistics_of(training), problem.valid
    start, own = np.where(np.isnan(target), layout.middle, target), valid.snap(target)
    steps = np.outer([10, 1e4], span_of(problem, training))
    columns = layout.oddest_first(target)
    # A count or a weight is positive, and a wide table does not get every column tried.
    columns = columns[np.argsort(training.low[columns] <= 0, kind="stable")]
    for side in (1, -1):
        values = valid.snap(layout.moved(start, side * steps))
        yield from ((c, values[:, c]) for c in columns.tolist() if values[0, c] != own[c])
    for column, allowed in valid.categories.items():
        for other in allowed[allowed != own[column]][:1]:
            yield column, np.array([other])
