"""A lower bound for the EWMA, by interval arithmetic.

Its state is a mean and a variance. For each time and number of alterations, a box encloses every
state that the attacker can reach: by leaving the sample be, or by altering it after one fewer.
"""

import math

import numpy as np

from ld50.core.arrays import Floats, Mask
from ld50.families.bands.proof.lane import SLACK, Lane
from ld50.kernels.band import ACCEPTED, ALL, Rule
from ld50.kernels.compiling import inner_kernel, kernel

Box = tuple[float, float, float, float]
"""The least and the greatest mean, and the least and the greatest variance."""


def smoothing_needs(lane: Lane, most: int) -> Floats:
    """Bound, for each of the incident's samples, the alterations that bring it inside the band."""
    needs = np.where(lane.breaches != 0, most + 1.0, 0.0)
    limits = lane.least, lane.greatest
    _fill_needs(lane.rule, lane.width, lane.values, limits, lane.free, lane.sure, most, needs)
    return needs


@kernel
def _fill_needs(
    rule: Rule,
    width: float,
    values: Floats,
    limits: tuple[Floats, Floats],
    free: Mask,
    sure: Mask,
    most: int,
    needs: Floats,
) -> None:
    start, boxes = len(values) - len(needs), np.empty((len(values), 4))
    for altered in range(most + 1):
        box, is_done = (values[0], values[0], 0.0, 0.0), True
        if altered:
            box = (min(values[0], limits[0][0]), max(values[0], limits[1][0]), 0.0, 0.0)
        for t in range(1, len(values)):
            x, least, greatest = values[t], limits[0][t], limits[1][t]
            fewer = boxes[t, 0], boxes[t, 1], boxes[t, 2], boxes[t, 3]
            boxes[t, 0], boxes[t, 1], boxes[t, 2], boxes[t, 3] = box
            is_gated = rule.learns != ALL and t >= rule.size
            may_pass = _is_inside(rule, x, box[0], box[1], _reach(width, box, 1))
            if t >= start and needs[t - start] > altered:
                needs[t - start] = altered if may_pass else needs[t - start]
                is_done &= may_pass
            after = _stepped(rule, width if is_gated else math.inf, box, x, x)
            if is_gated and rule.learns == ACCEPTED and not sure[t]:
                if not may_pass:
                    after = box
                elif not _is_inside(rule, x, box[1], box[0], _reach(width, box, -1)):
                    after = _hull(after, box)
            if altered and least <= greatest:
                limit = math.inf if free[t] or t < rule.size else width
                after = _hull(after, _stepped(rule, limit, fewer, least, greatest))
                if rule.learns == ACCEPTED:
                    after = _hull(after, fewer)
            box = after
        if is_done:
            return


@inner_kernel
def _reach(width: float, box: Box, sign: int) -> float:
    """Give the band's greatest half-width, or with a sign of -1 its least."""
    rounding = 1e-13 * max(abs(box[0]), abs(box[1]))
    reach = width * math.sqrt(box[3] if sign > 0 else box[2])
    return max(reach * (1 + sign * SLACK) + sign * rounding, 0.0)


@inner_kernel
def _is_inside(rule: Rule, x: float, low: float, high: float, reach: float) -> bool:
    is_low, is_high = x < low - reach, x > high + reach
    return not ((rule.watches_low and is_low) or (rule.watches_high and is_high))


@inner_kernel
def _stepped(rule: Rule, width: float, box: Box, least: float, greatest: float) -> Box:
    """Enclose the states after a value between these limits, clipped to a band of this width."""
    wide = narrow = math.inf
    if width < math.inf:
        wide, narrow = _reach(width, box, 1), _reach(width, box, -1)
    up, least_up = (wide, narrow) if rule.watches_high else (math.inf, math.inf)
    down, least_down = (wide, narrow) if rule.watches_low else (math.inf, math.inf)
    rise = min(max(greatest - box[1], -least_down), up)
    fall = max(min(least - box[0], least_up), -down)
    farthest = max(min(greatest - box[0], up), min(box[1] - least, down), 0.0)
    nearest = max(min(least - box[1], least_up), min(box[0] - greatest, least_down), 0.0)
    alpha = rule.alpha
    return (
        box[0] + alpha * fall,
        box[1] + alpha * rise,
        (1 - alpha) * (box[2] + alpha * nearest * nearest),
        (1 - alpha) * (box[3] + alpha * farthest * farthest),
    )


@inner_kernel
def _hull(one: Box, other: Box) -> Box:
    return (
        min(one[0], other[0]),
        max(one[1], other[1]),
        min(one[2], other[2]),
        max(one[3], other[3]),
    )
