"""One step of the greedy attack (Eq. 1): ld50 against a Clarabel solve for each cell."""

import time

import clarabel
import numpy as np
from centroid_windows import unit_ball
from scipy import sparse

from ld50.core.arrays import Floats
from ld50.families.centroid import paper

DIMENSIONS, REPEATS = 10, 5


def clarabel_step(window: Floats, target: Floats) -> tuple[float, float]:
    """The step's objective, and the seconds spent in Clarabel, without building its input."""
    size, offsets = len(window), window - window.mean(axis=0)
    settings, best, seconds = clarabel.DefaultSettings(), np.inf, 0.0
    settings.verbose = False
    cones = [clarabel.NonnegativeConeT(size - 1), clarabel.SecondOrderConeT(DIMENSIONS + 1)]
    curvature, ball = sparse.eye(DIMENSIONS, format="csc") / size, -np.eye(DIMENSIONS + 1)[:, 1:]
    for row, own in enumerate(offsets):
        rest, aim = np.delete(offsets, row, axis=0), target - window.mean(axis=0) + own / size
        matrix = sparse.csc_matrix(np.vstack([rest - own, ball]))
        limits = np.r_[np.sum((rest - own) * (rest + own), axis=1) / 2, np.eye(DIMENSIONS + 1)[0]]
        start = time.process_time()
        found = clarabel.DefaultSolver(curvature, -aim, matrix, limits, cones, settings).solve()
        seconds += time.process_time() - start
        if found.status == clarabel.SolverStatus.Solved:
            best = min(best, float(np.linalg.norm(aim - np.array(found.x) / size)))
    return best, seconds


def main() -> None:
    paper.trajectory("nearest", *unit_ball(10, 3, 3, seed=0), radius=1.0)  # loads the kernels
    print("| N | ld50, mean step | ld50, first step | Clarabel | Ratio | Objectives differ by |")
    print("| --- " * 6 + "|")
    for size in (100, 1000):
        window, target = unit_ball(size, DIMENSIONS, DIMENSIONS, seed=0)
        start = time.process_time()
        attacks = [paper.trajectory("nearest", window, target, radius=1.0) for _ in range(REPEATS)]
        mean = (time.process_time() - start) / sum(len(attack.poison) for attack in attacks)
        start = time.process_time()
        objective = paper.greedy_step(window, target, radius=1.0).objective
        first = time.process_time() - start
        expected, theirs = clarabel_step(window, target)
        print(
            f"| {size:,} | {1e3 * mean:.3f} ms | {1e3 * first:.1f} ms | {1e3 * theirs:,.0f} ms "
            f"| {theirs / mean:,.0f} | {abs(objective - expected):.0e} |"
        )


if __name__ == "__main__":
    main()
