"""Claim: under oldest-out, the centres that T records can reach form a ball.

Assumes no benign traffic.

Write each record as the centre plus a push of at most one radius. The centre is then linear in
the pushes, with weights of at least 0. So it lies within (the sum of the weights) of where it
would be with no pushes, and one constant push reaches any point of that ball. The least T whose
ball comes within a radius of the target is therefore the dose.
"""

import numpy as np

from ld50.core.arrays import Floats
from ld50.kernels.centroid import Window, distance, learn
from ld50.kernels.compiling import kernel


def first_reach(window: Window, target: Floats, radius: float, most: int) -> tuple[int, Floats]:
    """Give the fewest records, up to `most`, that hide the target, and their constant push."""
    unpushed = window.copy()
    weights = Window.of("oldest", np.zeros((window.capacity, 1)))
    records = _grow(unpushed, weights, target, radius, most)
    displacement = target - unpushed.centre
    return records, displacement / max(
        float(np.linalg.norm(displacement)) / radius, weights.centre[0]
    )


@kernel
def _grow(unpushed: Window, weights: Window, target: Floats, radius: float, most: int) -> int:
    """Advance the ball's centre and radius, a record at a time, until it is near enough."""
    for records in range(1, most):
        learn(unpushed, unpushed.centre.copy())
        learn(weights, weights.centre + 1)
        if distance(unpushed.centre, target) <= radius * (1 + weights.centre[0]):
            return records
    return most
