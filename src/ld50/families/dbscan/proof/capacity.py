"""An upper bound on the clean weight that one ball can hold, with eps as the unit.

Claim. No ball whose centre meets the forced `Constraints` holds more.

Argument. Holding a row confines the centre to a ball, and so does each forced constraint, from
inside or outside. Any weighted sum of them is again a ball that contains every possible centre.
Branch and bound takes in one row after another and shrinks that ball until it is empty. Rows that
cannot share a ball are coloured alike and counted once. Whatever stays undecided counts as held.
"""

from typing import NamedTuple

import numpy as np

from ld50.core.arrays import Floats, Ints, Mask
from ld50.families.dbscan.proof.constraints import NEGLIGIBLE, SLACK, Constraints
from ld50.kernels.compiling import inner_kernel, vector_kernel
from ld50.kernels.loops import copy_into

_SHRINKINGS = 16
_LARGEST_SHARE = 100
_TOUCHING = 2e-3


class _Levels(NamedTuple):
    """The state of the search at each level, which takes in one more row than the last."""

    rows: Ints
    """The rows still open. Those from `settled` to `stop` remain to be tried."""
    stop: Ints
    settled: Ints
    squared_gap: Floats
    """From the middle of the ball of possible centres to each constraint's centre."""
    squared_radius: Floats
    shares: Floats
    """Each imposed constraint's weight in that ball."""
    held: Ints
    has_goal: Mask
    imposed: Ints
    """For all levels: the forced constraints, then the row taken at each."""
    scratch: Ints


@vector_kernel
def capacity(constraints: Constraints, most: int, guess: int, effort: int, centre: Floats) -> int:
    """Bound the weight that a ball holds, up to `most`. Return -1 if there is no such ball.

    `centre` gets a place that seems to reach the bound. `guess` and `effort` set only how soon
    the search gives up, and with it how tight the bound is.
    """
    size, depth = len(constraints.weight), min(most, len(constraints.weight)) + 3
    levels = _Levels(
        np.empty((depth, size), np.int64),
        np.empty(depth, np.int64),
        np.empty(depth, np.int64),
        np.empty((depth, size)),
        np.empty(depth),
        np.zeros((depth, constraints.forced + depth)),
        np.empty(depth, np.int64),
        np.empty(depth, np.bool_),
        np.arange(constraints.forced + depth),
        np.empty((4, size), np.int64),
    )
    bound = constraints.given
    for weight in constraints.weight:
        bound = min(bound + weight, most)
    if guess < bound and _may_hold(constraints, levels, guess + 1, effort)[0] < 0:
        bound = guess
    while bound >= 0:
        level, effort = _may_hold(constraints, levels, bound, effort)
        if level >= 0:
            copy_into(centre, constraints.centres[0])
            for slot, ball in enumerate(levels.imposed[: constraints.forced + level]):
                for axis in range(len(centre)):
                    centre[axis] += levels.shares[level, slot] * constraints.centres[ball, axis]
            break
        bound -= 1
    return bound


@inner_kernel
def _may_hold(
    constraints: Constraints, levels: _Levels, wanted: int, effort: int
) -> tuple[int, int]:
    """Search for a ball that holds `wanted`. Return its level, or -1; and the effort left."""
    size = len(constraints.weight)
    copy_into(levels.squared_gap[0], constraints.squared_gaps[0])
    for slot in range(constraints.forced):
        levels.shares[0, slot] = slot == 0
    levels.squared_radius[0] = constraints.squared_radius[0]
    levels.held[0], levels.has_goal[0] = constraints.given, not constraints.needs_goal
    if not _shrink(constraints, levels, 0):
        return -1, effort
    levels.stop[0] = 0
    for row in range(constraints.forced, size):
        _admit(levels, 0, row, constraints.tolerance)
    level, entered = 0, True
    while level >= 0:
        if entered:
            if _middle_holds(constraints, levels, level, wanted):
                break
            effort -= levels.stop[level] ** 2 // 2
            _choose_branches(constraints, levels, level, wanted)
        if levels.stop[level] == levels.settled[level]:
            level, entered = level - 1, False
        elif effort <= 0:
            break
        else:
            levels.stop[level] -= 1
            entered = _take(constraints, levels, level, levels.rows[level, levels.stop[level]])
            level += entered
            effort -= 4 * size
    return level, effort


@inner_kernel
def _middle_holds(constraints: Constraints, levels: _Levels, level: int, wanted: int) -> bool:
    """Say whether the middle of the possible centres seems to hold `wanted`, ending the search."""
    weight, has_goal = levels.held[level], levels.has_goal[level]
    if weight >= wanted and has_goal:
        return True
    # Centres may lie off the span of the rows, by the same height above every constraint's centre.
    gaps, least, most = levels.squared_gap[level], 0.0, np.inf
    for ball in levels.imposed[: constraints.forced + level]:
        room = constraints.squared_radius[ball] - gaps[ball]
        least = max(least, room) if constraints.outside[ball] else least
        most = most if constraints.outside[ball] else min(most, room)
    if least > most + _TOUCHING:
        return False
    for row in levels.rows[level, : levels.stop[level]]:
        if gaps[row] + least <= 1 + _TOUCHING:
            weight += constraints.weight[row]
            has_goal |= constraints.goal[row]
    return bool(weight >= wanted and has_goal)


@inner_kernel
def _take(constraints: Constraints, levels: _Levels, level: int, row: int) -> bool:
    """Fill in the next level, with `row` taken in. Return False if no centre is left."""
    below, slot = level + 1, constraints.forced + level
    levels.imposed[slot], levels.squared_radius[below] = row, levels.squared_radius[level]
    copy_into(levels.squared_gap[below], levels.squared_gap[level])
    for place in range(slot + 1):
        levels.shares[below, place] = levels.shares[level, place] if place < slot else 0.0
    if not _shrink(constraints, levels, below):
        return False
    levels.stop[below] = 0
    for other in levels.rows[level, : levels.stop[level]]:
        if constraints.may_share[row, other]:
            _admit(levels, below, other, constraints.tolerance)
    levels.held[below] = levels.held[level] + constraints.weight[row]
    levels.has_goal[below] = levels.has_goal[level] or constraints.goal[row]
    return True


@inner_kernel
def _admit(levels: _Levels, level: int, row: int, tolerance: float) -> None:
    """Keep the row open, nearest first, if some possible centre reaches it."""
    rows, gaps, slot = levels.rows[level], levels.squared_gap[level], levels.stop[level]
    reach = 1 + np.sqrt(max(levels.squared_radius[level], 0.0) + tolerance)
    if gaps[row] > reach**2 + tolerance:
        return
    while slot and gaps[rows[slot - 1]] > gaps[row]:
        rows[slot] = rows[slot - 1]
        slot -= 1
    rows[slot] = row
    levels.stop[level] += 1


@inner_kernel
def _shrink(constraints: Constraints, levels: _Levels, level: int) -> bool:
    """Reweigh the imposed constraints for a smaller ball. Return False once it is empty."""
    gaps, shares = levels.squared_gap[level], levels.shares[level]
    squared_radius, imposed = levels.squared_radius[level], constraints.forced + level
    for _ in range(_SHRINKINGS):
        best_slot, best_step, best_gain = -1, 0.0, NEGLIGIBLE
        for slot in range(imposed):
            ball = levels.imposed[slot]
            slope = gaps[ball] + squared_radius - constraints.squared_radius[ball]
            step = min(max(slope / (2 * gaps[ball] + SLACK), -4.0), 1.0)
            # A share keeps its sign: positive for "inside", negative for "outside".
            if ((1 - step) * shares[slot] + step < 0) != constraints.outside[ball]:
                step = -shares[slot] / (1 - shares[slot]) if shares[slot] < 1 else 0.0
            gain = step * (slope - step * gaps[ball])
            if gain > best_gain:
                best_slot, best_step, best_gain = slot, step, gain
        if best_slot < 0 or shares[best_slot] < -_LARGEST_SHARE:
            break
        ball = levels.imposed[best_slot]
        shift = best_step * (1 - best_step) * gaps[ball]
        for place in range(len(gaps)):
            gaps[place] += best_step * (constraints.squared_gaps[ball, place] - gaps[place]) - shift
        for slot in range(imposed):
            shares[slot] *= 1 - best_step
        shares[best_slot] += best_step
        squared_radius -= best_gain
        if squared_radius < -constraints.tolerance:
            return False
    levels.squared_radius[level] = squared_radius
    return True


@inner_kernel
def _choose_branches(constraints: Constraints, levels: _Levels, level: int, wanted: int) -> None:
    """Put first the rows that cannot reach `wanted` by themselves; one of the rest is needed."""
    rows, spare = levels.rows[level, : levels.stop[level]], wanted - levels.held[level] - 1
    colour, colour_weight = levels.scratch[0], levels.scratch[1]
    met_by, left_over = levels.scratch[2], levels.scratch[3]
    settled = colours = left = 0
    for place in range(len(rows)):
        row = rows[place]
        for earlier in range(settled):
            if constraints.may_share[row, rows[earlier]]:
                met_by[colour[earlier]] = place
        chosen = 0
        while chosen < colours and met_by[chosen] == place:
            chosen += 1
        price = max(constraints.weight[row] - (colour_weight[chosen] if chosen < colours else 0), 0)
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
    if (left or spare < 0) and not levels.has_goal[level]:
        settled = _goal_rows_last(constraints.goal, rows)
    levels.settled[level] = settled


@inner_kernel
def _goal_rows_last(goal: Mask, rows: Ints) -> int:
    """Move the goal rows to the end, and count the others."""
    others = 0
    for place in range(len(rows)):
        if not goal[rows[place]]:
            rows[others], rows[place] = rows[place], rows[others]
            others += 1
    return others
