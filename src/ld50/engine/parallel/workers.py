"""Running independent jobs: here, in worker processes or on a cluster, with the same results."""

import json
import math
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import cache, cached_property, partial
from typing import Any, Generic, Self, TypeVar

from joblib import cpu_count
from pydantic import TypeAdapter
from threadpoolctl import threadpool_limits

from ld50.core.errors import InputError, first_line
from ld50.core.files import check_folder
from ld50.core.options import RunOptions, keywords_for
from ld50.core.progress import Progress, silent
from ld50.core.schema import Schema
from ld50.core.stopping import stop_if_due, stop_if_interrupted, stopping_at
from ld50.engine.parallel.cluster import Cluster
from ld50.engine.parallel.estimate import WARM_UP_SECONDS, Estimate, Forecast
from ld50.engine.parallel.journal import Journal, NotResumableError
from ld50.engine.parallel.pickling import Answer, PackedJob
from ld50.engine.parallel.pool import worker_pool
from ld50.kernels.compiling import compilations
from ld50.kernels.threads import thread_count

Result = TypeVar("Result")

SECONDS_A_PROCESS = 1.5
"""A worker takes about this long to start, so each process must have as much to do."""
_POLL_SECONDS = 0.004

_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


class Workers:
    """The processes or the cluster that do the jobs of `audit` and `harden`, and their journals.

    Pass one as `workers` to save a result before its journal is removed, or to give several calls
    one time limit. Journals are removed when its `with` block ends with no error and no stop.

    Args:
        progress: As for `audit`.
        spent: Seconds of the time limit that are already gone.
        on_estimate: As for `audit`.
        running: `workers`, `scheduler`, `time_limit` and `journal`, as for `audit`.
    """

    def __init__(
        self,
        progress: Progress | None = None,
        spent: float = 0,
        on_estimate: Callable[[Estimate], None] | None = None,
        **running: Any,
    ) -> None:
        self.tell, self._running = progress or silent, RunOptions(**running)
        self._on_estimate, self._foreseen = on_estimate, dict[str, Forecast]()
        if self._running.journal:
            check_folder(self._running.journal, private=True)
        self.journal: Journal | None = None
        self._journals: list[Journal] = []
        self._started = time.perf_counter()
        self._deadline = self._started - spent + (self._running.time_limit or math.inf)
        self._cluster: Cluster | None = None
        self._stopped_at = math.inf

    @classmethod
    def for_call(cls, keywords: Mapping[str, Any]) -> AbstractContextManager["Workers"]:
        """Give the open workers among a public function's keywords, or else new ones."""
        hooks: dict[str, Any] = {name: keywords.get(name) for name in ("progress", "on_estimate")}
        running = keywords_for(RunOptions, keywords) | hooks
        if not isinstance(workers := running["workers"], Workers):
            return cls(**running)
        for name, value in running.items():
            if value is not None and value is not workers:
                raise InputError(f"Give {name} to the Workers, not to the call that uses them.")
        workers._started = time.perf_counter()
        return nullcontext(workers)

    def __enter__(self) -> Self:
        if self._running.scheduler:
            self._cluster = Cluster(self._running.scheduler)
        return self

    def __exit__(self, error: type[BaseException] | None, *_: Any) -> None:
        if self._cluster:
            self._cluster.close()
        if error is None and not self.stopped:
            for journal in self._journals:
                journal.remove()

    @cached_property
    def _cores(self) -> int:
        return int(self._running.workers or min(cpu_count(), thread_count()))

    @property
    def stopped(self) -> bool:
        """Whether Ctrl-C or the time limit ended the work."""
        return self._stopped_at < math.inf

    @property
    def interrupted(self) -> bool:
        """Whether something other than its own time limit ended the work."""
        return self._stopped_at < self._deadline

    @contextmanager
    def on(self, schema: Schema, inputs: Any) -> Iterator[None]:
        """Open the block in which `run` is called. `inputs` is all that the results depend on.

        Ctrl-C or the time limit ends the block quietly, and sets `stopped`.
        """
        self.schema, self.journal, no_resume = schema, None, ""
        try:
            with stopping_at(self._deadline):
                try:
                    if self._running.journal:
                        self.journal = Journal(self._running.journal, inputs)
                        self._journals.append(self.journal)
                except Exception as error:  # an object may refuse to be pickled with any error
                    known = isinstance(error, NotResumableError)
                    no_resume = str(error) if known else first_line(error).rstrip(".")
                yield
        except KeyboardInterrupt:
            self._stopped_at = time.perf_counter()
            if no_resume:
                _warn(f"The next run starts afresh, so that no finding is stale: {no_resume}.")

    def foresee(self, name: str, count: int, expected: Callable[[], float]) -> None:
        """Give the first estimate for a later `run`, from the seconds `expected` of one job."""
        if forecast := self._forecast(name, count):
            forecast.expect(expected())
            self._foreseen[name] = forecast

    def run(
        self,
        name: str,
        job: Callable[[int], Result],
        count: int,
        kind: Any,
        results: dict[int, Result] | None = None,
        then: Callable[[], None] = lambda: None,
        on_result: Callable[[int, Result], None] | None = None,
    ) -> list[Result]:
        """Return `job(0)` to `job(count - 1)`, of the type `kind`, which pydantic must know.

        `name` must be unique in the run. `results` is filled as jobs end, and so outlasts a stop.
        `then` is called in this thread when it has grown, and `on_result` in any thread with each.
        """
        jobs = _Jobs(self, name, job, count, kind, results, then, on_result)
        jobs.forecast = self._foreseen.pop(name, None) or self._forecast(name, count)
        jobs.show()
        if self._cluster and count > 1 and jobs.missing():
            self._run_on_cluster(self._cluster, jobs)
        cores = self._cores if count > 1 else 1  # asked before the threads are limited
        # One thread a job wherever it runs, because their number can change a sum's last digit.
        with threadpool_limits(1) if count > 1 else ExitStack():
            for left, seconds in self._estimates(jobs):
                worthwhile = self._running.workers or int(seconds / SECONDS_A_PROCESS)
                if (processes := min(cores, left, worthwhile)) > 1:
                    self._share(jobs, processes - 1)
                    break
            jobs.do(jobs.missing())
        for message, category in jobs.warnings:
            warnings.warn(message, category, stacklevel=1)
        return [jobs.results[number] for number in range(count)]

    def once(self, name: str, job: Callable[[], Result], kind: Any) -> Result:
        """Return `job()`, run in this process. A resumed run does not repeat it."""
        return self.run(name, lambda _: job(), 1, kind)[0]

    def _forecast(self, name: str, count: int) -> Forecast | None:
        return Forecast(name, count, self._cores, self._on_estimate) if self._on_estimate else None

    def _estimates(self, jobs: "_Jobs[Any]") -> Iterator[tuple[int, float]]:
        """Do job after job here, and yield how many are left and how long they should take."""
        numbers, spent = jobs.missing(), time.perf_counter() - self._started
        if spent > 2 * SECONDS_A_PROCESS and not compilations.count:
            yield len(numbers), spent  # after a slow clean fit, even the first job may be long
        seconds, timed = -WARM_UP_SECONDS, 0
        for done, number in enumerate(numbers, 1):
            started, compiled = time.perf_counter(), compilations.count
            jobs.do([number])
            if compilations.count == compiled:  # or else each worker would compile the same
                seconds, timed = max(seconds + time.perf_counter() - started, 0), timed + 1
                yield len(numbers) - done, (len(numbers) - done) * seconds / timed

    def _share(self, jobs: "_Jobs[Any]", others: int) -> None:
        """Share the jobs between this process and so many others. Those that fail stay undone."""
        numbers = iter(jobs.missing())
        with ExitStack() as running:
            try:
                pool = worker_pool(jobs.packed(), others, numbers, jobs.receive)
                errors = running.enter_context(pool)
            except Exception as error:  # pickling runs the user's code
                stop_if_interrupted()
                _warn(f"The work stays on one core. {first_line(error)}")
                return
            jobs.do(numbers)
            while len(jobs.results) < jobs.count and not errors:
                jobs.wait()
                time.sleep(_POLL_SECONDS)
            jobs.show()
            if errors:
                _warn(f"A worker failed, so its work is done here. {first_line(errors[0])}")

    def _run_on_cluster(self, cluster: Cluster, jobs: "_Jobs[Any]") -> None:
        try:
            packed = jobs.packed()
        except Exception as error:
            raise InputError(
                f"The detector cannot be sent to a cluster ({first_line(error)}).",
                mend="Make it picklable, or leave {scheduler} out.",
            ) from None
        cluster.run(packed, jobs.missing, jobs.receive, jobs.wait)


class _Jobs(Generic[Result]):
    """The jobs of one call of `Workers.run`, and their results so far."""

    def __init__(
        self,
        workers: Workers,
        name: str,
        job: Callable[[int], Result],
        count: int,
        kind: Any,
        results: dict[int, Result] | None,
        then: Callable[[], None],
        on_result: Callable[[int, Result], None] | None,
    ) -> None:
        self._workers, self._name, self._job, self._kind = workers, name, job, kind
        self._on_result, self._lock = on_result, threading.Lock()
        self.count, self.results = count, {} if results is None else results
        self._then, self._shown = then, -1
        self.forecast: Forecast | None = None
        self.warnings: list[tuple[str, type[Warning]]] = []
        for number, stored in (workers.journal.take(name) if workers.journal else {}).items():
            with suppress(ValueError):  # a damaged line's job is done again
                if number in range(count):
                    self._keep(number, self._read(stored), is_new=False)

    def missing(self) -> list[int]:
        """List the numbers of the jobs that have no result yet."""
        return [number for number in range(self.count) if number not in self.results]

    def do(self, numbers: Iterable[int]) -> None:
        """Run these jobs in this process."""
        for number in numbers:
            stop_if_due()
            result = self._job(number)
            stop_if_interrupted()  # a job that swallowed a Ctrl-C may have gone wrong
            self._keep(number, result)
            self.show()

    def packed(self) -> PackedJob:
        """Pickle the job for other processes."""
        return PackedJob.of(partial(_as_json, self._job, self._kind))

    def receive(self, answer: Answer) -> None:
        """Keep the result and the warnings that another process sent."""
        number, result, raised = answer
        self.warnings += raised
        self._keep(number, self._read(json.loads(result)))

    def show(self) -> None:
        """Report progress."""
        before, self._shown = self._shown, len(self.results)
        if self._shown != before:
            self._then()
            if self.forecast:
                self.forecast.update(self._shown)
        self._workers.tell(self._name, self._shown, self.count)

    def wait(self) -> None:
        """Show the progress of other processes, and stop if it is time to."""
        self.show()
        if len(self.results) < self.count:
            stop_if_due()

    def _read(self, stored: Any) -> Any:
        return _adapter(self._kind).validate_python(stored, context=self._workers.schema)

    def _keep(self, number: int, result: Result, is_new: bool = True) -> None:
        with self._lock:
            if is_new and (journal := self._workers.journal):
                journal.add(self._name, number, _adapter(self._kind).dump_json(result))
            if self._on_result:
                self._on_result(number, result)
            self.results[number] = result


def _as_json(job: Callable[[int], Any], kind: Any, number: int) -> bytes:
    return _adapter(kind).dump_json(job(number))


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=1)
