"""Bisection with a test that can take several numbers at once."""

from collections.abc import Callable, Sequence
from itertools import count

import numpy as np

from ld50.core.arrays import Ints, Mask


def between(low: int, high: int, most: int) -> Ints:
    """Give at most so many whole numbers, evenly spread strictly between two others.

    >>> between(0, 100, 3).tolist(), between(4, 7, 3).tolist()
    ([25, 50, 75], [5, 6])
    """
    parts = min(most + 1, high - low)
    return low + (high - low) * np.arange(1, parts) // parts


def first_true(
    test: Callable[[Ints], Mask | Sequence[bool]],
    low: int,
    high: int,
    at_once: int = 1,
    rounds: int | None = None,
) -> int:
    """Find where a test turns true, given that it is false at `low` and true at `high`.

    After `rounds` calls it gives the least number that is known to be true.

    >>> first_true(lambda numbers: numbers >= 37, 0, 100, at_once=4)
    37
    """
    for _ in count() if rounds is None else range(rounds):
        if high - low < 2:
            break
        numbers = between(low, high, at_once)
        place = int(np.append(test(numbers), True).argmax())
        low, high = [low, *numbers.tolist(), high][place : place + 2]
    return high
