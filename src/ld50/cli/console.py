"""Results go to standard output; progress, warnings and errors to standard error."""

import gc
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout, suppress
from typing import TYPE_CHECKING

from ld50.cli import watchdog
from ld50.cli.options.parsing import as_flag
from ld50.core.errors import InputError
from ld50.core.formatting import printable
from ld50.core.progress import Progress, silent
from ld50.core.stopping import interrupted

if TYPE_CHECKING:
    from ld50 import Estimate
    from ld50.render.document import Document

DONE, FAILED, BAD_INPUT, INCOMPLETE = range(4)
SECONDS_BETWEEN_LOG_LINES = 15
LONG_SECONDS = 30
"""Of work that should take less, no estimate is given."""


def say(message: str) -> None:
    """Print one line to standard error."""
    try:
        print(printable(message), file=sys.stderr)
    except OSError:  # a log that cannot be written must not change the exit code
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def say_error(error: InputError) -> None:
    """Print an error, with the options that it names as flags."""
    say(f"Error: {error.worded(as_flag)}")


def emit(text: str) -> None:
    """Print a result. A reader that leaves early, as `head` does, changes no exit code."""
    with suppress(BrokenPipeError):
        write_out([text.encode(sys.stdout.encoding, "backslashreplace")])


def write_out(pieces: Iterable[bytes]) -> None:
    """Write to standard output, or raise OSError."""
    try:
        sys.stdout.flush()
        sys.stdout.buffer.writelines(pieces)
        sys.stdout.buffer.flush()
    except OSError:
        # Python would flush it again at exit, and then replace the exit code with its own.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def show(document: "Document", verbose: bool = False) -> None:
    """Print the summary of a result."""
    from rich.console import Console

    from ld50.render.formats.terminal import text_of

    console = Console()
    emit(text_of(document, verbose, console if console.is_terminal else None, "--verbose"))


@contextmanager
def importing() -> Iterator[None]:
    """Pause garbage collection while loading what lives to the end: libraries, a saved report."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def progress(quiet: bool = False, partial: bool = False) -> Iterator[Progress]:
    """Yield a callback that shows progress. Meanwhile, what is printed goes to standard error.

    After a Ctrl-C that the block swallowed, the command ends here unless it can deliver a
    `partial` result.
    """
    with redirect_stdout(sys.stderr):
        if quiet:
            yield silent
        else:
            with _notices(), _bar() if sys.stderr.isatty() else nullcontext(_log()) as advance:
                yield advance
    if interrupted():
        if not partial:
            raise KeyboardInterrupt
        watchdog.take_over_delivery()
    watchdog.deliver_with(None)  # a part of the result must not replace the whole


@contextmanager
def _notices() -> Iterator[None]:
    """Print what the library logs: that it compiles, or resumes."""
    import logging

    class Saying(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            say(record.getMessage())

    logger, handler = logging.getLogger("ld50"), Saying()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)


@contextmanager
def _bar() -> Iterator[Progress]:
    """Show progress as a bar, in a terminal."""
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TextColumn("{task.fields[steps]}"),
        bars.TimeElapsedColumn(),
    )
    console = Console(file=sys.stderr)  # this very stream, which a muted fit replaces meanwhile
    with bars.Progress(*columns, console=console, transient=True) as display:
        task = display.add_task("Loading", total=None, steps="")

        def advance(name: str, done: int, total: int) -> None:
            steps = f"{done:,}/{total:,}" if total > 1 else ""
            # A bar that reaches its total stops the clock, and later steps need it.
            display.update(task, description=name, completed=done, total=total + 0.01, steps=steps)

        yield advance


def announcing() -> Callable[["Estimate"], None]:
    """Make a callback that says how long a long stage will take, and again if that changes much."""
    ends: dict[str, float] = {}

    def announce(estimate: "Estimate") -> None:
        now, said = time.monotonic(), ends.get(estimate.stage)
        promised = 0 if said is None else max(said - now, 0)
        shorter, longer = sorted([promised, estimate.seconds])
        if longer - shorter >= max(LONG_SECONDS, longer / 3):
            ends[estimate.stage] = now + estimate.seconds
            say(str(estimate))

    return announce


def _log() -> Progress:
    """Show progress as a line now and then, so that a short run is silent."""
    last = time.monotonic()

    def advance(name: str, done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() - last >= SECONDS_BETWEEN_LOG_LINES:
            last = time.monotonic()
            say(f"{name}: {done:,} of {total:,}" if total > 1 else name)

    return advance
