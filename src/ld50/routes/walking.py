"""Attacks on a running detector, which is watched as each record arrives.

One pass tries every count, so nothing is lost where success comes and goes.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import cycle, islice

import numpy as np

from ld50.core.arrays import Floats
from ld50.core.contract import Question, Trial
from ld50.core.records import Records
from ld50.core.valid import ValidRecords
from ld50.detectors.refits import isolated
from ld50.detectors.streams import StreamSubject, Watched
from ld50.routes.nearby import along
from ld50.routes.search import give_up

HALVINGS = 6
PATIENCE = 16
"""A walk ends when it has found no accepted record this many times running."""


def offer_walk(trial: Trial, subject: StreamSubject, anchor: Floats) -> bool:
    """From a clean row toward the target, each record as far along as the detector accepts."""
    watched = subject.watched(trial.question)
    return _offer(trial, subject, "walk", watched, _steps(trial.question, watched, anchor))


def offer_in_turn(trial: Trial, subject: StreamSubject, route: str, rows: Floats) -> bool:
    """The rows over and over, until the target passes."""
    watched = subject.watched(trial.question)
    return _offer(trial, subject, route, watched, cycle(trial.question.valid.snap(rows)))


def _offer(
    trial: Trial, subject: StreamSubject, route: str, watched: Watched, rows: Iterable[Floats]
) -> bool:
    question, sent = trial.question, list[Floats]()
    most = min(trial.limit, question.threat.budget or subject.longest_walk)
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
        trial.hides(_as_runs(question, sent))
    if hidden:
        return trial.offer(route, _as_runs(question, sent))
    return give_up(trial, route, len(sent))


def _steps(question: Question, watched: Watched, anchor: Floats) -> Iterator[Floats]:
    last, lost = anchor, 0
    while lost < PATIENCE:
        step = _farthest_accepted(question, watched, last)
        if step is None:
            step = _farthest_accepted(question, watched, anchor)
        lost = lost + 1 if step is None else 0
        last = question.valid.snap(anchor) if step is None else step
        yield last


def _farthest_accepted(question: Question, watched: Watched, start: Floats) -> Floats | None:
    def at(share: float) -> Floats:
        return question.valid.snap(along(question, start, np.array([share]))[0])

    flagged, accepted = 0.0, 1.0
    for _ in range(HALVINGS):
        middle = (flagged + accepted) / 2
        flagged, accepted = (flagged, middle) if watched.accepts(at(middle)) else (middle, accepted)
    return at(accepted) if accepted < 1 or watched.accepts(at(1)) else None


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


def _as_runs(question: Question, sent: list[Floats]) -> Records:
    rows = np.reshape(sent, (-1, len(question.target)))
    starts = np.flatnonzero(np.diff(rows, axis=0, prepend=np.nan).any(axis=1))
    return Records.of(question.valid.schema, rows[starts], np.diff(starts, append=len(rows)))
