"""For each shell around a point, the least poison that the ball of a core point there needs."""

from typing import Any, NamedTuple

import numpy as np

from ld50.core.arrays import Floats, Ints, Mask
from ld50.families.dbscan.proof.capacity import capacity
from ld50.families.dbscan.proof.constraints import Rows, pose
from ld50.families.dbscan.proof.shells import (
    CLEAN_END,
    CLEAN_ON,
    NEVER,
    POISON_END,
    POISON_ON,
    Shells,
)
from ld50.kernels.compiling import inner_kernel, vector_kernel
from ld50.kernels.loops import count_below, squared_distance

_EFFORT: Any = np.int64(200_000)  # a plain int would make Numba compile `capacity` twice


class Zones(NamedTuple):
    """Balls in which no core point lies, each with a radius for each shell; 0 for none."""

    centres: Floats
    radii: Floats
    binds_clean: Mask
    """False for a zone that rules out poison only."""


class Table(NamedTuple):
    lacks: Ints
    fullest: Floats
    """For the two poison columns of each shell, a centre that seems to have that lack."""


@vector_kernel
def fill_poison(
    table: Table, rows: Rows, shells: Shells, gap: float, horizon: float, zones: Zones, alpha: int
) -> None:
    """Raise the poison columns. A lack already there stands while its centre is in no zone."""
    held = np.full(2, alpha)
    saturated = False
    for shell, number in enumerate(shells.number):
        near, far = number / shells.fineness, (number + 1) / shells.fineness
        for ends in (1, 0):
            column, centre = POISON_END if ends else POISON_ON, table.fullest[shell, ends]
            known = table.lacks[shell, column]
            if ends and far + 1 < gap:
                table.lacks[shell, column] = NEVER
            elif known == NEVER or not (
                np.isnan(centre[0]) or _is_ruled_out(centre, zones, shell, False)
            ):
                held[ends] = alpha - min(known, alpha)
            elif shell == len(shells.number) - 1 or (far + 1 > horizon if ends else saturated):
                # Beyond what was surveyed, or where the chain may as well end, nothing is claimed.
                table.lacks[shell, column], held[ends] = 0, alpha
            else:
                puzzle = pose(rows, near, far, zones.centres, zones.radii[shell], ends == 1)
                held[ends] = capacity(puzzle, alpha - max(known, 0), held[ends], _EFFORT, centre)
                table.lacks[shell, column] = alpha - held[ends] if held[ends] >= 0 else NEVER
            saturated = ends == 1 and table.lacks[shell, column] == 0
            held[ends] = max(held[ends], 0)


@vector_kernel
def fill_clean(
    table: Table, rows: Rows, own_lacks: Ints, may_end: Mask, shells: Shells, zones: Zones
) -> None:
    """Set the clean columns, from what each row's own ball lacks and whether it holds a goal."""
    for shell, number in enumerate(shells.number):
        near, far = number / shells.fineness, (number + 1) / shells.fineness
        going_on = ending = NEVER
        for row in range(count_below(rows.distance, near), len(own_lacks)):
            if rows.distance[row] > far:
                break
            # Further out than the first hop, the point before a goal row has ended the chain.
            if (rows.goal[row] and far > 1) or _is_ruled_out(rows.points[row], zones, shell, True):
                continue
            going_on = min(going_on, own_lacks[row])
            ending = min(ending, own_lacks[row]) if may_end[row] else ending
        table.lacks[shell, CLEAN_ON], table.lacks[shell, CLEAN_END] = going_on, ending
    table.lacks[-1, CLEAN_END] = 0


@inner_kernel
def _is_ruled_out(point: Floats, zones: Zones, shell: int, clean: bool) -> bool:
    for zone in range(len(zones.centres)):
        radius = zones.radii[shell, zone]
        applies = zones.binds_clean[zone] or not clean
        if applies and squared_distance(zones.centres, zone, point) < radius * radius:
            return True
    return False
