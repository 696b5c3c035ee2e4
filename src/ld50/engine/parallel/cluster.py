"""Running jobs on an existing Dask cluster."""

import threading
import uuid
import warnings
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress

from ld50.core.errors import InputError, first_line
from ld50.engine.parallel.pickling import Answer, PackedJob

_CONNECT_SECONDS, _POLL_SECONDS = 10, 0.1
_SENDINGS = 3
# A Dask worker may have threads, but detectors are seeded through the global generators.
_ONE_JOB_AT_A_TIME = threading.Lock()


class Cluster:
    """A connection to a Dask scheduler."""

    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise InputError('A scheduler needs Dask: pip install "ld50[dask]".') from None
        try:
            self._client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, RuntimeError) as error:
            raise InputError(
                f"No Dask scheduler answers at {address} ({first_line(error)}). "
                "Give its address as tcp://HOST:PORT."
            ) from None

    def run(
        self,
        job: PackedJob,
        missing: Callable[[], list[int]],
        receive: Callable[[Answer], None],
        waiting: Callable[[], None],
    ) -> None:
        """Do the `missing` jobs, and call `waiting` now and then. A lost cluster leaves some.

        Dask repeats a dead worker's jobs. Data that died with all its holders is sent again.
        """
        for _ in range(_SENDINGS):
            with suppress(CancelledError, OSError):
                if self._client.status == "running":
                    return self._send(job, missing(), receive, waiting)
        warnings.warn("The Dask cluster was lost. The work goes on here.", stacklevel=1)
        return None

    def close(self) -> None:
        self._client.close()

    def _send(
        self,
        job: PackedJob,
        numbers: list[int],
        receive: Callable[[Answer], None],
        waiting: Callable[[], None],
    ) -> None:
        from distributed import as_completed

        client, pause = self._client, threading.Event().wait
        if not client.nthreads():
            warnings.warn("The Dask cluster has no worker. Waiting for one.", stacklevel=1)
        while not client.nthreads():
            waiting()
            pause(_POLL_SECONDS)
        sent = client.scatter(job, broadcast=True, hash=False)
        futures = client.map(_run, numbers, job=sent, key=f"ld50-{uuid.uuid4().hex}")
        finished = as_completed(futures, loop=client.loop)
        try:
            while not finished.is_empty():
                for future in finished.next_batch(block=False):
                    receive(future.result())
                waiting()
                pause(_POLL_SECONDS)
        finally:
            for future in (sent, *futures):
                future.release()


def _run(number: int, job: PackedJob) -> Answer:
    with _ONE_JOB_AT_A_TIME:
        return job.run(number)
