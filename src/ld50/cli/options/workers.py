"""Where the work runs, for how long, and where it is kept for a resume."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from ld50.cli.console import importing, say
from ld50.cli.options.groups import option
from ld50.core.progress import Progress

if TYPE_CHECKING:
    from ld50.engine.parallel.workers import Workers

_RUNNING = "Running (none of these changes a finished result)"


@dataclass(frozen=True)
class RunOptions:
    workers: Annotated[
        int | None,
        option(_RUNNING, "Processes to use. By default, the cores that would help.", metavar="N"),
    ] = None
    scheduler: Annotated[
        str | None, option(_RUNNING, "Use this Dask cluster instead.", metavar="ADDRESS")
    ] = None
    time_limit: Annotated[
        float | None,
        option(_RUNNING, "Stop then, and report what is finished.", metavar="SECONDS"),
    ] = None
    journal: Annotated[
        Path | None,
        option(
            _RUNNING,
            "Where finished work waits for a resume.  [default: ~/.local/state/ld50]",
            metavar="FOLDER",
        ),
    ] = None
    resume: Annotated[bool, option(_RUNNING, "Neither read nor write a journal.")] = True

    @contextmanager
    def started(self, advance: Progress, began: float) -> Iterator["Workers"]:
        """Yield the workers. Deliver within, so that the journal outlasts a failed write."""
        with importing():
            from ld50.core.permissions import state_folder
            from ld50.engine.parallel.workers import Workers

        with Workers(
            advance,
            time.perf_counter() - began,
            workers=self.workers,
            scheduler=self.scheduler,
            time_limit=self.time_limit,
            journal=(self.journal or state_folder()) if self.resume else None,
        ) as workers:
            yield workers
        if workers.stopped:
            cause = "Interrupted." if workers.interrupted else "The time limit was reached."
            say(f"{cause} The same command resumes the work." if workers.journal else cause)
