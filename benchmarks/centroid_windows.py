"""The synthetic set-up of Kloft and Laskov's Figure 1(c), for the centroid benchmarks."""

import numpy as np

from ld50.core.arrays import Floats


def unit_ball(size: int, dimensions: int, within: int, seed: int) -> tuple[Floats, Floats]:
    """A window in the unit ball and a target 3 away, turned into `within` dimensions."""
    rng = np.random.default_rng(seed)
    # Dropping two coordinates of a uniform point on a sphere leaves a uniform one in the ball.
    sphere = rng.normal(size=(size, dimensions + 2))
    window = sphere[:, :dimensions] / np.linalg.norm(sphere, axis=1, keepdims=True)
    axes = np.linalg.qr(rng.normal(size=(within, dimensions)))[0].T
    return window @ axes, 3 * axes[0]
