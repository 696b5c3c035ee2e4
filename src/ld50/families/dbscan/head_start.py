"""On the first run, a second process compiles the proof's and the planner's largest kernels.

This one compiles the clean fit and the replay meanwhile, and then finds those in the cache.
"""

import atexit
import subprocess
import sys
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
from numba import typeof

from ld50.core.compiling import compilations
from ld50.core.threads import thread_count
from ld50.families.dbscan.chains import Sites, cheapest_chain
from ld50.families.dbscan.crossing import Shells, least_poison
from ld50.families.dbscan.lacks import Table, Zones, fill_poison
from ld50.families.dbscan.polish import polish
from ld50.families.dbscan.puzzle import Rows
from ld50.families.dbscan.terrain import Terrain

_START = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as own; own.compile_all()"


def start_if_compiling() -> None:
    if compilations.count and thread_count() > 1:
        _start()


def signatures() -> dict[Any, tuple[Any, ...]]:
    """In the order in which an audit needs them."""
    points, numbers, counts = np.empty((2, 2)), np.empty(2), np.empty(2, np.int64)
    marks, lacks = np.empty(2, bool), np.empty((2, 2), np.int64)
    rows, shells = Rows(points, numbers, counts, marks), Shells(counts, 1)
    table, zones = Table(lacks, np.empty((2, 2, 2))), Zones(points, points, marks)
    examples: dict[Any, tuple[Any, ...]] = {
        fill_poison: (table, rows, shells, 1.0, 1.0, zones, 1),
        least_poison: (shells, lacks, 1, 1),
        polish: (Terrain(*rows, numbers, numbers, 1, 1.0), points, numbers, True, 1),
        cheapest_chain: (Sites(*rows, marks, marks), 1.0, 1, True, 1),
    }
    return {kernel: tuple(map(typeof, example)) for kernel, example in examples.items()}


def compile_all() -> None:
    for kernel, signature in signatures().items():
        kernel.compile(signature)


@cache
def _start() -> None:
    silent = subprocess.DEVNULL
    with suppress(OSError):  # it only saves time
        command = [sys.executable, "-c", _START, *map(str, sys.path)]
        helper = subprocess.Popen(command, stdin=silent, stdout=silent, stderr=silent)
        atexit.register(helper.wait)
        atexit.register(helper.kill)
