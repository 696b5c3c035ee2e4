"""Jobs on an existing Dask cluster."""

import threading
import uuid
import warnings
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any

import numpy as np

from ld50.core.errors import InputError, first_line
from ld50.engine.jobs.parcels import installation, unpack

_CONNECT_SECONDS, _POLL_SECONDS = 10, 0.1
_SENDINGS = 3
# A Dask worker may have threads, but detectors are seeded through the global generators.
_ONE_JOB_AT_A_TIME = threading.Lock()


class Cluster:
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
        parts: list[memoryview],
        missing: Callable[[], list[int]],
        receive: Callable[[int, Any], None],
        waiting: Callable[[], None],
    ) -> None:
        """Dask repeats a dead worker's jobs. Data that died with all its holders is sent again."""
        for _ in range(_SENDINGS):
            with suppress(CancelledError, OSError):
                if self._client.status == "running":
                    return self._send(_Parcel(parts), missing(), receive, waiting)
        warnings.warn("The Dask cluster was lost. The work goes on here.", stacklevel=1)
        return None

    def close(self) -> None:
        self._client.close()

    def _send(
        self,
        parcel: "_Parcel",
        numbers: list[int],
        receive: Callable[[int, Any], None],
        waiting: Callable[[], None],
    ) -> None:
        from distributed import as_completed

        client, pause = self._client, threading.Event().wait
        if not client.nthreads():
            warnings.warn("The Dask cluster has no worker. Waiting for one.", stacklevel=1)
        while not client.nthreads():
            waiting()
            pause(_POLL_SECONDS)
        sent = client.scatter(parcel, broadcast=True, hash=False)
        futures = client.map(_answer, numbers, parcel=sent, key=f"ld50-{uuid.uuid4().hex}")
        finished = as_completed(futures, loop=client.loop)
        try:
            while not finished.is_empty():
                for future in finished.next_batch(block=False):
                    receive(*future.result())
                waiting()
                pause(_POLL_SECONDS)
        finally:
            for future in (sent, *futures):
                future.release()


class _Parcel:
    """A worker holds it, and the job once unpacked, for as long as the jobs last."""

    def __init__(self, parts: list[Any], made_by: dict[str, str] | None = None) -> None:
        self._parts = [np.frombuffer(part, np.uint8) for part in parts]
        self._made_by = made_by or installation()
        self._job: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Parcel, (self._parts, self._made_by)

    def __sizeof__(self) -> int:
        return sum(part.nbytes for part in self._parts)

    def job(self) -> Any:
        for name, own in installation().items():
            if own != self._made_by.get(name):
                raise InputError(
                    f"A Dask worker has {name} {own}, and this machine {self._made_by.get(name)}. "
                    "Install the same on both."
                )
        if self._job is None:
            self._parts = [part.copy() for part in self._parts]  # aligned and writable
            try:
                self._job = unpack(self._parts)
            except ImportError as error:
                raise InputError(f"A Dask worker lacks a package: {error}. Install it.") from None
        return self._job


def _answer(number: int, parcel: _Parcel) -> tuple[int, Any]:
    with _ONE_JOB_AT_A_TIME:
        return number, parcel.job()(number)
