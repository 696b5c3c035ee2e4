"""A nearest-out walk in as few coordinates as it needs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ld50.core.arrays import Floats, Mask
from ld50.detectors.schedules.traffic import Traffic
from ld50.families.centroid.displacement import Attacker, Path, Walk
from ld50.families.centroid.valid_features import Space, snap
from ld50.kernels.centroid import Window

SPARE_DIMENSIONS = 32
"""Directions without data that the sideways attacker gets. More would gain almost nothing."""


@dataclass(frozen=True, eq=False)
class Frame:
    """What the walks to all targets share. `rows` holds the window and all benign traffic."""

    rows: Floats
    window: Window
    radius: float

    @cached_property
    def _varying(self) -> Mask:
        return np.asarray(self.rows.min(axis=0) < self.rows.max(axis=0))

    @cached_property
    def _span(self) -> Floats:
        """Orthonormal rows that span the window, over the varying features."""
        offsets = (self.window.points - self.window.centre)[:, self._varying]
        _, spreads, axes = np.linalg.svd(offsets, full_matrices=False)
        return np.asarray(axes[spreads > 1e-8 * self.radius])

    def narrow(self, attacker: Attacker, spare: int = 0) -> Attacker:
        """The attacker, working in the span of the data and target plus `spare` directions.

        Exact greedy steps never leave that span, but rounding errors would, and they grow.
        """

        def narrowed(walk: Walk, limit: int) -> Path:
            inner, lift = self._reduce(walk, spare)
            attack = attacker(inner, limit)
            return replace(attack, points=lift(attack.points))

        return narrowed

    def _reduce(self, walk: Walk, spare: int) -> tuple[Walk, Callable[[Floats], Floats]]:
        constant, space = self.rows[0], walk.space
        kept = self._varying | (walk.target != constant) | (space.group >= 0)
        kept |= np.abs(snap(space, constant, constant, 0.0) - constant) > walk.margin
        kept[np.flatnonzero(~kept & (space.low < space.high))[:spare]] = True
        points, target = np.compress(kept, walk.window.points, axis=1), walk.target[kept]
        origin, axes = walk.window.centre[kept], None
        if walk.unconstrained and walk.traffic.share == 1:
            axes = self._axes(kept, target - origin, spare, walk.traffic.seed)
        if axes is not None:
            points, target = (points - origin) @ axes.T, axes @ (target - origin)
        benign = points if walk.traffic.share == 1 else np.compress(kept, self.rows, axis=1)
        inner = replace(
            walk,
            window=Window.of("nearest", points),
            target=target,
            space=space.only(kept) if axes is None else Space.free(len(axes)),
            traffic=Traffic(benign, *walk.traffic[1:]),
        )

        def lift(found: Floats) -> Floats:
            whole = np.tile(constant, (len(found), 1))
            whole[:, kept] = found if axes is None else origin + found @ axes
            return whole

        return inner, lift

    def _axes(self, kept: Mask, to_target: Floats, spare: int, seed: int) -> Floats | None:
        """None where they would be no fewer than the features."""
        if len(self._span) + spare >= len(to_target):
            return None
        axes = np.zeros((len(self._span), len(to_target)))
        axes[:, self._varying[kept]] = self._span
        others = np.random.default_rng(seed).normal(size=(spare, len(to_target))) * self.radius
        for direction in (to_target, *others):
            for _ in range(2):  # the second pass removes the first one's rounding
                direction = direction - (axes @ direction) @ axes
            if (length := np.linalg.norm(direction)) > 1e-8 * self.radius:
                axes = np.vstack([axes, direction / length])
        return axes
