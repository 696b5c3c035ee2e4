"""Attacks on a running detector, which is watched as each record arrives.

One pass tries every count, so nothing is lost where success comes and goes.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import cycle, islice

import numpy as np

from ld50.core.arrays import Floats
from ld50.core.contract import Question, Trial
from ld50.core.records import Records, as_runs
from ld50.core.valid import ValidRecords
from ld50.detectors.refits import isolated
from ld50.detectors.streams import StreamSubject, Watched
from ld50.routes.layout import layout_of
from ld50.routes.nearby import along
from ld50.routes.search import give_up

RESOLUTION = 1 / 64
PATIENCE = 16
"""A walk ends when it has found no accepted record this many times running."""


def offer_walk(trial: Trial, subject: StreamSubject, anchor: Floats) -> bool:
    """From a clean row toward the target, each record as far along as the detector accepts."""
    question, watched = trial.question, subject.watched(trial.question)
    homes = anchor, layout_of(subject.training).typical(anchor)
    steps = _steps(question, watched, homes, at_once=7 if subject.flags_cheaply else 1)
    return _offer(trial, subject, "walk", watched, steps)


def offer_in_turn(trial: Trial, subject: StreamSubject, route: str, rows: Floats) -> bool:
    """The rows over and over, until the target passes."""
    watched = subject.watched(trial.question)
    return _offer(trial, subject, route, watched, cycle(trial.question.valid.snap(rows)))


def _offer(
    trial: Trial, subject: StreamSubject, route: str, watched: Watched, rows: Iterable[Floats]
) -> bool:
    question, sent = trial.question, list[Floats]()
    # Benign records cost as much to replay as poison does.
    longest = math.ceil(subject.longest_walk * min(1, 20 * question.threat.share))
    most = min(trial.limit, question.threat.budget or longest)
    if most < 1 or trial.spent:
        return False
    hidden = False
    try:
        with isolated(subject.seed):
            for row in islice(_as_allowed(question.valid, rows), most):
                sent.append(row)
                watched.send(row)
                if (hidden := watched.accepts(question.target)) or trial.spent:
                    break
    except Exception:  # the user's detector may raise anything; the replay reports it
        trial.hides(_records(question, sent))
    if hidden:
        return trial.offer(route, _records(question, sent))
    return give_up(trial, route, len(sent))


def _steps(
    question: Question, watched: Watched, homes: tuple[Floats, Floats], at_once: int
) -> Iterator[Floats]:
    """Each from the last, or from an ordinary record if the detector has come to flag that."""
    last, lost = homes[0], 0
    while lost < PATIENCE:
        steps = (_farthest_accepted(question, watched, start, at_once) for start in (last, *homes))
        step = next((step for step in steps if step is not None), None)
        lost = lost + 1 if step is None else 0
        last = question.valid.snap(homes[1]) if step is None else step
        yield last


def _farthest_accepted(
    question: Question, watched: Watched, start: Floats, at_once: int
) -> Floats | None:
    """Narrows down the way from the target, which is flagged, asking `at_once` records a time."""
    flagged, width, found = 0.0, 1.0, None
    while width > RESOLUTION:
        width /= at_once + 1
        shares = flagged + width * np.arange(1, at_once + 1)
        rows = question.valid.snap(along(question, start, shares))
        accepted = np.flatnonzero(~watched.stream.flags(rows))
        found = rows[accepted[0]] if len(accepted) else found
        flagged += width * (accepted[0] if len(accepted) else at_once)
    if found is None and watched.accepts(home := question.valid.snap(start)):
        return home
    return found


def _as_allowed(valid: ValidRecords, rows: Iterable[Floats]) -> Iterator[Floats]:
    """Where duplicates are banned, the nearest record to each row that has not been sent."""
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


def _records(question: Question, sent: list[Floats]) -> Records:
    rows = np.reshape(sent, (-1, len(question.target)))
    return Records.of(question.valid.schema, *as_runs(rows))
