"""Adding up the shells' deficits along a chain of core points, with eps as the unit.

Claim. A chain from the origin to the goal takes at least `least_poison` records.

Assumptions. No core point's ball has less than its shell's deficit. A hop is at most 1.

Argument. Let S(s) be the poison within distance s of the origin. A core point at distance t with a
deficit of k gives S(t + 1) >= S(t − 1) + k, and one that is itself poison adds 1 to S at t. Shell
by shell, this keeps the least values of S that any chain ending there must have.
"""

from typing import NamedTuple

import numpy as np

from ld50.core.arrays import Floats, Ints
from ld50.kernels.compiling import inner_kernel, vector_kernel

NEVER = 2**61
FURTHEST_START = 6
GOES_ON, ENDS = range(2)
"""The columns of a table of deficits. A chain ends with a ball that holds a goal row."""
_MARGIN = 4


class Shells(NamedTuple):
    """Shell n holds the distances from n to n + 1, in `fineness`-ths of eps."""

    number: Ints
    fineness: int


def empty_space_dose(gap: float, min_samples: int) -> int:
    """Count what a bridge needs, at most, to a goal row `gap` away through empty space."""
    hops = int(np.ceil(gap))
    return max(min_samples, 3) * ((hops + 1) // 3) + hops % 3


@vector_kernel
def shells_to(limit: float, distances: Floats, fineness: int) -> Shells:
    """List the shells up to `limit`, less whole stretches of 3 eps well clear of the clean rows."""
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
def least_poison(
    shells: Shells, poison: Ints, clean: Ints, first_shells: int, min_samples: int
) -> tuple[int, Ints]:
    """Bound the poison of a chain that starts in one of the `first_shells`, within FURTHEST_START.

    `poison` and `clean` are the deficits of core points of each kind. Also returns, for each shell,
    the poison that is spent more than eps further in than a chain point there.
    """
    fineness, count = shells.fineness, len(shells.number)
    width = 2 * fineness + 1
    # Row k holds S at each boundary from eps inside to eps outside the top of the k-th shell.
    sums, spent = np.full((count, width), NEVER), np.zeros(count, np.int64)
    # A chain enters at the origin, and again after each skipped stretch, with the sums `entry`.
    before, entry = np.empty(width, np.int64), np.zeros(width, np.int64)
    entry_at, entry_until, bound = 0, first_shells, NEVER
    for shell in range(count):
        for edge in range(width):
            least = entry[min(edge + shell - entry_at, width - 1)] if shell < entry_until else NEVER
            for earlier in range(max(entry_at, shell - fineness), shell):
                least = min(least, sums[earlier, min(edge + shell - 1 - earlier, width - 1)])
            before[edge] = least
        skipped = shells.number[shell] - shells.number[shell - 1] - 1 if shell else 0
        if skipped and before[0] < NEVER:
            # Every 3 eps of empty space hold a whole ball, and three core points that are poison.
            for edge in range(width):
                before[edge] += skipped // (3 * fineness) * max(min_samples, 3)
                entry[edge] = before[edge]
            entry_at, entry_until = shell, shell + fineness
        spent[shell] = before[0]
        if before[0] < NEVER:
            bound = min(bound, _add_core(before, before[fineness] + 1, poison[shell], sums[shell]))
            bound = min(bound, _add_core(before, 0, clean[shell], sums[shell]))
    return bound, spent


@inner_kernel
def _add_core(before: Ints, own: int, deficit: Ints, after: Ints) -> int:
    """Extend a chain by a core point at which S is at least `own`. Return its cost if it ends."""
    if deficit[GOES_ON] != NEVER:
        for edge in range(len(after) - 1):
            after[edge] = min(after[edge], max(before[edge + 1], own * (edge >= len(after) // 2)))
        after[-1] = min(after[-1], max(before[-1], own, before[0] + deficit[GOES_ON]))
    return int(max(before[-1], own, before[0] + deficit[ENDS]))
