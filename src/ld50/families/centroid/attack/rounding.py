"""Rounding a long walk's records to few digits, so that a report can store them compactly.

A dose is a whole number, so a walk has up to one record to spare. That is spent on a wider margin
inside the ball, within which the records are rounded. Few cells then change between records.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ld50.core.arrays import Floats, Mask
from ld50.families.centroid.attack.nearest_out import CELL_MARGIN
from ld50.families.centroid.displacement import Attacker, Path, Walk
from ld50.kernels.centroid import NEAREST

ToRows = Callable[[Floats], Floats]
"""From points in the detector's features to the records that have them."""


def with_widest_margin(walk: Walk, attacker: Attacker, attack: Path) -> tuple[Path, float]:
    """An attack no longer than this one, and how far its points may move."""
    if walk.window.rule == NEAREST:  # slow to plan again, and it keeps a margin of its own
        return attack, max(walk.margin, CELL_MARGIN * walk.radius) / 2
    margin = walk.radius / (2 * len(attack))
    while margin > walk.margin:
        if (wider := attacker(replace(walk, margin=margin), len(attack))).arrived:
            return wider, margin
        margin /= 3
    return attack, walk.margin


def rounded_rows(
    points: Floats, margin: float, radius: float, to_rows: ToRows, whole: Mask
) -> Floats:
    """The points' records, each column not `whole` rounded to multiples of a power of two."""
    # Errors along the radius mostly cancel. Those across it add up over the columns.
    step = min(margin / 2, np.sqrt(3 * margin * radius / points.shape[1]))
    rows, ends = to_rows(points), points[[0, -1]]
    steps = np.abs(to_rows(ends + step) - to_rows(ends)).min(axis=0)
    free = ~whole & np.isfinite(steps) & (steps > 0)
    units = 2 ** np.floor(np.log2(steps[free]))
    rows[:, free] = np.round(rows[:, free] / units) * units
    return rows
