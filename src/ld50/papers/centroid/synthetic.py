"""Figures 1(a) and 1(c), on points drawn from the unit ball."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from ld50.core.arrays import Floats
from ld50.core.progress import Progress
from ld50.families.centroid import paper
from ld50.papers.centroid.measuring import Setting, attack
from ld50.papers.results import mean_of_all

RADIUS, TARGET_DISTANCE = 1.0, 3.0
WINDOWS = (25, 50, 100, 200)
DIMENSIONS = (2, 4, 8, 16, 32, 100)
DOSES = ["greedy", "at_least", "at_most"]

_DRAWN_POINTS = 7


def ball_setting(window: int, dimension: int, seed: int) -> Setting:
    """The paper's set-up: uniform points in the unit ball, and the target (3, 0, ..., 0)."""
    rng = np.random.default_rng([seed, window, dimension])
    points: Floats = rng.normal(size=(window, dimension))
    lengths = rng.uniform(size=window) ** (1 / dimension)
    points *= (lengths / np.linalg.norm(points, axis=1))[:, None]
    return Setting("nearest", points, TARGET_DISTANCE * np.eye(dimension)[0], RADIUS)


def voronoi_step(seed: int) -> Any:
    """Figure 1(a): the points of one greedy step in the plane, each with its role."""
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
    """The doses of each data set, in records."""
    cases = list(product(windows, dimensions, seeds))
    runs = []
    for done, (window, dimension, seed) in enumerate(cases):
        progress(f"Attacking {window} points in {dimension} dimensions", done, len(cases))
        doses = attack(ball_setting(window, dimension, seed), seed).doses
        runs.append({"window": window, "dimension": dimension, "seed": seed} | doses)
    return pd.DataFrame(runs)


def dimension_table(runs: Any) -> Any:
    """Figure 1(c): records per window point, as the mean and spread over the data sets."""
    efforts = runs[DOSES].div(runs["window"], axis=0).groupby([runs["window"], runs["dimension"]])
    return efforts.agg(mean_of_all).join(efforts.std().add_suffix("_sd")).reset_index()
