"""How long the jobs of a stage should still take. No result depends on it."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from ld50.core.formatting import counted
from ld50.kernels.compiling import compilations

WARM_UP_SECONDS = 1.0
"""The first job also loads libraries and kernels."""


@dataclass(frozen=True)
class Estimate:
    """How long a stage of the work should still take.

    >>> print(Estimate("Auditing targets", seconds=400, done=0, total=50))
    Auditing targets: about 7 minutes for 50, going by the time of one fit.
    >>> print(Estimate("Auditing targets", seconds=9000, done=2, total=50, measured=True))
    Auditing targets: about 2.5 hours for the other 48.
    """

    stage: str
    seconds: float
    done: int
    total: int
    """The stage's jobs, such as targets."""
    measured: bool = False
    """Whether it goes by finished jobs, and not by the time of one fit."""

    def __str__(self) -> str:
        jobs = f"{'the other ' * bool(self.done)}{self.total - self.done:,}"
        basis = "" if self.measured else ", going by the time of one fit"
        return f"{self.stage}: about {_duration(self.seconds)} for {jobs}{basis}."


class Forecast:
    """Gives a stage's first estimate from the expected time of a job, then by its real pace."""

    def __init__(
        self, stage: str, total: int, cores: int, tell: Callable[[Estimate], None]
    ) -> None:
        self._stage, self._total, self._cores, self._tell = stage, total, cores, tell
        self._expected: float | None = None
        self._since: float | None = None
        self._done_before = self._compiled = 0

    def expect(self, seconds: float, done: int = 0) -> None:
        """Tell the estimate for jobs that should each take so many seconds."""
        self._expected = seconds
        self._tell(Estimate(self._stage, self._rounds(done) * seconds, done, self._total))

    def update(self, done: int) -> None:
        """Tell the estimate now that so many jobs are done. The first call precedes the work."""
        if done == self._total:
            return
        if self._since is None and done and self._expected:  # the run was resumed
            self.expect(self._expected, done)
        # Neither resumed jobs nor those that compiled a kernel say how long the others take.
        if self._since is None or compilations.count != self._compiled:
            self._since, self._done_before = time.perf_counter(), done
            self._compiled = compilations.count
            return
        if (spent := time.perf_counter() - self._since - WARM_UP_SECONDS) <= 0:
            return  # such as after a target that needs no poison
        a_round = spent / max((done - self._done_before) / self._cores, 1)
        seconds = self._rounds(done) * a_round
        self._tell(Estimate(self._stage, seconds, done, self._total, measured=True))

    def _rounds(self, done: int) -> int:
        return math.ceil((self._total - done) / self._cores)


def _duration(seconds: float) -> str:
    for unit, size in ("days", 86_400), ("hours", 3600):
        if seconds >= 2 * size:
            return f"{round(seconds / size, 1):,g} {unit}"
    if seconds >= 90:
        return counted(round(seconds / 60), "minute")
    return counted(math.ceil(seconds) if seconds < 20 else 10 * round(seconds / 10), "second")
