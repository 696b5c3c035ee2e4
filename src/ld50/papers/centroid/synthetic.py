"""Figures 1(a) and 1(c), on points drawn from the unit ball."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from ld50.core.arrays import Floats
from ld50.core.progress import Progress
from ld50.families.centroid import paper
from ld50.papers.centroid.measuring import Setting
from ld50.papers.measuring import mean_and_spread, with_progress

RADIUS, TARGET_DISTANCE = 1.0, 3.0
WINDOWS = (25, 50, 100, 200)
DIMENSIONS = (2, 4, 8, 16, 32, 100)
DOSES = ["greedy", "at_least", "at_most"]

_DRAWN_POINTS = 7


def ball_setting(window: int, dimension: int, seed: int) -> Setting:
    """Draw the paper's set-up: uniform points in the unit ball, and the target (3, 0, ..., 0)."""
    rng = np.random.default_rng([seed, window, dimension])
    points: Floats = rng.normal(size=(window, dimension))
    lengths = rng.uniform(size=window) ** (1 / dimension)
    points *= (lengths / np.linalg.norm(points, axis=1))[:, None]
    return Setting("nearest", points, TARGET_DISTANCE * np.eye(dimension)[0], RADIUS)


def voronoi_step(seed: int) -> Any:
    """List the points of one greedy step in the plane, each with its role, for Figure 1(a)."""
    setting = ball_setting(_DRAWN_POINTS, 2, seed)
    step = paper.greedy_step(setting.window, setting.target, RADIUS)
    points = [
        *(("evicted" if n == step.evicted else "window", *p) for n, p in enumerate(setting.window)),
        ("poison", *step.point),
        ("centre before", *setting.window.mean(axis=0)),
        ("centre after", *step.centre),
        ("target", *setting.target),
    ]
    return pd.DataFrame(points, columns=["role", "x", "y"])


def dimension_runs(
    seeds: range, windows: Sequence[int], dimensions: Sequence[int], progress: Progress
) -> Any:
    """Attack a data set for each window, dimension and seed. The doses are in records."""
    runs, stage = [], "Attacking {} points in {} dimensions"
    for case in with_progress(progress, stage, list(product(windows, dimensions, seeds))):
        doses = ball_setting(*case).attack(seed=case[-1])[0]
        runs.append(dict(zip(("window", "dimension", "seed"), case, strict=True)) | doses)
    return pd.DataFrame(runs)


def dimension_table(runs: Any) -> Any:
    """Average the records per window point over the data sets, for Figure 1(c)."""
    efforts = runs[DOSES].div(runs["window"], axis=0).groupby([runs["window"], runs["dimension"]])
    return mean_and_spread(efforts).reset_index()
