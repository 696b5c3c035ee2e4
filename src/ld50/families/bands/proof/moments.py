"""A lower bound for the z-score, from the window's second moment.

For any c, the upper edge is at most c + sqrt((1 + width²) × the mean of (value - c)²), and the
lower edge likewise. That mean can only be overstated by keeping the values that poison replaces.
The i-th altered sample lies within a band that at most i - 1 alterations have widened, unless it
is free. So the bands that j alterations can reach follow, at every time, from those of fewer.
"""

import math
from typing import NamedTuple

import numpy as np

from ld50.core.arrays import Floats, Ints, Mask
from ld50.families.bands.proof.lane import SLACK, Lane, window_maxima, window_sums
from ld50.kernels.band import ACCEPTED, ALL, CLIPPED, Rule
from ld50.kernels.compiling import inner_kernel, kernel

_EPSILON = 4e-16
_LARGEST = 1e150
_SPLITS = 40


class _Sums(NamedTuple):
    """For the upper edge, and mirrored for the lower: c, and the altered values' distances from it.

    With one row only, c is the clean mean for both.
    """

    pivots: Floats
    total: Floats
    squares: Floats


def moment_needs(lane: Lane, most: int) -> Floats:
    """Bound, for each of the incident's samples, the alterations that bring it inside the band."""
    origin, starts, factor = lane.values[lane.start - 1], lane.starts, 1 + lane.width**2
    values, least, greatest = (v - origin for v in (lane.values, lane.least, lane.greatest))
    counts = np.maximum(window_sums(lane.sure, starts), 1)
    means = window_sums(values * lane.sure, starts) / counts
    pivots = means[None]
    if lane.refines:  # a value on the far side then counts for less, as it does in the band
        variances = np.maximum(window_sums(values**2 * lane.sure, starts) / counts - means**2, 0)
        pivots = np.array([means, -means]) - np.sqrt(variances) / lane.width
    figures = factor, lane.cap if lane.rule.learns == ALL else math.inf, abs(origin)

    def stage(within: Mask) -> list[Floats]:
        limits = [np.where(within, limit, -np.inf) for limit in (greatest, -least)]
        free = [window_maxima(np.where(lane.free, limit, -np.inf), starts) for limit in limits]
        return [*limits, *free, window_sums(lane.free & within, starts)]

    def needs_with(stages: Floats, split: int, most: int) -> Floats:
        needs = np.where(lane.breaches != 0, most + 1.0, 0.0)
        sums = _Sums(pivots, np.zeros_like(pivots), np.zeros_like(pivots))
        _fill_needs(lane.rule, values, lane.sure, starts, stages, split, sums, figures, most, needs)
        return needs

    is_early = np.arange(len(values)) < starts[lane.start]
    needs = needs_with(np.array([stage(least <= greatest)]), 0, most)
    if not (lane.refines and lane.rule.learns == ALL and 1 < needs.max() <= lane.rule.size / 2):
        return needs
    # Alterations before the incident's window widen earlier bands, but are not in its own.
    stages, highest = np.array([stage(is_early), stage(~is_early)]), min(2 * int(needs.max()), most)
    split_needs, step = np.full(len(needs), highest + 1.0), 1 + highest // _SPLITS
    for early in range(0, highest + 1, step):
        if early < split_needs.max():
            found = needs_with(stages, early + step - 1, int(split_needs.max()) + step - 2)
            split_needs = np.minimum(split_needs, found - step + 1)
    return np.asarray(np.maximum(needs, split_needs))


@kernel
def _fill_needs(
    rule: Rule,
    values: Floats,
    sure: Mask,
    starts: Ints,
    stages: Floats,
    split: int,
    sums: _Sums,
    figures: tuple[float, float, float],
    most: int,
    needs: Floats,
) -> None:
    """Add one alteration after another, and note when each sample first falls inside the band.

    The first `split` alterations are of the first stage, and the others of the last. A stage has
    five rows: each sample's upper and negated lower limit; the farthest of these among the free
    samples of its window; and the number of those.
    """
    count, (factor, cap, scale) = len(values), figures
    reach, learned = np.zeros(sums.pivots.shape), np.zeros((count + 1, 3))
    # The second rows are negated, so that farther out is higher on both sides.
    edges, clean, reached = np.empty((2, count)), np.empty((2, count)), np.empty((2, count))
    for altered in range(most + 1):
        _fill_edges(rule, values, sure, starts, factor, scale, altered, sums, learned, edges)
        stage, rank = (stages[0], altered) if altered < split else (stages[-1], altered - split)
        if not rank:
            reach[:] = 0.0
        # By the triangle inequality, small changes move the mean and the deviation only so far.
        share = min(altered, rule.size) / rule.size
        room = cap * (share + math.sqrt((factor - 1) * share)) * (1 + SLACK) if altered else 0.0
        for side in range(2):
            is_watched = rule.watches_low if side else rule.watches_high
            for t in range(count):
                clean[side, t] = clean[side, t] if altered else edges[side, t]
                edges[side, t] = min(edges[side, t], clean[side, t] + room)
                limit = stage[side, t]
                if rule.learns == CLIPPED and limit > -math.inf:  # clipping ignores the limits
                    limit = _LARGEST
                reached[side, t] = min(limit, edges[side, t]) if is_watched else limit
        is_done = True
        for place in range(len(needs)):
            t = count - len(needs) + place
            if needs[place] > altered and -edges[1, t] <= values[t] <= edges[0, t]:
                needs[place] = altered
            elif share == 1 and max(values[t] - clean[0, t], -values[t] - clean[1, t]) > room:
                needs[place] = math.inf if needs[place] else 0
            is_done &= needs[place] != most + 1
        if is_done:
            return
        farthest = window_maxima(reached[0], starts), window_maxima(reached[1], starts)
        for side in range(len(reach)):
            near, far = farthest[side], farthest[1 - side]
            free_near, free_far = stage[2 + side], stage[3 - side]
            for t in range(count):
                pivot = sums.pivots[side, t]
                distance = reach[side, t] = max(reach[side, t], near[t] - pivot, far[t] + pivot)
                if rank < stage[4, t]:  # best spent first, while the band holds others tightest
                    distance = max(distance, free_near[t] - pivot, free_far[t] + pivot)
                sums.total[side, t] += distance
                sums.squares[side, t] += distance * distance


@kernel
def _fill_edges(
    rule: Rule,
    values: Floats,
    sure: Mask,
    starts: Ints,
    factor: float,
    scale: float,
    altered: int,
    sums: _Sums,
    learned: Floats,
    edges: Floats,
) -> None:
    """Bound how far out each sample's band can reach.

    `learned` holds the running count, sum and squares of the unaltered values that may be learned.
    """
    edges[:, : rule.size], is_shared = math.inf, len(sums.pivots) == 1
    for t in range(len(values)):
        shift = math.inf
        for side in range(len(sums.pivots) if t >= rule.size else 0):
            pivot, sign = sums.pivots[side, t], 1 - 2 * side
            mass = learned[t, 0] - learned[starts[t], 0]
            first = sign * (learned[t, 1] - learned[starts[t], 1]) - mass * pivot
            second = learned[t, 2] - learned[starts[t], 2] - pivot * (2 * first + mass * pivot)
            second += _EPSILON * mass * (learned[t, 2] + learned[t, 0] * pivot * pivot)
            first = (abs(first) if is_shared else first) + sums.total[side, t]
            energy = (second + sums.squares[side, t]) / rule.size
            radius = _radius(factor, (mass + altered) / rule.size, first / rule.size, energy)
            radius = radius * (1 + SLACK) + 1e-14 * (scale + abs(pivot))
            edges[side, t] = pivot + radius if radius < _LARGEST else math.inf
            if is_shared:
                edges[1, t] = edges[0, t] - 2 * pivot
            if not (sure[t] or side):
                shift = math.sqrt(energy) * (1 + SLACK)
        if altered and rule.learns == ALL:
            continue
        high = min(edges[0, t] if rule.watches_high else math.inf, _LARGEST)
        low = -min(edges[1, t] if rule.watches_low else math.inf, _LARGEST)
        one = other = values[t]
        mass = 1.0 if sure[t] or low <= one <= high else 0.0
        if not sure[t] and rule.learns != ACCEPTED:  # it lies between its value and the band's mean
            one = min(max(one, sums.pivots[0, t] + shift), high)
            other, mass = max(min(other, sums.pivots[0, t] - shift), low), 2.0
        learned[t + 1, 0] = learned[t, 0] + mass
        learned[t + 1, 1] = learned[t, 1] + mass * (one + other) / 2
        learned[t + 1, 2] = learned[t, 2] + mass * (one * one + other * other) / 2


@inner_kernel
def _radius(factor: float, weight: float, first: float, second: float) -> float:
    """Bound an edge from these moments about the pivot, with the best c at or behind the pivot."""
    mean = first / weight
    spread = second - first * mean
    if mean <= 0 or spread >= first * mean * (factor * weight - 1):
        return mean + math.sqrt(max(spread, 0.0) * (factor - 1 / weight))
    return math.sqrt(factor * second)
