"""Ctrl-C and the time limit. Both end the work with a KeyboardInterrupt."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

_deadlines: ContextVar[tuple[list[float], ...]] = ContextVar("deadlines", default=())


def stop_if_due() -> None:
    if any(time.perf_counter() >= deadline for (deadline,) in _deadlines.get()):
        raise KeyboardInterrupt


def stop_if_interrupted() -> None:
    if [-math.inf] in _deadlines.get():
        raise KeyboardInterrupt


@contextmanager
def stopping_at(moment: float) -> Iterator[None]:
    """Within, `stop_if_due` raises from this moment of `time.perf_counter`, or from a Ctrl-C.

    A Ctrl-C is remembered because a detector may swallow it, and Numba turns it into a SystemError.
    The job that it struck must not count as finished.
    """
    deadline = [moment]

    def interrupt(*_: Any) -> None:
        deadline[0] = -math.inf
        raise KeyboardInterrupt

    with ExitStack() as undo:
        undo.callback(_deadlines.reset, _deadlines.set((*_deadlines.get(), deadline)))
        on_main_thread = threading.current_thread() is threading.main_thread()
        for number in (signal.SIGINT, signal.SIGTERM):
            if on_main_thread and signal.getsignal(number) is signal.default_int_handler:
                undo.callback(signal.signal, number, signal.signal(number, interrupt))
        try:
            yield
        except Exception:
            stop_if_interrupted()
            raise
