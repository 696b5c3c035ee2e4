"""Copies of the target: the attack that anyone would try first."""

import numpy as np

from ld50.core.evaluator import Evaluator
from ld50.core.problem import Problem
from ld50.routes.column_statistics import layout_of
from ld50.routes.count_search import Series, first_of, search


def copies(problem: Problem) -> Series:
    """Where the target itself is not a valid record, the nearest valid one is copied."""
    return first_of(problem, problem.target[None])


def offer_copies(evaluator: Evaluator) -> bool:
    return search(evaluator, "copies", copies(evaluator.problem), climb=True)


def offer_copies_beyond(evaluator: Evaluator) -> None:
    """Try copies farther out than the target: a step that normalises by its batch draws them in."""
    problem, middle = evaluator.problem, layout_of(evaluator.problem.data).middle
    outward = np.where(problem.data.schema.categorical, 0, problem.target - middle)
    for share in (0.25, 0.5, 1):
        series = first_of(problem, (problem.target + share * outward)[None])
        search(evaluator, "copies", series, "beyond the target", climb=True)
