"""Worker processes on this machine.

They are plain subprocesses, not a pool's: they never import the user's script, they end with their
parent even if it is killed, and they leave no file behind. All map one nameless file with the job
and its data. From another, they and the parent each read the next job's number.
"""

import mmap
import os
import pickle
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from typing import IO, Any

from ld50.engine.jobs.parcels import unpack

_NUMBER_BYTES = 8
_ONE_THREAD = dict.fromkeys(
    [f"{name}_NUM_THREADS" for name in ("OMP", "OPENBLAS", "MKL", "NUMBA")]
    + ["VECLIB_MAXIMUM_THREADS", "LOKY_MAX_CPU_COUNT"],
    "1",
)
# Ctrl-C reaches the workers too, but it is the parent's to answer.
_START = (
    "import sys; sys.path[:] = sys.argv[4:];"
    "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN);"
    f"from {__name__} import serve; serve(*map(int, sys.argv[1:4]))"
)


class Processes:
    """`receive` is called, from other threads, with each job's number and answer."""

    def __init__(
        self, parts: list[memoryview], numbers: list[int], receive: Callable[[int, Any], None]
    ) -> None:
        self._receive = receive
        self._workers: list[tuple[subprocess.Popen[bytes], threading.Thread]] = []
        with ExitStack() as files:
            self._parcel = files.enter_context(tempfile.TemporaryFile())
            self._numbers = files.enter_context(tempfile.TemporaryFile())
            _write(self._parcel, parts)
            self._numbers.write(b"".join(number.to_bytes(_NUMBER_BYTES) for number in numbers))
            self._numbers.seek(0)
            self._files = files.pop_all()

    def start_worker(self) -> None:
        reading, writing = os.pipe()
        answers = os.fdopen(reading, "rb")
        self._files.enter_context(answers)
        shared = self._parcel.fileno(), self._numbers.fileno(), writing
        try:
            process = subprocess.Popen(
                [sys.executable, "-u", "-c", _START, *map(str, shared), *map(str, sys.path)],
                stdin=subprocess.PIPE,
                stdout=2,  # what a detector prints is no result
                pass_fds=shared,
                env=os.environ | _ONE_THREAD,
            )
        finally:
            os.close(writing)
        listener = threading.Thread(target=self._listen, args=[answers], daemon=True)
        listener.start()
        self._workers.append((process, listener))

    def unclaimed(self) -> Iterator[int]:
        return _claimed_from(self._numbers.fileno())

    @property
    def busy(self) -> bool:
        return any(listener.is_alive() for _, listener in self._workers)

    @property
    def failed(self) -> bool:
        return any(process.wait() for process, listener in self._workers if not listener.is_alive())

    def close(self) -> None:
        for process, _ in self._workers:
            process.kill()
        for process, listener in self._workers:
            process.communicate()
            listener.join(1)  # a detector's own child may hold the pipe open
        self._files.close()

    def _listen(self, answers: IO[bytes]) -> None:
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                self._receive(*pickle.load(answers))


def serve(parcel: int, numbers: int, answers: int) -> None:
    """A worker's life. After an error the parent repeats the job, and so meets the error itself."""
    threading.Thread(target=_end_with_parent, args=[os.dup(0)], daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    try:
        job, pipe = unpack(_read(parcel)), os.fdopen(answers, "wb")
        for number in _claimed_from(numbers):
            pickle.dump((number, job(number)), pipe)
            pipe.flush()
        os._exit(0)  # waits for none of a detector's threads
    except Exception:
        if os.environ.get("LD50_DEBUG"):
            traceback.print_exc()
        os._exit(1)


def _end_with_parent(lifeline: int) -> None:
    os.read(lifeline, 1)
    os._exit(0)


def _claimed_from(numbers: int) -> Iterator[int]:
    """The processes share one position in the file, so each number is read once."""
    while claimed := os.read(numbers, _NUMBER_BYTES):
        yield int.from_bytes(claimed)


def _write(file: IO[bytes], parts: list[memoryview]) -> None:
    """Each part at a page's start, then where they lie, then where that list begins."""
    spans = []
    for part in parts:
        start = file.seek(-file.tell() % mmap.PAGESIZE, os.SEEK_CUR)
        spans.append(slice(start, start + file.write(part)))
    file.write(pickle.dumps(spans) + file.tell().to_bytes(_NUMBER_BYTES))
    file.flush()


def _read(file: int) -> list[memoryview]:
    memory = memoryview(mmap.mmap(file, 0, access=mmap.ACCESS_COPY))
    return [
        memory[span] for span in pickle.loads(memory[int.from_bytes(memory[-_NUMBER_BYTES:]) :])
    ]
