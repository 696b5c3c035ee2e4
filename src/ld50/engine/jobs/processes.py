"""Worker processes on this machine.

They are not a pool's: they never import the user's script, they end with their parent even if it
is killed, and they leave no file behind. From a nameless file, they and the parent each read the
next job's number. A fresh worker maps another, with the job and its data. A fork has them already.
"""

import gc
import logging
import mmap
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import Context
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, NoReturn

from ld50.engine.jobs.parcels import pack, unpack

Job = Callable[[int], Any]

STUCK_SECONDS = 10.0
_NUMBER_BYTES = 8
_ONE_THREAD = dict.fromkeys(
    [f"{name}_NUM_THREADS" for name in ("OMP", "OPENBLAS", "MKL", "NUMBA")]
    + ["VECLIB_MAXIMUM_THREADS", "LOKY_MAX_CPU_COUNT"],
    "1",
)
# Ctrl-C reaches the workers too, but it is the parent's to answer.
_START = (
    "import sys; sys.path[:] = sys.argv[5:];"
    "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN);"
    f"from {__name__} import serve; serve(*map(int, sys.argv[1:5]))"
)


def can_fork() -> bool:
    """A fork would wait for ever on a lock that another thread held, or for that thread's help."""
    # A progress bar's thread holds only its console, to which a fork never writes.
    threads = [t for t in threading.enumerate() if not type(t).__module__.startswith("rich.")]
    # Polars and macOS have threads that Python does not see.
    return sys.platform == "linux" and len(threads) == 1 and "polars" not in sys.modules


@dataclass(eq=False)
class _Fork:
    """With as much of `Popen` as is needed."""

    pid: int
    returncode: int | None = None
    _ticks: list[bytes] = field(default_factory=list)
    _progressed: float = field(default_factory=time.monotonic)

    def end_if_stuck(self) -> None:
        """Its jobs only compute, so one that uses no processor waits for a thread that it lacks."""
        with suppress(OSError):
            ticks = Path(f"/proc/{self.pid}/stat").read_bytes().rpartition(b")")[2].split()[11:13]
            if ticks != self._ticks:
                self._ticks, self._progressed = ticks, time.monotonic()
            elif time.monotonic() - self._progressed > STUCK_SECONDS:
                self.kill()

    def wait(self) -> int:
        if self.returncode is None:
            self.returncode = 0
            with suppress(ChildProcessError):  # where SIGCHLD is ignored, nothing is left to await
                self.returncode = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        return self.returncode

    def kill(self) -> None:
        if self.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)


class Processes:
    """`receive` is called, from other threads, with each job's number and answer."""

    def __init__(self, numbers: list[int], receive: Callable[[int, Any], None]) -> None:
        self._receive = receive
        self._processes: list[subprocess.Popen[bytes] | _Fork] = []
        self._listeners: list[threading.Thread] = []
        with ExitStack() as files:
            self._numbers = files.enter_context(tempfile.TemporaryFile())
            self._numbers.write(b"".join(number.to_bytes(_NUMBER_BYTES) for number in numbers))
            self._numbers.seek(0)
            self._lifeline, self._held_open = map(files.enter_context, _pipe())
            self._files = files.pop_all()

    def start(self, job: Job, count: int, fork: bool) -> None:
        parcel = None if fork else self._files.enter_context(_parcel_of(job))
        try:
            for _ in range(count):
                answers, writing = _pipe()
                self._files.enter_context(answers)
                with writing:
                    shared = self._numbers.fileno(), writing.fileno(), self._lifeline.fileno()
                    self._processes.append(
                        _spawn(parcel.fileno(), *shared) if parcel else self._fork(job, *shared)
                    )
                self._listeners.append(
                    threading.Thread(target=self._listen, args=[answers], daemon=True)
                )
        finally:
            for listener in self._listeners:  # only now, after the last fork
                listener.start()

    def unclaimed(self) -> Iterator[int]:
        return _claimed_from(self._numbers.fileno())

    @property
    def busy(self) -> bool:
        return any(listener.is_alive() for listener in self._listeners)

    def end_stuck_forks(self) -> None:
        for process in self._processes:
            if isinstance(process, _Fork):
                process.end_if_stuck()

    @property
    def failed(self) -> bool:
        workers = zip(self._processes, self._listeners, strict=True)
        return any(process.wait() for process, listener in workers if not listener.is_alive())

    def close(self) -> None:
        for process in self._processes:
            process.kill()
        for process in self._processes:
            process.wait()
        for listener in self._listeners:
            listener.join(1)  # a detector's own child may hold the pipe open
        self._files.close()

    def _listen(self, answers: IO[bytes]) -> None:
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                self._receive(*pickle.load(answers))

    def _fork(self, job: Job, *shared: int) -> _Fork:
        parent = os.getpid()
        try:
            # Python also counts the idle threads of numerical libraries, which a job does not use.
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                if pid := os.fork():
                    return _Fork(pid)
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            gc.freeze()  # the parent's garbage may own files, and is the parent's to collect
            logging.disable()
            sys.stdout = sys.stderr = open(2, "w", 1, closefd=False)  # noqa: SIM115
            self._held_open.close()
            Context().run(_work, lambda: job, *shared)  # the time limit is the parent's to keep
        finally:
            if os.getpid() != parent:  # whatever happens, the user's program must not run twice
                os._exit(1)


def _pipe() -> tuple[IO[bytes], IO[bytes]]:
    reading, writing = os.pipe()
    return os.fdopen(reading, "rb"), os.fdopen(writing, "wb")


def _spawn(*shared: int) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-u", "-c", _START, *map(str, shared), *map(str, sys.path)],
        stdin=subprocess.DEVNULL,
        stdout=2,  # what a detector prints is no result
        pass_fds=shared,
        env=os.environ | _ONE_THREAD,
    )


def serve(parcel: int, *shared: int) -> None:
    _work(lambda: unpack(_read(parcel)), *shared)


def _work(load: Callable[[], Job], *shared: int) -> NoReturn:
    """A worker's life. After an error the parent repeats the job, and so meets the error itself."""
    numbers, answers, lifeline = shared
    threading.Thread(target=_end_with_parent, args=[lifeline], daemon=True).start()
    try:
        job, pipe = load(), os.fdopen(answers, "wb")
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


@contextmanager
def _parcel_of(job: Job) -> Iterator[IO[bytes]]:
    """Each part at a page's start, then where they lie, then where that list begins."""
    with tempfile.TemporaryFile() as file:
        spans = []
        for part in pack(job):
            start = file.seek(-file.tell() % mmap.PAGESIZE, os.SEEK_CUR)
            spans.append(slice(start, start + file.write(part)))
        file.write(pickle.dumps(spans) + file.tell().to_bytes(_NUMBER_BYTES))
        file.flush()
        yield file


def _read(file: int) -> list[memoryview]:
    memory = memoryview(mmap.mmap(file, 0, access=mmap.ACCESS_COPY))
    return [
        memory[span] for span in pickle.loads(memory[int.from_bytes(memory[-_NUMBER_BYTES:]) :])
    ]
