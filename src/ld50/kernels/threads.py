"""Spreading compiled loops, which release the GIL, over the cores that this process may use."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_WORTH_THREADS = 2**16
COPYING = 8
"""Work that only copies numbers counts as so many times smaller."""
_PARTS_PER_THREAD = 8


def thread_count() -> int:
    """Count the threads to use: the least limit on BLAS and OpenMP, as users set it."""
    return int(min((pool.num_threads or 1 for pool in _native_pools()), default=1))


@cache
def _native_pools() -> Any:
    return ThreadpoolController().lib_controllers


def in_parts(work: Callable[[slice], object], count: int, size: int) -> None:
    """Call `work` on slices that cover `count` items, which hold `size` numbers in all."""
    threads = thread_count() if size >= _WORTH_THREADS else 1
    if threads == 1:
        work(slice(0, count))
        return
    step = 1 + count // (threads * min(2 * size // _WORTH_THREADS, _PARTS_PER_THREAD))
    parts = iter([slice(start, start + step) for start in range(0, count, step)])

    def take_parts() -> None:
        for part in parts:
            work(part)

    with ThreadPoolExecutor(threads - 1) as pool:
        helpers = [pool.submit(take_parts) for _ in range(threads - 1)]
        take_parts()
    for helper in helpers:
        helper.result()
