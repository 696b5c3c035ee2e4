"""The last pass over an attack: removing the records that it does not need."""

from collections.abc import Callable

import numpy as np

from ld50.core.evaluator import Evaluator
from ld50.core.records import Records

ATTEMPTS = 64


def offer_pruned(evaluator: Evaluator, attempts: int) -> None:
    """Prune the best attack, unless it is copies of one record, which were counted already."""
    if evaluator.best is not None and len(evaluator.best.rows) > 1:
        shorter = pruned(
            evaluator.best, lambda fewer: not evaluator.spent and evaluator.hides(fewer), attempts
        )
        route = evaluator.routes[0]
        evaluator.offer(route.name, shorter, ", ".join(filter(None, [route.note, "then pruned"])))


def pruned(poison: Records, works: Callable[[Records], bool], attempts: int = ATTEMPTS) -> Records:
    """Remove the records that poison does not need, in at most `attempts` replays.

    Each run in turn, newest first, loses as many records as it can. A success doubles the next
    cut, which then reaches into the runs before.
    """
    end, cut = len(poison), 1
    for _ in range(attempts):
        if end < 1 or len(poison) < 2:
            break
        cut = min(cut, end, len(poison) - 1)
        shorter = _without(poison, end - cut, end)
        if works(shorter):
            poison, end, cut = shorter, end - cut, 2 * cut
        elif cut > 1:
            cut //= 2
        else:
            starts = np.cumsum(poison.counts) - poison.counts
            end = int(starts[starts < end][-1])
    return poison


def _without(poison: Records, start: int, end: int) -> Records:
    """Give the poison without its records from `start` up to `end`."""
    ends = np.cumsum(poison.counts)
    overlap = np.minimum(ends, end) - np.maximum(ends - poison.counts, start)
    return Records.of(poison.schema, poison.rows, poison.counts - np.maximum(overlap, 0))
