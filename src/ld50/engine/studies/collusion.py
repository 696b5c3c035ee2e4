"""Collusion: one set of poison that hides many targets together."""

from collections.abc import Iterator

import numpy as np

from ld50.core.evaluator import attempt
from ld50.core.findings import Finding
from ld50.core.progress import Progress
from ld50.core.records import Records, Training
from ld50.core.studies import Collusion
from ld50.engine.jobs.workers import Workers
from ld50.engine.prepare import Begun
from ld50.engine.studies.common import asked_of, solver_on
from ld50.routes.pruning import pruned

SINGLES_TRIED = 8
"""How many single targets' attacks are tried on the whole group."""
WIDEST = 2
"""Those that hide the most are built on, beside the cheapest and the dearest."""

Attack = tuple[Records, tuple[int, ...]]
"""Poison, and the places of the targets that it hides."""


def study_collusion(begun: Begun, findings: list[Finding], workers: Workers) -> Collusion | None:
    """None unless two or more targets can be hidden alone."""
    singles = {p: f.runs for p, f in enumerate(findings) if f.status == "evadable" and f.runs}
    if len(singles) < 2:
        return None
    group = _Group(begun, singles)
    unaided = group.nothing, group.hidden(group.nothing)
    poison, hidden = group.trimmed(min([unaided, *group.candidates(workers.tell)], key=_rank))
    separately = sum(len(singles[place]) for place in hidden)
    return Collusion(
        cut_short=group.cut_short,
        targets=len(singles),
        hidden=hidden,
        separately=separately,
        poison=poison,
    )


def _rank(attack: Attack) -> tuple[int, int]:
    return -len(attack[1]), len(attack[0])


class _Group:
    """The colluding targets, by their places among the findings."""

    def __init__(self, begun: Begun, singles: dict[int, Records]) -> None:
        self._begun, self._singles = begun, singles
        self._questions = {p: asked_of(begun.solver, begun.targets[p]) for p in singles}
        self._last_failed, self.cut_short = -1, False
        self.nothing = Records.of(begun.solver.training.schema, [])

    def hidden(self, poison: Records) -> tuple[int, ...]:
        return tuple(place for place in self._singles if self._hides(poison, place))

    def hides_all(self, poison: Records, places: tuple[int, ...]) -> bool:
        for place in sorted(places, key=lambda place: place != self._last_failed):
            if not self._hides(poison, place):
                self._last_failed = place
                return False
        return True

    def candidates(self, tell: Progress) -> Iterator[Attack]:
        """Each starts from one target's own poison, and adds to it for the targets left over."""
        by_dose = sorted(self._singles, key=lambda place: len(self._singles[place]))
        ranks = np.unique(np.linspace(0, len(by_dose) - 1, SINGLES_TRIED).round().astype(int))
        starts: list[Attack] = []
        for rank in ranks:
            poison = self._singles[by_dose[rank]]
            starts.append((poison, self.hidden(poison)))
        yield from starts
        if len(starts[0][1]) == len(by_dose):
            return
        chosen = sorted(
            {
                0,
                len(starts) - 1,
                *sorted(range(len(starts)), key=lambda i: _rank(starts[i]))[:WIDEST],
            }
        )
        for number, start in enumerate(chosen):
            tell("Attacking in collusion", number, len(chosen))
            yield self.trimmed(self._grown(starts[start], by_dose[:: -1 if start else 1]))

    def trimmed(self, attack: Attack) -> Attack:
        fewer = pruned(attack[0], lambda poison: self.hides_all(poison, attack[1]))
        return fewer, self.hidden(fewer)

    def _grown(self, start: Attack, order: list[int]) -> Attack:
        poison, hidden = start
        for place in order:
            if place not in hidden:
                longer = poison + self._addition(poison, place)
                if len(reached := self.hidden(longer)) > len(hidden):
                    poison, hidden = longer, reached
        return poison, hidden

    def _addition(self, poison: Records, place: int) -> Records:
        """The attack on one more target, planned as if the poison so far were clean data."""
        training = self._begun.solver.training
        poisoned = Training(training.schema, np.vstack([training.rows, poison.expanded()]))
        try:
            found = solver_on(self._begun, poisoned).finding(self._begun.targets[place])
            planned, self.cut_short = found.runs, self.cut_short or found.cut_short
        except ValueError:  # such poison, as clean data, may be more than a family accepts
            planned = None
        own = self._singles[place] if self._begun.report.threat.duplicates else self.nothing
        return planned or own

    def _hides(self, poison: Records, place: int) -> bool:
        """A detector that is fitted on its target is fitted on the whole group."""
        subject = self._begun.solver.family.subject
        if subject.mode == "transductive":
            others = [q for p, q in self._questions.items() if p != place and q.position is None]
            poison = poison + Records.of(poison.schema, [other.target for other in others])
        return attempt(lambda: subject.hides(self._questions[place], poison))[0] or False
