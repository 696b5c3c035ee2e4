"""Spreading compiled loops, which release the GIL, over the cores that this process may use."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_WORTH_THREADS = 2**16
_PARTS_PER_THREAD = 8


def thread_count() -> int:
    """The least limit on BLAS and OpenMP, as `OMP_NUM_THREADS` or threadpoolctl sets it."""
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
    step = 1 + count // (threads * _PARTS_PER_THREAD)
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, [slice(start, start + step) for start in range(0, count, step)]))
