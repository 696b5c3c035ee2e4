"""Running jobs in worker processes on this machine, through joblib's process pool (loky).

The workers are spawned, never forked, and do not import the user's script.
"""

import math
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from multiprocessing import Pipe, resource_tracker
from operator import length_hint
from pathlib import Path
from typing import Any

import joblib
from joblib.externals.loky import ProcessPoolExecutor, process_executor

from ld50.core.scratch import keep_folders_in, private_folder
from ld50.engine.parallel.pickling import Answer, PackedJob

_ONE_THREAD = dict.fromkeys(
    [f"{name}_NUM_THREADS" for name in ("OMP", "OPENBLAS", "MKL", "NUMBA")]
    + ["VECLIB_MAXIMUM_THREADS", "LOKY_MAX_CPU_COUNT"],
    "1",
)

_job: PackedJob
"""Set in a worker only."""


@contextmanager
def worker_pool(
    job: PackedJob, workers: int, numbers: Iterator[int], receive: Callable[[Answer], None]
) -> Iterator[list[BaseException]]:
    """Have workers take jobs from `numbers`, a list's iterator. Yield a list of their errors.

    A worker takes a job only once it is ready, so the caller can take from `numbers` too and never
    waits for one to start. `receive` is called from another thread. Leaving kills the workers.
    """
    errors: list[BaseException] = []

    def take_next(spared: int, finished: Future[Answer | None]) -> None:
        try:
            if answer := finished.result():
                receive(answer)
            if length_hint(numbers) > spared and (number := next(numbers, None)) is not None:
                pool.submit(_run, number).add_done_callback(partial(take_next, spared))
        except BaseException as error:
            errors.append(error)

    with ExitStack() as undo:
        file = undo.enter_context(private_folder("ld50-job-")) / "job"
        joblib.dump(job, file)
        parent_alive, _ = map(undo.enter_context, Pipe(duplex=False))
        pool = ProcessPoolExecutor(
            workers, initializer=_start_worker, initargs=(file, parent_alive), env=_ONE_THREAD
        )
        undo.callback(pool.shutdown, kill_workers=True)
        with _ctrl_c_blocked():
            # While many jobs are left, each worker has a second one queued, so that it never idles.
            for spared in [0] * workers + [4 * workers] * workers:
                pool.submit(_ready).add_done_callback(partial(take_next, spared))
        yield errors


@contextmanager
def _ctrl_c_blocked() -> Iterator[None]:
    """Hold Ctrl-C back. New workers inherit that, and so print no traceback while they start."""
    with ExitStack() as undo:
        if os.name == "posix":
            resource_tracker.ensure_running()  # now, because its start unblocks the signal
            before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            undo.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
        yield


def _start_worker(file: Path, parent_alive: Any) -> None:
    global _job
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to answer
    os.dup2(2, 1)  # what a detector prints is no result
    threading.Thread(target=_exit_with_parent, args=[parent_alive], daemon=True).start()
    keep_folders_in(file.parent)
    # loky takes a worker's caches for a leak and replaces it, and has no public setting for that.
    process_executor._MAX_MEMORY_LEAK_SIZE = math.inf
    _job = joblib.load(file, mmap_mode="c")


def _exit_with_parent(parent_alive: Any) -> None:
    with suppress(EOFError, OSError):
        parent_alive.recv()
    os._exit(0)


def _ready() -> None:
    """Unpack the job, which imports its libraries."""
    _job.unpacked  # noqa: B018


def _run(number: int) -> Answer:
    return _job.run(number)
