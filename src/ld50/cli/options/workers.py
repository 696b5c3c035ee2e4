"""Where the work runs, for how long, and where it is kept for a resume."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from ld50.cli.console import announcing, importing, say
from ld50.cli.options.groups import option
from ld50.cli.options.library import RUNNING, RunFlags
from ld50.core.progress import Progress, silent

if TYPE_CHECKING:
    from ld50 import Workers


@dataclass(frozen=True)
class WorkerOptions:
    """The library's options for workers. Unlike it, the command keeps a journal by default."""

    running: RunFlags
    resume: Annotated[bool, option(RUNNING, "Neither read nor write a journal.")] = True

    @contextmanager
    def started(self, advance: Progress, began: float) -> Iterator["Workers"]:
        """Yield the workers. Deliver within, so that the journal outlasts a failed write."""
        with importing():
            from ld50 import Workers
            from ld50.core.permissions import state_folder

        journal = (self.running.journal or state_folder()) if self.resume else None
        running = dict(self.running, journal=journal)
        on_estimate = None if advance is silent else announcing()
        with Workers(advance, time.perf_counter() - began, on_estimate, **running) as workers:
            yield workers
        if workers.stopped:
            cause = "Interrupted." if workers.interrupted else "The time limit was reached."
            say(f"{cause} The same command resumes the work." if workers.journal else cause)
