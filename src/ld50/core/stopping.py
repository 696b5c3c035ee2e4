"""Ending the work at Ctrl-C or at the time limit. Both raise KeyboardInterrupt."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)

_deadlines: ContextVar[tuple[list[float], ...]] = ContextVar("deadlines", default=())


def interrupted() -> bool:
    """Say whether Ctrl-C was pressed within the current `stopping_at`."""
    return [-math.inf] in _deadlines.get()


def stop_if_interrupted() -> None:
    """Raise KeyboardInterrupt if Ctrl-C was pressed."""
    if interrupted():
        raise KeyboardInterrupt


def stop_if_due() -> None:
    """Raise KeyboardInterrupt after Ctrl-C, or past the time limit."""
    if any(time.perf_counter() >= deadline for (deadline,) in _deadlines.get()):
        raise KeyboardInterrupt


@contextmanager
def stopping_at(moment: float = math.inf) -> Iterator[None]:
    """Make `stop_if_due` raise from this moment of `time.perf_counter`, or from a Ctrl-C.

    A Ctrl-C is remembered, because a detector may swallow it and Numba turns it into another
    error. Any error that follows it leaves the block as a KeyboardInterrupt.
    """
    deadline = [moment]

    def interrupt(*_: Any) -> None:
        deadline[0] = -math.inf
        raise KeyboardInterrupt

    with ExitStack() as undo:
        undo.callback(_deadlines.reset, _deadlines.set((*_deadlines.get(), deadline)))
        on_main_thread = threading.current_thread() is threading.main_thread()
        for number in STOP_SIGNALS:
            if on_main_thread and signal.getsignal(number) is signal.default_int_handler:
                undo.callback(signal.signal, number, signal.signal(number, interrupt))
        try:
            yield
        except Exception:
            stop_if_interrupted()
            raise
