"""A small second process that ends the command when Ctrl-C or SIGTERM cannot.

Python answers a signal only between two statements, so one long call into compiled code would
delay it, and one that holds the interpreter's lock would silence every other thread too. But the
signal's number is written to a pipe at once. The watchdog reads it, gives the command a moment to
stop by itself, and otherwise delivers the finished results in its place and ends it.

This file is also the watchdog's script, so at its top it imports the standard library only.
"""

import ctypes
import io
import os
import pickle
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

GRACE_SECONDS = 2.0
"""How long the command has to answer a signal."""
DELIVERY_SECONDS = 30.0
"""How long it then has to write what it finished."""
_EXIT_CODE = 3
"""Incomplete. It is also the number of SIGQUIT, whose handler is the C library's `_exit`."""

_results: IO[bytes] | None = None
_turn: int | None = None
"""A pipe that holds one byte. The process that reads it delivers the results."""


@contextmanager
def watching() -> Iterator[None]:
    """Keep a watchdog over this process, which must be the command's own."""
    global _results, _turn
    (signals, wakeup), (_turn, offer) = os.pipe(), os.pipe()
    os.write(offer, b".")
    os.set_blocking(wakeup, False)
    libc = ctypes.CDLL(None)
    libc.signal(signal.SIGQUIT, libc._exit)
    signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
    os.register_at_fork(after_in_child=_leave_signals_alone)
    # After a sudden exit, multiprocessing's own helper cleans up. It need not say so.
    filters = [os.environ.get("PYTHONWARNINGS"), "ignore:resource_tracker"]
    os.environ["PYTHONWARNINGS"] = ",".join(filter(None, filters))
    command = [sys.executable, "-P", __file__, *map(str, (os.getpid(), signals, _turn))]
    watchdog = subprocess.Popen(
        command,
        bufsize=0,
        stdin=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        pass_fds=(signals, _turn),
        start_new_session=True,  # Ctrl-C is not meant for it
    )
    _results = watchdog.stdin
    try:
        yield
    finally:
        watchdog.kill()
        watchdog.wait()


def deliver_with(deliver: Callable[[dict[int, Any]], object] | None) -> None:
    """Give the watchdog a picklable function that delivers the results kept from now on."""
    keep(None, deliver)


def keep(number: int | None, result: Any) -> None:
    """Give the watchdog a copy of a finished result."""
    if _results:
        with suppress(Exception):  # the command can do without the copy
            _results.write(pickle.dumps((number, result)))


def take_over_delivery() -> None:
    """Tell the watchdog that the command has stopped. If that is too late, wait to be ended."""
    global _turn
    if _turn is not None:
        os.read(_turn, 1)
        _turn = None


def end_children(parent: int) -> None:
    """End every process that the command started, but for the caller."""
    import psutil

    for child in psutil.Process(parent).children(recursive=True):
        if child.pid != os.getpid():
            with suppress(psutil.Error):
                child.terminate()


def _leave_signals_alone() -> None:
    """Keep a signal to a process that the user's code forks from counting as the command's."""
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _watch(command: int, signals: int, turn: int) -> None:
    """Wait for a signal to the command, and end the command if it does not stop in time."""
    received, deadline = bytearray(), None
    while deadline is None or time.monotonic() < deadline:
        ready = select.select([0, signals], [], [], 0.1)[0]
        if os.getppid() != command:
            return
        if 0 in ready:
            received += os.read(0, 2**20)
        if signals in ready and {signal.SIGINT, signal.SIGTERM} & {*os.read(signals, 64)}:
            deadline = deadline or time.monotonic() + GRACE_SECONDS
    if not (my_turn := select.select([turn], [], [], 0)[0] and os.read(turn, 1)):
        deadline += DELIVERY_SECONDS
        while time.monotonic() < deadline and os.getppid() == command:
            time.sleep(0.1)
    if os.getppid() == command:
        try:
            end_children(command)
            if my_turn:
                _deliver(io.BytesIO(received))
        finally:
            show_cursor = "\x1b[?25h\n" if sys.stderr.isatty() else ""  # a progress bar hid it
            with suppress(OSError):
                print(f"{show_cursor}Interrupted.", file=sys.stderr, flush=True)
            os.kill(command, _EXIT_CODE)


def _deliver(received: IO[bytes]) -> None:
    """Deliver the results that the command sent, with the last function that it gave."""
    from ld50.cli.console import say_error
    from ld50.core.errors import InputError

    results: dict[Any, Any] = {}
    with suppress(Exception):  # the stream ends, perhaps in the middle of a result
        while True:
            number, result = pickle.load(received)
            if number is None:
                results.clear()
            results[number] = result
    if deliver := results.pop(None, None):
        try:
            deliver(results)
        except InputError as error:
            say_error(error)


if __name__ == "__main__":
    _watch(*map(int, sys.argv[1:]))
