"""A lower bound for the MAD and the quantile band, from order statistics.

An edge reaches a value only if enough of the window lies beyond certain levels, and each
alteration adds one value to such a count. A value that is not free can be put beyond a level only
once the band has reached that level, which takes alterations of its own. Those are bounded by the
same argument, on a ladder of levels around the centre.
"""

import math

import numpy as np

from ld50.core.arrays import Floats, Ints
from ld50.families.bands.proof.lane import SLACK, Lane, window_maxima, window_sums
from ld50.kernels.band import CLIPPED, MAD

_RUNGS, _STAGES = 4, 4
"""The ladder's levels in a stage, and its stages. In one, a band can outgrow its values once."""
_CELLS = 96


def order_needs(lane: Lane, most: int) -> Floats:
    """Bound, for the first and the worst of the incident's breaches, the alterations to hide it."""
    run, breaching = lane.rule.consecutive, np.flatnonzero(lane.breaches)
    worst = int(np.abs(lane.breaches[breaching]).argmax())
    asked = np.union1d(breaching[:run], breaching[max(worst - run + 1, 0) : worst + 1])
    needs, counts = np.zeros(len(lane.breaches)), _Counts(lane, lane.start + asked)
    for place in asked.tolist():
        needs[place] = counts.need(lane.start + place, 1 if lane.breaches[place] > 0 else -1)
    return needs


class _Counts:
    """Counts the values of a lane's windows that lie beyond levels, and what more would cost."""

    def __init__(self, lane: Lane, asked: Ints) -> None:
        rule, self._starts = lane.rule, lane.starts
        self._rule, count = rule, rule.size + rule.includes_current
        self._beyond = count - (count // 2 if rule.statistic == MAD else math.ceil(rule.rank))
        """How many values must lie at or beyond the median, or a quantile, on its far side."""
        centre = np.median(lane.values[self._starts[lane.start] : lane.start])
        values, least, greatest = (v - centre for v in (lane.values, lane.least, lane.greatest))
        self._alterable, self._values = least <= greatest, values
        self._free = lane.free & self._alterable
        self._free |= (least < values) & (not rule.watches_low)
        self._free |= (greatest > values) & (not rule.watches_high)
        unknown = np.where(~lane.sure & (rule.learns == CLIPPED), np.inf, 0)
        self._top, self._bottom = values + unknown, values - unknown
        if rule.learns == CLIPPED:  # clipping may take a value beyond its limits
            least = -(greatest := np.where(self._alterable, np.inf, -np.inf))
        self._highest, self._lowest = (
            np.maximum(self._top, greatest),
            np.minimum(self._bottom, least),
        )
        self._rounding = 1e-13 * abs(centre)
        self._radii, self._costs = np.empty(0), np.empty((0, len(values)))
        if not self._free[self._alterable].all():
            self._climb(np.abs(values[asked]).max(), int(asked[0]))

    def need(self, t: int, side: int) -> float:
        """Bound the alterations that bring this side's edge out to the sample."""
        rule, window = self._rule, slice(self._starts[t], t)
        target = side * self._values[t] * (1 - SLACK) - self._rounding
        cost = _Window(self, window, side).cost
        if rule.width == 0:
            return float(cost(np.array([-np.inf]), np.array([target]), self._beyond)[0])
        # Each cell is a range for the median, or for the quantile on this side.
        grid = np.append(side * self._values[window], np.linspace(-abs(target), target, _CELLS))
        grid = np.unique(grid[grid <= target])
        low, high = np.append(-np.inf, grid), np.append(grid, np.inf)
        spread, nowhere = (target - high) / rule.width, np.full(len(low), np.inf)
        costs = [cost(-nowhere, low, self._beyond)]
        if rule.statistic == MAD:
            costs += [
                cost(high, nowhere, self._beyond),
                cost(high - spread, low + spread, self._beyond),
            ]
        else:
            costs += [
                cost(high - spread, nowhere, self._beyond),
                cost(high - spread, low, 2 * self._beyond),
            ]
        return float(np.max(costs, axis=0).min())

    def _climb(self, top: float, first_asked: int) -> None:
        """Bound, at each time, the alterations that bring an edge out to each level of a ladder."""
        rule, is_flat = self._rule, self._rule.width == 0
        growth = (1 + 2 * rule.width) * (1 + SLACK)
        rungs, stages = (1, 1) if is_flat else (_RUNGS, _STAGES)
        self._radii = (top * (1 - 2 * SLACK) - self._rounding) / growth ** (
            np.arange(rungs * stages) / rungs
        )
        self._costs = np.zeros((len(self._radii), len(self._values)))
        # Before this, a band is taken to be anywhere at no cost.
        begin = 0 if is_flat else max(0, int(self._starts[first_asked]) - (stages + 1) * rule.size)
        part, starts = slice(begin, None), np.maximum(self._starts[begin:] - begin, 0)
        known = (self._starts[part] >= begin) & (np.arange(begin, len(self._values)) >= rule.size)
        distances = np.maximum(self._top[part], -self._bottom[part])
        farthest = np.maximum(self._highest[part], -self._lowest[part])
        for rung in reversed(range(len(self._radii))):
            radius = self._radii[rung] / growth - self._rounding
            is_out = distances >= radius
            can_go = ~is_out & (farthest >= radius)
            need = self._beyond - rule.includes_current - window_sums(is_out, starts)
            free = window_sums(can_go & self._free[part], starts)
            earlier = np.zeros(len(need))
            if (
                is_flat
            ):  # it never leaves the range of its values, so the first to get there is free
                earlier[~np.logical_or.accumulate((need <= free) & known)] = np.inf
            elif rung + rungs < len(self._radii):
                inner = np.where(can_go, -self._costs[rung + rungs, part], -np.inf)
                earlier = -window_maxima(inner, starts)
            costs = _cost(need, window_sums(can_go, starts), free, earlier)
            self._costs[rung, part] = np.where(known, costs, 0)


class _Window:
    """The values that may be in one sample's window, turned so that it lies above the band."""

    def __init__(self, counts: _Counts, window: slice, side: int) -> None:
        def pair(upper: Floats, lower: Floats) -> tuple[Floats, Floats]:
            upper, lower = (upper, lower) if side > 0 else (-lower, -upper)
            return np.sort(upper), np.sort(lower)

        free = counts._values[window][counts._free[window]]
        self._held = pair(counts._top[window], counts._bottom[window])
        self._possible = pair(counts._highest[window], counts._lowest[window])
        self._free, self._extra = pair(free, free), counts._rule.includes_current
        costs = counts._costs[::-1, window][:, counts._alterable[window]]
        self._radii = counts._radii[::-1]
        self._earlier = np.append(0, costs.min(axis=1, initial=np.inf))

    def cost(self, below: Floats, above: Floats, count: int) -> Floats:
        """Bound the alterations that put so many values at or beyond each pair of levels."""

        def beyond(pair: tuple[Floats, Floats]) -> Ints:
            high = np.where(above < np.inf, len(pair[0]) - np.searchsorted(pair[0], above), 0)
            return high + np.where(below > -np.inf, np.searchsorted(pair[1], below, "right"), 0)

        held = beyond(self._held)
        need = np.where(below < above, count - self._extra - held, 0)
        earlier = self._earlier[np.searchsorted(self._radii, np.minimum(above, -below), "right")]
        free = len(self._free[0]) - beyond(self._free)
        return _cost(need, beyond(self._possible) - held, free, earlier)


def _cost(need: Floats, possible: Floats | Ints, free: Floats | Ints, earlier: Floats) -> Floats:
    """Bound the alterations for `need` more values, where all but the free wait for the band."""
    costs = np.where(need > free, np.maximum(need, earlier + need - free), need)
    return np.where(need <= 0, 0, np.where(need > possible, np.inf, costs))
