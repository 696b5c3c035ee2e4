"""For each shell around a point, the least poison that the ball of a core point there needs."""

from typing import NamedTuple

import numpy as np

from ld50.core.arrays import Floats, Ints, Mask, inner_kernel, vector_kernel
from ld50.families.dbscan.capacity import Rows, capacity, pose
from ld50.families.dbscan.crossing import CLEAN_END, CLEAN_ON, NEVER, POISON_END, POISON_ON, Shells
from ld50.families.dbscan.loops import count_below, squared_distance

_EFFORT = 200_000
_MOST_NEIGHBOURS = 2000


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
def clean_lacks(rows: Rows, alpha: int) -> tuple[Ints, Mask]:
    """For each row that is no goal: what its own ball lacks, and whether that holds a goal row."""
    points, distance = rows.points, rows.distance
    lacks, touches = np.zeros(len(distance), np.int64), np.ones(len(distance), np.bool_)
    first = last = 0
    for row in range(len(distance)):
        while distance[first] < distance[row] - 1:
            first += 1
        while last < len(distance) and distance[last] <= distance[row] + 1:
            last += 1
        if rows.goal[row] or last - first > _MOST_NEIGHBOURS:
            continue
        weight, touches[row] = 0, False
        for other in range(first, last):
            if squared_distance(points, other, points[row]) <= 1:
                weight += rows.weight[other]
                touches[row] |= rows.goal[other]
        lacks[row] = max(alpha - weight, 0)
    return lacks, touches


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
    table: Table,
    rows: Rows,
    own: tuple[Ints, Mask],
    shells: Shells,
    horizon: float,
    zones: Zones,
) -> None:
    """Set the clean columns, from `clean_lacks`."""
    for shell, number in enumerate(shells.number):
        near, far = number / shells.fineness, (number + 1) / shells.fineness
        going_on = ending = NEVER
        for row in range(count_below(rows.distance, near), len(rows.distance)):
            if rows.distance[row] > far:
                break
            if _is_ruled_out(rows.points[row], zones, shell, True):
                continue
            if rows.goal[row]:
                ending = 0 if far <= 1 else ending  # further out, a point before it ends the chain
                continue
            going_on = min(going_on, own[0][row])
            if own[1][row] or far + 1 > horizon:
                ending = min(ending, own[0][row] if far + 1 <= horizon else 0)
        last = shell == len(shells.number) - 1
        table.lacks[shell, CLEAN_ON], table.lacks[shell, CLEAN_END] = (
            going_on,
            0 if last else ending,
        )


@inner_kernel
def _is_ruled_out(point: Floats, zones: Zones, shell: int, clean: bool) -> bool:
    for zone in range(len(zones.centres)):
        radius = zones.radii[shell, zone]
        applies = zones.binds_clean[zone] or not clean
        if applies and squared_distance(zones.centres, zone, point) < radius * radius:
            return True
    return False
