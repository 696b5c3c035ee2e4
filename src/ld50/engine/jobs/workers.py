"""The one way to run independent jobs. Where they run changes no result."""

import math
import os
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, Self

from joblib import cpu_count
from pydantic import Field
from threadpoolctl import threadpool_limits

from ld50.core.compiling import compilations
from ld50.core.errors import InputError, first_line
from ld50.core.model import Settings
from ld50.core.output import check_folder
from ld50.core.progress import Progress, silent
from ld50.core.schema import Schema
from ld50.core.threads import thread_count
from ld50.engine.jobs.cluster import Cluster
from ld50.engine.jobs.journal import Journal
from ld50.engine.jobs.parcels import digest, pack
from ld50.engine.jobs.processes import Processes, can_fork
from ld50.engine.jobs.stage import Result, Stage
from ld50.engine.jobs.stopping import stop_if_due, stopping_at

SECONDS_A_PROCESS = 3.0
"""A worker takes about this long to start, so each process must have as much to do."""
SECONDS_A_FORK = 0.1
WARM_UP_SECONDS = 1.0
"""The first jobs also load libraries and kernels."""
_POLL_SECONDS = 0.004


class RunSettings(Settings):
    """The keywords of `audit` and `harden` that change no finished result."""

    workers: int | None = Field(default=None, ge=1)
    scheduler: str | None = Field(default=None, min_length=1)
    time_limit: float | None = Field(default=None, gt=0)
    journal: Path | None = None


class Workers:
    """A context for one run. If it ends with no error or interruption, its journal is removed."""

    def __init__(self, progress: Progress | None = None, spent: float = 0, **running: Any) -> None:
        """`spent` seconds of the time limit are already gone."""
        self.tell, self._running = progress or silent, RunSettings(**running)
        if self._running.workers and self._running.scheduler:
            raise InputError("A cluster has its own workers. Give the scheduler or the workers.")
        if self._running.journal:
            check_folder(self._running.journal, private=True)
        self._started = time.perf_counter()
        self._deadline = self._started - spent + (self._running.time_limit or math.inf)
        cores = self._running.workers or min(cpu_count(), thread_count())
        self._most = cores if os.name == "posix" else 1  # elsewhere, open files are not inherited
        self._cluster: Cluster | None = None
        self.journal: Journal | None = None
        self._stopped_at = math.inf

    def __enter__(self) -> Self:
        if self._running.scheduler:
            self._cluster = Cluster(self._running.scheduler)
        return self

    def __exit__(self, error: type[BaseException] | None, *_: Any) -> None:
        if self._cluster:
            self._cluster.close()
        if self.journal and error is None and not self.stopped:
            self.journal.remove()

    @property
    def interrupted(self) -> bool:
        """Stopped, and not by its own time limit."""
        return self._stopped_at < self._deadline

    @property
    def stopped(self) -> bool:
        return self._stopped_at < math.inf

    @contextmanager
    def on(self, schema: Schema, grounds: Any, built_in: bool = False) -> Iterator[None]:
        """For calls of `run`. `grounds` is all that their results depend on.

        `built_in` says that the jobs run none of the user's code, whose connections and devices
        might not survive a fork. Ctrl-C or the time limit ends the block quietly, and sets
        `stopped`.
        """
        self._schema, self._built_in = schema, built_in
        if self._running.journal:
            self.journal = _journal_in(self._running.journal, grounds)
        try:
            with stopping_at(self._deadline):
                yield
        except KeyboardInterrupt:
            self._stopped_at = time.perf_counter()

    def run(
        self,
        name: str,
        job: Callable[[int], Result],
        count: int,
        kind: Any,
        results: dict[int, Result] | None = None,
    ) -> list[Result]:
        """`job(0)` to `job(count - 1)`, of the type `kind`, which pydantic can write and read.

        `name` must be unique in the run. `results` is filled as jobs end, and so outlasts a stop.
        """
        results = {} if results is None else results
        stage = Stage(name, job, count, kind, results, self._schema, self.journal)
        self._show(stage)
        if self._cluster and count > 1 and stage.missing():
            self._on_cluster(self._cluster, stage)
        # One thread a job wherever it runs, because their number can change a sum's last digit.
        with threadpool_limits(1) if count > 1 else ExitStack():
            self._time_then_share(stage)
            self._do(stage, stage.missing())
        for message, category in stage.warnings:
            warnings.warn(message, category, stacklevel=1)
        return [results[number] for number in range(count)]

    def once(self, name: str, job: Callable[[], Result], kind: Any) -> Result:
        """Work that stays in this process, and that a resume does not repeat once it is done."""
        return self.run(name, lambda _: job(), 1, kind)[0]

    def _time_then_share(self, stage: Stage[Any]) -> None:
        """Time the jobs here, and share the rest as soon as that would pay."""
        numbers, fork = stage.missing(), self._built_in and can_fork()
        for left, seconds in self._work_left(stage, numbers, fork):
            worthwhile = seconds / (SECONDS_A_FORK if fork else SECONDS_A_PROCESS)
            if (processes := min(self._most, left, self._running.workers or int(worthwhile))) > 1:
                self._share(stage, processes - 1, fork)
                return

    def _work_left(
        self, stage: Stage[Any], numbers: list[int], fork: bool
    ) -> Iterator[tuple[int, float]]:
        """Does job after job, and tells how many are left and how long they should take."""
        # After a slow clean fit even one job may be long, and a needless fork costs little.
        spent = time.perf_counter() - self._started
        if fork and spent > 2 * WARM_UP_SECONDS and not compilations.count:
            yield len(numbers), spent
        seconds, timed = -WARM_UP_SECONDS, 0
        for done, number in enumerate(numbers, 1):
            started, compiled = time.perf_counter(), compilations.count
            self._do(stage, [number])
            if compilations.count == compiled:  # or else each worker would compile the same
                seconds, timed = seconds + time.perf_counter() - started, timed + 1
                seconds = max(seconds, 0) if fork else seconds
                yield len(numbers) - done, (len(numbers) - done) * seconds / timed

    def _share(self, stage: Stage[Any], others: int, fork: bool) -> None:
        """This process works too. What the others fail to do is left for it."""
        with ExitStack() as running:
            try:
                pool = running.enter_context(closing(Processes(stage.missing(), stage.receive)))
                pool.start(stage.remote(), others, fork)
            except Exception as error:  # pickling runs the user's code
                _warn(f"The work stays on one core. {first_line(error)}")
                return
            self._do(stage, pool.unclaimed())
            while pool.busy and len(stage.results) < stage.count:
                self._wait(stage)
                pool.end_stuck_forks()
                time.sleep(_POLL_SECONDS)
            self._show(stage)
            if pool.failed:
                _warn("A worker failed, so its share of the work is done here.")

    def _on_cluster(self, cluster: Cluster, stage: Stage[Any]) -> None:
        try:
            parts = pack(stage.remote())
        except Exception as error:
            raise InputError(
                f"The detector cannot be sent to a cluster ({first_line(error)}). "
                "Make it picklable, or leave the scheduler out."
            ) from None
        cluster.run(parts, stage.missing, stage.receive, lambda: self._wait(stage))

    def _do(self, stage: Stage[Any], numbers: Iterable[int]) -> None:
        for number in numbers:
            stage.do(number)
            self._show(stage)

    def _wait(self, stage: Stage[Any]) -> None:
        self._show(stage)
        if len(stage.results) < stage.count:
            stop_if_due()

    def _show(self, stage: Stage[Any]) -> None:
        self.tell(stage.name, len(stage.results), stage.count)


def _journal_in(folder: Path, grounds: Any) -> Journal | None:
    try:
        return Journal(folder, digest(grounds))
    except Exception as error:  # pickling runs the user's code
        _warn(f"This run cannot be resumed if it stops. {first_line(error)}")
        return None


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=1)
