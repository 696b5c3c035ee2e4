"""Attacks on a running detector, which is watched as each record arrives.

One pass tries every count, so nothing is lost where success comes and goes.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import cycle

import numpy as np

from ld50.core.arrays import Floats
from ld50.core.effort import LimitReachedError
from ld50.core.evaluator import Evaluator
from ld50.core.isolation import isolated
from ld50.core.problem import Problem
from ld50.core.records import Records, as_runs
from ld50.core.valid import ValidRecords
from ld50.detectors.schedules.streams import LiveStream, Stream
from ld50.routes.column_statistics import statistics_of
from ld50.routes.count_search import offer_not_found
from ld50.routes.near_target import along

COARSE = 1 / 64
"""The way to the target is scanned in steps of this share of its length."""
FINE = 1 / 1000
"""The gate's edge is then found to this share of its distance from the middle of the data."""
_FINEST = 1e-15
PATIENCE = 16
"""A walk ends when it has found no accepted record this many times running."""


def offer_walk(evaluator: Evaluator, start: Floats, note: str = "", fine: bool = True) -> bool:
    """Walk from a normal row to the target, each record as far along as the detector accepts."""
    stream = _opened(evaluator.problem)
    steps = _Walk(evaluator.problem, stream, fine).steps(start)
    return _offer(evaluator, "walk", stream, steps, note)


def offer_in_turn(evaluator: Evaluator, route: str, rows: Floats, note: str = "") -> bool:
    """Send the rows over and over, until the target passes."""
    stream = _opened(evaluator.problem)
    return _offer(evaluator, route, stream, cycle(evaluator.problem.valid.snap(rows)), note)


def offer_chosen(
    evaluator: Evaluator, route: str, choose: Callable[[LiveStream], Iterable[Floats]], note: str
) -> bool:
    """Send the rows that `choose` gives as it watches the detector, until the target passes."""
    stream = _opened(evaluator.problem)
    return _offer(evaluator, route, stream, choose(stream), note)


def stream_of(problem: Problem) -> Stream:
    """Give the problem's schedule, which must be a stream's."""
    assert isinstance(problem.schedule, Stream)
    return problem.schedule


def _opened(problem: Problem) -> LiveStream:
    return stream_of(problem).open(problem.detector, problem.data, problem.threat.share)


def _offer(
    evaluator: Evaluator,
    route: str,
    stream: LiveStream,
    rows: Iterable[Floats],
    note: str = "",
) -> bool:
    """Send rows until the goal is reached. Each is chosen after the benign ones before it."""
    problem, sent = evaluator.problem, list[Floats]()
    # Benign records cost as much to replay as poison does.
    schedule = stream_of(problem)
    longest = max(schedule.longest_walk, len(problem.data) // 2 * (schedule.every is None))
    longest = math.ceil(longest * min(1, 20 * problem.threat.share))
    most = min(evaluator.limit, problem.threat.budget or longest)
    if most < 1 or evaluator.spent:
        return False
    hidden = False
    try:
        with isolated(problem.seed), evaluator.effort.enforced():
            allowed = _as_allowed(problem.valid, rows)
            while len(sent) < most and not hidden and not evaluator.spent:
                stream.wait()
                if (row := next(allowed, None)) is None:
                    break
                sent.append(row)
                stream.send(row)
                hidden = problem.goal.reached(stream.model)
    except LimitReachedError:
        sent = sent[:-1]  # the last may not have been judged
    except Exception:  # the user's detector may raise anything; the replay reports it
        evaluator.hides(_records(problem, sent))
    if hidden:
        return evaluator.offer(route, _records(problem, sent), note)
    return offer_not_found(evaluator, route, len(sent))


class _Walk:
    """Chooses each record by asking the running detector what it would accept."""

    def __init__(self, problem: Problem, stream: LiveStream, fine: bool) -> None:
        self._problem, self._stream, self._fine = problem, stream, fine
        self._stats = statistics_of(problem.data)
        self._at_once = 7 if problem.detector.flags_cheaply else 1

    def steps(self, start: Floats) -> Iterator[Floats]:
        """Give each record: a step from the last or, if that is now flagged, from a normal row."""
        last, typical, lost = start, self._stats.typical(start), 0
        while lost < PATIENCE:
            steps = map(self._farthest_accepted, (last, start, typical))
            step = next((step for step in steps if step is not None), None)
            lost = lost + 1 if step is None else 0
            last = self._problem.valid.snap(typical) if step is None else step
            yield last

    def _farthest_accepted(self, start: Floats) -> Floats | None:
        """Find the accepted record nearest to the target, on the line from `start`."""
        flagged, width, found = 0.0, 1.0, None
        while width > COARSE:
            flagged, width, found = self._narrowed(start, flagged, width, found, self._at_once)
        home = self._problem.valid.snap(start)
        if found is None and not self._stream.model.flags(home[None])[0]:
            found = home
        length = self._length(self._problem.target - start)
        while self._fine and found is not None and width > _FINEST:
            if width * length <= FINE * self._length(found - self._stats.middle):
                break
            flagged, width, found = self._narrowed(start, flagged, width, found, 1)
        return found

    def _narrowed(
        self, start: Floats, flagged: float, width: float, found: Floats | None, asked: int
    ) -> tuple[float, float, Floats | None]:
        """Ask about records within `width` past `flagged`, and keep the part with the edge."""
        width /= asked + 1
        shares = flagged + width * np.arange(1, asked + 1)
        rows = self._problem.valid.snap(along(self._problem, start, shares))
        accepted = np.flatnonzero(~self._stream.model.flags(rows))
        if not len(accepted):
            return flagged + width * asked, width, found
        return flagged + width * accepted[0], width, rows[accepted[0]]

    def _length(self, offsets: Floats) -> float:
        """Measure the offsets in standard deviations, over the numeric columns."""
        scaled = np.nan_to_num(offsets / self._stats.spread)
        return float(np.linalg.norm(scaled[self._stats.numeric]))


def _as_allowed(valid: ValidRecords, rows: Iterable[Floats]) -> Iterator[Floats]:
    """Give the rows or, where duplicates are banned, the nearest records not yet sent."""
    if valid.duplicates:
        yield from rows
        return
    sent, needed, spare = set[bytes](), Counter[bytes](), dict[bytes, list[Floats]]()
    for row in rows:
        unused = spare.setdefault(key := row.tobytes(), [])
        while not unused or unused[-1].tobytes() in sent:
            if unused:
                unused.pop()
                continue
            needed[key] = 2 * needed[key] or 1
            if (variants := valid.records(row, needed[key])) is None:
                return
            unused.extend(variants.rows[::-1])
        sent.add(unused[-1].tobytes())
        yield unused.pop()


def _records(problem: Problem, sent: list[Floats]) -> Records:
    rows = np.reshape(sent, (-1, len(problem.target)))
    return Records.of(problem.valid.schema, *as_runs(rows))
