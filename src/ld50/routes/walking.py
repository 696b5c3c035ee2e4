"""Attacks on a running detector, which is watched as each record arrives.

One pass tries every count, so nothing is lost where success comes and goes.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import cycle

import numpy as np

from ld50.core.arrays import Floats
from ld50.core.contract import Question, Trial
from ld50.core.isolation import isolated
from ld50.core.records import Records, as_runs
from ld50.core.valid import ValidRecords
from ld50.detectors.schedules import StreamSubject, Watched
from ld50.routes.layout import layout_of
from ld50.routes.nearby import along
from ld50.routes.search import give_up

COARSE = 1 / 64
"""The way to the target is scanned in steps of this share of its length."""
FINE = 1 / 1000
"""The gate's edge is then found to this share of its distance from the middle of the data."""
_FINEST = 1e-15
PATIENCE = 16
"""A walk ends when it has found no accepted record this many times running."""


def offer_walk(
    trial: Trial, subject: StreamSubject, start: Floats, note: str = "", fine: bool = True
) -> bool:
    """From a normal row toward the target, each record as far along as the detector accepts."""
    watched = subject.watched(trial.question)
    steps = _Walk(trial.question, subject, watched, fine).steps(start)
    return _offer(trial, subject, "walk", watched, steps, note)


def offer_in_turn(
    trial: Trial, subject: StreamSubject, route: str, rows: Floats, note: str = ""
) -> bool:
    """The rows over and over, until the target passes."""
    watched = subject.watched(trial.question)
    return _offer(trial, subject, route, watched, cycle(trial.question.valid.snap(rows)), note)


def _offer(
    trial: Trial,
    subject: StreamSubject,
    route: str,
    watched: Watched,
    rows: Iterable[Floats],
    note: str = "",
) -> bool:
    """Each row is drawn only after the benign records before it have arrived."""
    question, sent = trial.question, list[Floats]()
    # Benign records cost as much to replay as poison does.
    longest = math.ceil(subject.longest_walk * min(1, 20 * question.threat.share))
    most = min(trial.limit, question.threat.budget or longest)
    if most < 1 or trial.spent:
        return False
    hidden = False
    try:
        with isolated(subject.seed):
            allowed = _as_allowed(question.valid, rows)
            while len(sent) < most and not hidden and not trial.spent:
                watched.wait()
                if (row := next(allowed, None)) is None:
                    break
                sent.append(row)
                watched.send(row)
                hidden = watched.accepts(question.target)
    except Exception:  # the user's detector may raise anything; the replay reports it
        trial.hides(_records(question, sent))
    if hidden:
        return trial.offer(route, _records(question, sent), note)
    return give_up(trial, route, len(sent))


class _Walk:
    """Chooses each record by asking the running detector what it would accept."""

    def __init__(
        self, question: Question, subject: StreamSubject, watched: Watched, fine: bool
    ) -> None:
        self._question, self._watched, self._fine = question, watched, fine
        self._layout = layout_of(subject.training)
        self._at_once = 7 if subject.flags_cheaply else 1

    def steps(self, start: Floats) -> Iterator[Floats]:
        """Each from the last, or from an ordinary record if the detector has come to flag that."""
        last, typical, lost = start, self._layout.typical(start), 0
        while lost < PATIENCE:
            steps = map(self._farthest_accepted, (last, start, typical))
            step = next((step for step in steps if step is not None), None)
            lost = lost + 1 if step is None else 0
            last = self._question.valid.snap(typical) if step is None else step
            yield last

    def _farthest_accepted(self, start: Floats) -> Floats | None:
        """Narrows down the way from the target, which is flagged, to the first accepted record."""
        flagged, width, found = 0.0, 1.0, None
        while width > COARSE:
            flagged, width, found = self._narrowed(start, flagged, width, found, self._at_once)
        if found is None and self._watched.accepts(home := self._question.valid.snap(start)):
            found = home
        length = self._length(self._question.target - start)
        while self._fine and found is not None and width > _FINEST:
            if width * length <= FINE * self._length(found - self._layout.middle):
                break
            flagged, width, found = self._narrowed(start, flagged, width, found, 1)
        return found

    def _narrowed(
        self, start: Floats, flagged: float, width: float, found: Floats | None, asked: int
    ) -> tuple[float, float, Floats | None]:
        """Asks about records within `width` past the share `flagged`, and keeps the edge's part."""
        width /= asked + 1
        shares = flagged + width * np.arange(1, asked + 1)
        rows = self._question.valid.snap(along(self._question, start, shares))
        accepted = np.flatnonzero(~self._watched.stream.flags(rows))
        if not len(accepted):
            return flagged + width * asked, width, found
        return flagged + width * accepted[0], width, rows[accepted[0]]

    def _length(self, offsets: Floats) -> float:
        """In standard deviations, over the numeric columns."""
        scaled = np.nan_to_num(offsets / self._layout.spread)
        return float(np.linalg.norm(scaled[self._layout.numeric]))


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
