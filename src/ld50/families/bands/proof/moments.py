"""A lower bound for the z-score, from the window's second moment.

For any c, the upper edge is at most c + sqrt((1 + width²) × the mean of (value - c)²), and the
lower edge likewise. That mean can only be overstated by keeping the values that poison replaces.
The i-th altered sample lies within a band that at most i - 1 alterations have widened, unless it
is free. So the bands that j alterations can reach follow, at every time, from those of fewer.
"""

import math

import numpy as np

from ld50.core.arrays import Floats, Ints, Mask
from ld50.families.bands.proof.lane import SLACK, Lane, window_maxima, window_sums
from ld50.kernels.band import ACCEPTED, ALL, CLIPPED, Rule
from ld50.kernels.compiling import kernel

_EPSILON = 4e-16


def moment_needs(lane: Lane, most: int) -> Floats:
    """Bound, for each of the incident's samples, the alterations that bring it inside the band."""
    origin, starts = lane.values[lane.start - 1], lane.starts
    values, least, greatest = (v - origin for v in (lane.values, lane.least, lane.greatest))
    centres = window_sums(values * lane.sure, starts) / np.maximum(
        window_sums(lane.sure, starts), 1
    )
    free_reach = np.maximum(
        window_maxima(np.where(lane.free, greatest, -np.inf), starts) - centres,
        window_maxima(np.where(lane.free, -least, -np.inf), starts) + centres,
    )
    needs = np.where(lane.breaches != 0, most + 1.0, 0.0)
    limits, free = (least, greatest), (free_reach, window_sums(lane.free, starts))
    figures = 1 + lane.width**2, lane.cap if lane.rule.learns == ALL else math.inf, abs(origin)
    _fill_needs(lane.rule, values, centres, lane.sure, starts, limits, free, figures, most, needs)
    return needs


@kernel
def _fill_needs(
    rule: Rule,
    values: Floats,
    centres: Floats,
    sure: Mask,
    starts: Ints,
    limits: tuple[Floats, Floats],
    free: tuple[Floats, Floats],
    figures: tuple[float, float, float],
    most: int,
    needs: Floats,
) -> None:
    """Add one alteration after another, and note when each sample first falls inside the band."""
    count, (factor, cap, scale) = len(values), figures
    reach, total, squares = np.zeros(count), np.zeros(count), np.zeros(count)
    highs, lows, radii, clean = np.empty(count), np.empty(count), np.empty(count), np.empty(count)
    learned = np.zeros((count + 1, 3))
    for altered in range(most + 1):
        _fill_radii(
            rule,
            values,
            centres,
            sure,
            starts,
            factor,
            scale,
            altered,
            total,
            squares,
            learned,
            radii,
        )
        # By the triangle inequality, small changes move the mean and the deviation only so far.
        share = min(altered, rule.size) / rule.size
        room = cap * (share + math.sqrt((factor - 1) * share)) * (1 + SLACK) if altered else 0.0
        for t in range(count):
            clean[t] = clean[t] if altered else radii[t]
            radii[t] = radius = min(radii[t], clean[t] + room)
            high, low = limits[1][t], limits[0][t]
            if rule.learns == CLIPPED and low <= high:  # clipping may take it beyond its limits
                high, low = math.inf, -math.inf
            highs[t] = min(high, centres[t] + radius) if rule.watches_high else min(high, 1e150)
            lows[t] = -max(low, centres[t] - radius) if rule.watches_low else min(-low, 1e150)
        is_done = True
        for place in range(len(needs)):
            t = count - len(needs) + place
            if needs[place] > altered and abs(values[t] - centres[t]) <= radii[t]:
                needs[place] = altered
            elif (
                needs[place] > altered
                and share == 1
                and abs(values[t] - centres[t]) > clean[t] + room
            ):
                needs[place] = math.inf
            is_done &= needs[place] != most + 1
        if is_done:
            return
        top, bottom = window_maxima(highs, starts), window_maxima(lows, starts)
        for t in range(count):
            reach[t] = max(reach[t], top[t] - centres[t], bottom[t] + centres[t])
            # The free samples are best spent first, while the band holds the others tightest.
            distance = max(reach[t], free[0][t]) if altered < free[1][t] else reach[t]
            total[t] += distance
            squares[t] += distance * distance


@kernel
def _fill_radii(
    rule: Rule,
    values: Floats,
    centres: Floats,
    sure: Mask,
    starts: Ints,
    factor: float,
    scale: float,
    altered: int,
    total: Floats,
    squares: Floats,
    learned: Floats,
    radii: Floats,
) -> None:
    """Bound how far from its centre each sample's band can reach.

    `total` and `squares` sum the distances of the altered values. `learned` holds the running
    count, sum and squares of the unaltered values that may have been learned.
    """
    for t in range(len(values)):
        centre, radius, shift = centres[t], math.inf, math.inf
        if t >= rule.size:
            mass = learned[t, 0] - learned[starts[t], 0]
            first = learned[t, 1] - learned[starts[t], 1] - mass * centre
            second = learned[t, 2] - learned[starts[t], 2] - centre * (2 * first + mass * centre)
            second += _EPSILON * mass * (learned[t, 2] + learned[t, 0] * centre * centre)
            weight, mean = (mass + altered) / rule.size, (abs(first) + total[t]) / (mass + altered)
            energy = (second + squares[t]) / rule.size
            spread = energy - weight * mean * mean
            # The best c lies below the centre, or else at it.
            if spread >= weight * mean * mean * (factor * weight - 1):
                radius = mean + math.sqrt(spread * (factor - 1 / weight))
            else:
                radius = math.sqrt(factor * energy)
            radius = radius * (1 + SLACK) + 1e-14 * (scale + abs(centre))
            radius = radius if radius < 1e150 else math.inf
            shift = radius if sure[t] else math.sqrt(energy) * (1 + SLACK)
        radii[t] = radius
        if altered and rule.learns == ALL:
            continue
        high = centre + radius if rule.watches_high else math.inf
        low = centre - radius if rule.watches_low else -math.inf
        one = other = values[t]
        mass = 1.0 if sure[t] or low <= one <= high else 0.0
        if not sure[t] and rule.learns != ACCEPTED:  # it lies between its value and the band's mean
            one = max(min(max(one, centre + shift), high, 1e150), -1e150)
            other = min(max(min(other, centre - shift), low, -1e150), 1e150)
            mass = 2.0
        learned[t + 1, 0] = learned[t, 0] + mass
        learned[t + 1, 1] = learned[t, 1] + mass * (one + other) / 2
        learned[t + 1, 2] = learned[t, 2] + mass * (one * one + other * other) / 2
