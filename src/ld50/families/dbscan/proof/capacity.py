"""An upper bound on the clean weight that one ball can hold, with eps as the unit.

Claim: no ball whose centre lies in the given shell, and outside the given zones, holds more.

Holding a row confines the centre to a ball, and so do the shell and the zones, from inside or
outside. Any weighted sum of such conditions is again a ball that contains every possible centre.
Branch and bound takes in one row after another and shrinks that ball until it is empty. Rows that
cannot share a ball are coloured alike and counted once. Whatever stays undecided counts as held.
"""

from typing import NamedTuple

import numpy as np

from ld50.core.arrays import Floats, Ints, Mask
from ld50.families.dbscan.proof.constraints import NEGLIGIBLE, SLACK, Puzzle
from ld50.kernels.compiling import inner_kernel, vector_kernel
from ld50.kernels.loops import copy_into

_SHRINKINGS = 16
_LARGEST_SHARE = 100
_TOUCHING = 2e-3


class _Search(NamedTuple):
    """One entry for each level of the search, which takes in one more row than the last."""

    rows: Ints
    """The rows still open. Those from `settled` to `stop` remain to be tried."""
    stop: Ints
    settled: Ints
    squared_gap: Floats
    """From the middle of the ball of possible centres to each condition's centre."""
    squared_radius: Floats
    shares: Floats
    """Each imposed condition's weight in that ball."""
    held: Ints
    has_goal: Mask
    imposed: Ints
    """For all levels: the forced conditions, then the row taken at each."""
    scratch: Ints


@vector_kernel
def capacity(puzzle: Puzzle, most: int, guess: int, effort: int, centre: Floats) -> int:
    """The bound, or `most` if that is less; -1 if there is no such ball at all.

    `centre` gets a place that seems to reach the bound. `guess` and `effort` set only how soon
    the search gives up, and with it how tight the bound is.
    """
    size, levels = len(puzzle.weight), min(most, len(puzzle.weight)) + 3
    search = _Search(
        np.empty((levels, size), np.int64),
        np.empty(levels, np.int64),
        np.empty(levels, np.int64),
        np.empty((levels, size)),
        np.empty(levels),
        np.zeros((levels, puzzle.forced + levels)),
        np.empty(levels, np.int64),
        np.empty(levels, np.bool_),
        np.arange(puzzle.forced + levels),
        np.empty((4, size), np.int64),
    )
    bound = puzzle.given
    for weight in puzzle.weight:
        bound = min(bound + weight, most)
    if guess < bound and _may_hold(puzzle, search, guess + 1, effort)[0] < 0:
        bound = guess
    while bound >= 0:
        level, effort = _may_hold(puzzle, search, bound, effort)
        if level >= 0:
            copy_into(centre, puzzle.centres[0])
            for slot in range(puzzle.forced + level):
                for axis in range(len(centre)):
                    centre[axis] += (
                        search.shares[level, slot] * puzzle.centres[search.imposed[slot], axis]
                    )
            break
        bound -= 1
    return bound


@inner_kernel
def _may_hold(puzzle: Puzzle, search: _Search, wanted: int, effort: int) -> tuple[int, int]:
    """The level at which `wanted` could not be ruled out, or -1; and the effort left."""
    size = len(puzzle.weight)
    copy_into(search.squared_gap[0], puzzle.squared_gaps[0])
    for slot in range(puzzle.forced):
        search.shares[0, slot] = slot == 0
    search.squared_radius[0] = puzzle.squared_radius[0]
    search.held[0], search.has_goal[0] = puzzle.given, not puzzle.needs_goal
    if not _shrink(puzzle, search, 0):
        return -1, effort
    search.stop[0] = 0
    for row in range(puzzle.forced, size):
        _admit(search, 0, row, puzzle.tolerance)
    level, entered = 0, True
    while level >= 0:
        if entered:
            if _middle_holds(puzzle, search, level, wanted):
                break
            effort -= search.stop[level] ** 2 // 2
            _choose_branches(puzzle, search, level, wanted)
        if search.stop[level] == search.settled[level]:
            level, entered = level - 1, False
        elif effort <= 0:
            break
        else:
            search.stop[level] -= 1
            entered = _take(puzzle, search, level, search.rows[level, search.stop[level]])
            level += entered
            effort -= 4 * size
    return level, effort


@inner_kernel
def _middle_holds(puzzle: Puzzle, search: _Search, level: int, wanted: int) -> bool:
    weight, has_goal = search.held[level], search.has_goal[level]
    if weight >= wanted and has_goal:
        return True
    # Centres may lie off the span of the rows, by the same height above every condition's centre.
    gaps, least, most = search.squared_gap[level], 0.0, np.inf
    for condition in search.imposed[: puzzle.forced + level]:
        room = puzzle.squared_radius[condition] - gaps[condition]
        least, most = (
            (max(least, room), most) if puzzle.outside[condition] else (least, min(most, room))
        )
    if least > most + _TOUCHING:
        return False
    for row in search.rows[level, : search.stop[level]]:
        if gaps[row] + least <= 1 + _TOUCHING:
            weight += puzzle.weight[row]
            has_goal |= puzzle.goal[row]
    return bool(weight >= wanted and has_goal)


@inner_kernel
def _take(puzzle: Puzzle, search: _Search, level: int, row: int) -> bool:
    """Fill in the next level, with `row` taken in. False if no centre is left."""
    below, slot = level + 1, puzzle.forced + level
    search.imposed[slot], search.squared_radius[below] = row, search.squared_radius[level]
    copy_into(search.squared_gap[below], search.squared_gap[level])
    for place in range(slot + 1):
        search.shares[below, place] = search.shares[level, place] if place < slot else 0.0
    if not _shrink(puzzle, search, below):
        return False
    search.stop[below] = 0
    for other in search.rows[level, : search.stop[level]]:
        if puzzle.may_share[row, other]:
            _admit(search, below, other, puzzle.tolerance)
    search.held[below] = search.held[level] + puzzle.weight[row]
    search.has_goal[below] = search.has_goal[level] or puzzle.goal[row]
    return True


@inner_kernel
def _admit(search: _Search, level: int, row: int, tolerance: float) -> None:
    """Keep the row open, nearest first, if some possible centre reaches it."""
    rows, gaps, slot = search.rows[level], search.squared_gap[level], search.stop[level]
    if (
        gaps[row]
        > (1 + np.sqrt(max(search.squared_radius[level], 0.0) + tolerance)) ** 2 + tolerance
    ):
        return
    while slot and gaps[rows[slot - 1]] > gaps[row]:
        rows[slot] = rows[slot - 1]
        slot -= 1
    rows[slot] = row
    search.stop[level] += 1


@inner_kernel
def _shrink(puzzle: Puzzle, search: _Search, level: int) -> bool:
    """Reweigh the imposed conditions for a smaller ball. False once it is empty."""
    gaps, shares = search.squared_gap[level], search.shares[level]
    squared_radius, imposed = search.squared_radius[level], puzzle.forced + level
    for _ in range(_SHRINKINGS):
        best_slot, best_step, best_gain = -1, 0.0, NEGLIGIBLE
        for slot in range(imposed):
            condition = search.imposed[slot]
            slope = gaps[condition] + squared_radius - puzzle.squared_radius[condition]
            step = min(max(slope / (2 * gaps[condition] + SLACK), -4.0), 1.0)
            # A share keeps its sign: positive for "inside", negative for "outside".
            if ((1 - step) * shares[slot] + step < 0) != puzzle.outside[condition]:
                step = -shares[slot] / (1 - shares[slot]) if shares[slot] < 1 else 0.0
            gain = step * (slope - step * gaps[condition])
            if gain > best_gain:
                best_slot, best_step, best_gain = slot, step, gain
        if best_slot < 0 or shares[best_slot] < -_LARGEST_SHARE:
            break
        condition = search.imposed[best_slot]
        shift = best_step * (1 - best_step) * gaps[condition]
        for place in range(len(gaps)):
            gaps[place] += best_step * (puzzle.squared_gaps[condition, place] - gaps[place]) - shift
        for slot in range(imposed):
            shares[slot] *= 1 - best_step
        shares[best_slot] += best_step
        squared_radius -= best_gain
        if squared_radius < -puzzle.tolerance:
            return False
    search.squared_radius[level] = squared_radius
    return True


@inner_kernel
def _choose_branches(puzzle: Puzzle, search: _Search, level: int, wanted: int) -> None:
    """Put first the rows that cannot reach `wanted` by themselves; one of the rest is needed."""
    rows, spare = search.rows[level, : search.stop[level]], wanted - search.held[level] - 1
    colour, colour_weight = search.scratch[0], search.scratch[1]
    met_by, left_over = search.scratch[2], search.scratch[3]
    settled = colours = left = 0
    for place in range(len(rows)):
        row = rows[place]
        for earlier in range(settled):
            if puzzle.may_share[row, rows[earlier]]:
                met_by[colour[earlier]] = place
        chosen = 0
        while chosen < colours and met_by[chosen] == place:
            chosen += 1
        price = max(puzzle.weight[row] - (colour_weight[chosen] if chosen < colours else 0), 0)
        if price > spare:
            left_over[left] = row
            left += 1
            continue
        if chosen == colours:
            colour_weight[chosen], met_by[chosen] = 0, -1
            colours += 1
        spare -= price
        colour_weight[chosen] += price
        rows[settled], colour[settled] = row, chosen
        settled += 1
    for place in range(left):
        rows[settled + place] = left_over[place]
    if (left or spare < 0) and not search.has_goal[level]:
        settled = _goal_rows_last(puzzle.goal, rows)
    search.settled[level] = settled


@inner_kernel
def _goal_rows_last(goal: Mask, rows: Ints) -> int:
    others = 0
    for place in range(len(rows)):
        if not goal[rows[place]]:
            rows[others], rows[place] = rows[place], rows[others]
            others += 1
    return others
