"""The least poison that takes a chain of core points outward, shell by shell, to the goal.

Let S(s) be the poison within distance s of the origin. A core point at distance t whose ball lacks
k records gives S(t + 1) >= S(t − 1) + k, and one that is itself poison adds 1 to S at t. For each
shell this keeps the least values of S that any chain ending there must have.
"""

from typing import NamedTuple

import numpy as np

from ld50.core.arrays import Floats, Ints
from ld50.kernels.compiling import vector_kernel

NEVER = 2**61
FURTHEST_START = 6
_MARGIN = 4


class Shells(NamedTuple):
    """Shell n holds the distances from n to n + 1, in `fineness`-ths of eps."""

    number: Ints
    fineness: int


# Columns of a table of lacks: the core point is poison or a clean row, and the chain goes on
# from it or ends with it because its ball holds a goal row.
POISON_ON, CLEAN_ON, POISON_END, CLEAN_END = range(4)


@vector_kernel
def shells_up_to(limit: float, distances: Floats, fineness: int) -> Shells:
    """All shells, less whole stretches of 3 eps that are well clear of every clean row."""
    numbers, number, row = [0], 0, 0
    while number < limit * fineness:
        number += 1
        while row < len(distances) and distances[row] < number / fineness - _MARGIN:
            row += 1
        clear = min(distances[row] if row < len(distances) else limit, limit) - number / fineness
        if clear >= _MARGIN + 3 and number > (FURTHEST_START + 2) * fineness:
            number += 3 * fineness * int((clear - _MARGIN) // 3)
        numbers.append(number)
    return Shells(np.array(numbers), fineness)


@vector_kernel
def least_poison(shells: Shells, lacks: Ints, first_shells: int, alpha: int) -> tuple[int, Ints]:
    """The bound for a chain that starts in one of the `first_shells`, within FURTHEST_START.

    Also, for each shell, the poison that lies more than eps further in than a chain point there.
    """
    fine, count = shells.fineness, len(shells.number)
    width = 2 * fine + 1
    # Row k holds S at each boundary from eps inside to eps outside the top of the k-th shell.
    sums, inside = np.full((count, width), NEVER), np.zeros(count, np.int64)
    before, entry = np.empty(width, np.int64), np.zeros(width, np.int64)
    entry_at, entry_until, best = 0, first_shells, NEVER
    for shell in range(count):
        for place in range(width):
            least = (
                entry[min(place + shell - entry_at, width - 1)] if shell < entry_until else NEVER
            )
            for earlier in range(max(entry_at, shell - fine), shell):
                least = min(least, sums[earlier, min(place + shell - 1 - earlier, width - 1)])
            before[place] = least
        skipped = shells.number[shell] - shells.number[shell - 1] - 1 if shell else 0
        if skipped and before[0] < NEVER:
            # Every 3 eps of empty space hold a whole ball, and three core points that are poison.
            for place in range(width):
                before[place] += skipped // (3 * fine) * max(alpha, 3)
                entry[place] = before[place]
            entry_at, entry_until = shell, shell + fine
        inside[shell] = before[0]
        for column in range(4):
            if lacks[shell, column] == NEVER or before[0] >= NEVER:
                continue
            own = before[fine] + 1 if column in (POISON_ON, POISON_END) else 0
            total = max(before[-1], own, before[0] + lacks[shell, column])
            if column >= POISON_END:
                best = min(best, total)
                continue
            for place in range(width - 1):
                reached = max(before[place + 1], own if place >= fine else 0)
                sums[shell, place] = min(sums[shell, place], reached)
            sums[shell, -1] = min(sums[shell, -1], total)
    return best, inside
