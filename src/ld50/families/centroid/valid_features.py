"""The features that a valid record can have, and projections onto them."""

from typing import NamedTuple

import numpy as np

from ld50.core.arrays import Floats, Ints, Mask
from ld50.kernels.centroid import distance
from ld50.kernels.compiling import kernel

_HALVINGS = 18


class ValidFeatures(NamedTuple):
    """A box, where integer features lie on a lattice and each one-hot group has one high."""

    low: Floats
    high: Floats
    origin: Floats
    step: Floats
    """The lattice is `origin` plus multiples of this. 0 for a continuous feature."""
    group: Ints
    """The categorical column that the feature is an indicator of, counted from 0; or -1."""

    @classmethod
    def free(cls, width: int) -> "ValidFeatures":
        """Allow every point."""
        unbounded, zeros = np.full(width, np.inf), np.zeros(width)
        return cls(-unbounded, unbounded, zeros, zeros, np.full(width, -1))

    def contains_ball(self, centre: Floats, radius: float) -> bool:
        """Say whether every point of the ball is valid."""
        inside = (self.low <= centre - radius) & (centre + radius <= self.high)
        return bool((inside & (self.step == 0) & (self.group < 0)).all())

    def only(self, features: Mask) -> "ValidFeatures":
        """Keep the chosen features."""
        return ValidFeatures(*(array[features] for array in self))  # type: ignore[arg-type]


@kernel
def snap(domain: ValidFeatures, start: Floats, end: Floats, share: float) -> Floats:
    """Give the valid point nearest to the one `share` of the way from `start` to `end`."""
    low, high, origin, step, group = domain
    point, groups = np.empty(len(start)), 0
    for k in range(len(point)):
        value = start[k] + share * (end[k] - start[k])
        if step[k] > 0:
            value = origin[k] + step[k] * np.rint((value - origin[k]) / step[k])
        point[k] = value if group[k] >= 0 else min(max(value, low[k]), high[k])
        groups = max(groups, group[k] + 1)
    if groups:
        _choose_categories(domain, point, groups)
    return point


@kernel
def _choose_categories(domain: ValidFeatures, point: Floats, groups: int) -> None:
    """Set each one-hot group of the point to its nearest category, in place."""
    low, high, _, _, group = domain
    chosen, savings = np.full(groups, -1), np.full(groups, -np.inf)
    for k in range(len(point)):
        if group[k] >= 0:
            saving = (point[k] - low[k]) ** 2 - (point[k] - high[k]) ** 2
            if saving > savings[group[k]]:
                chosen[group[k]], savings[group[k]] = k, saving
            point[k] = low[k]
    for k in chosen:
        if k >= 0:
            point[k] = high[k]


@kernel
def project_into_ball(domain: ValidFeatures, centre: Floats, radius: float, aim: Floats) -> Floats:
    """Give a valid point of the ball near `aim` or, if none is found, one outside the ball.

    The valid point nearest to a mix of the centre and the aim is the best at its own distance
    from the centre, and that distance grows with the aim's share. So the share is bisected.
    """
    inner, outer = 0.0, min(1.0, radius / distance(aim, centre))
    point = snap(domain, centre, aim, outer)
    while distance(point, centre) <= radius:
        if outer == 1 or distance(point, centre) >= radius * (1 - 1e-12):
            return point
        inner, outer = outer, min(1.0, 2 * outer)
        point = snap(domain, centre, aim, outer)
    excess = distance(point, centre) / radius - 1
    if inner == 0 and excess < 1e-6:  # only rounding is in the way
        for pullback in (2.0, 8.0):
            nearer = snap(domain, centre, aim, outer * (1 - pullback * excess))
            if distance(nearer, centre) <= radius:
                return nearer
    for _ in range(_HALVINGS):
        middle = (inner + outer) / 2
        if distance(snap(domain, centre, aim, middle), centre) <= radius:
            inner = middle
        else:
            outer = middle
    point = snap(domain, centre, aim, inner)
    _use_up_room(domain, centre, radius, point, snap(domain, centre, aim, min(1.0, 2 * outer)))
    return point


@kernel
def _use_up_room(
    domain: ValidFeatures, centre: Floats, radius: float, point: Floats, far: Floats
) -> None:
    """Move `point` towards `far`, in the room that a discrete feature's jump left in the ball."""
    room = (radius * (1 - 1e-12)) ** 2 - distance(point, centre) ** 2
    for k in range(len(point)):
        if room > 0 and domain.group[k] < 0 and far[k] != point[k]:
            used = (point[k] - centre[k]) ** 2
            reach = np.sqrt(room + used)
            move = min(max(far[k], centre[k] - reach), centre[k] + reach) - point[k]
            if domain.step[k] > 0:
                move = domain.step[k] * np.trunc(move / domain.step[k] * (1 + 1e-15))
            point[k] += move
            room += used - (point[k] - centre[k]) ** 2
