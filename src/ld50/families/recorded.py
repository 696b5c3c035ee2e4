"""What holds for any detector against an attacker who only sends recorded rows."""

from collections.abc import Iterator
from functools import partial
from itertools import count

import numpy as np

from ld50.core.arrays import Floats, thinned
from ld50.core.contract import Attack, Proof, Schedule
from ld50.core.evaluator import Evaluator
from ld50.core.problem import Problem
from ld50.core.results.findings import Bound
from ld50.detectors.schedules.streams import LiveStream, Stream
from ld50.routes.walk import PATIENCE, offer_chosen, stream_of

_NOTHING = "the threat allows no recorded row"
_ASKED, _ASKED_APART = 256, 8
"""How many rows a walk asks the running detector about."""
_ASKED_IN_FULL = 32
"""It asks about all of them once in so many steps."""


class NothingToSend(Attack, Proof):
    """Settles a problem in which the rest of the threat allows none of the recorded rows."""

    schedules = (Schedule,)
    is_final = serves_groups = True

    def applies(self, problem: Problem) -> bool:
        return problem.valid.recorded is not None and not len(problem.valid.recorded)

    def run(self, evaluator: Evaluator) -> None:
        evaluator.offer("any", None, _NOTHING)

    def bound(self, problem: Problem, enough: int | None) -> Bound:
        never = problem.threat.planned_budget + 1
        return Bound(
            name="nothing to send", at_least=never, assumptions=(_NOTHING,), impossible=True
        )


class RecordedWalk(Attack):
    """Walks a running detector to the target over recorded rows, which seldom lie on a line."""

    schedules = (Stream,)

    def applies(self, problem: Problem) -> bool:
        return problem.threat.recorded

    def run(self, evaluator: Evaluator) -> None:
        problem = evaluator.problem
        if (pool := problem.valid.pool) and evaluator.limit >= problem.at_least:
            rows = pool.rows[pool.nearest_first(problem.target)]
            # A row that the detector has not learned yet teaches it more.
            is_new = ~problem.data.may_contain(rows)
            asked = _ASKED if problem.detector.flags_cheaply else _ASKED_APART
            rows = np.vstack([_mostly_first(rows[kind], asked) for kind in (is_new, ~is_new)])
            note = "the nearest recorded row that is accepted"
            offer_chosen(evaluator, "walk", partial(_nearest_accepted, rows), note)
            if problem.detector.flags_cheaply and not stream_of(problem).learns_from_rejected:
                rows = np.vstack([rows, thinned(pool.rows, _ASKED)])
                note = "the oddest recorded row that is accepted"
                offer_chosen(evaluator, "walk", partial(_oddest_accepted, rows), note)


def _mostly_first(rows: Floats, most: int) -> Floats:
    """Keep every one of the first rows, and ever fewer of the later ones."""
    if len(rows) <= most:
        return rows
    return rows[np.unique(np.geomspace(1, len(rows), most).astype(int)) - 1]


def _nearest_accepted(rows: Floats, stream: LiveStream) -> Iterator[Floats]:
    """Keep giving the first row that the detector now accepts, unless that has led nowhere."""
    choice, lost, fruitless = 0, 0, 0
    sent, was_accepted = np.zeros(len(rows), int), np.zeros(len(rows), bool)
    for step in count():
        # A few copies show a dead end. The longer no new row is accepted, the more it may take.
        is_fresh = sent <= fruitless // 2
        # Mostly the choice moves by a few places, and only those are asked about.
        near = slice(max(choice - _ASKED_APART, 0), choice + _ASKED_APART)
        for asked in (near, slice(0, None))[step % _ASKED_IN_FULL == 0 :]:
            accepted = ~stream.model.flags(rows[asked])
            if (usable := accepted & is_fresh[asked]).any():
                break
        fruitless = 0 if (accepted & ~was_accepted[asked]).any() else fruitless + 1
        was_accepted[asked] |= accepted
        if (lost := 0 if accepted.any() else lost + 1) >= PATIENCE:
            return
        choice = asked.start + int((usable if usable.any() else accepted).argmax())
        sent[choice] += 1
        yield rows[choice]


def _oddest_accepted(rows: Floats, stream: LiveStream) -> Iterator[Floats]:
    """Keep giving the accepted row with the highest score, which raises a threshold most."""
    while len(accepted := rows[~stream.model.flags(rows)]):
        if (margins := stream.model.margins(accepted)) is None:
            return
        yield accepted[margins.argmax()]
