"""Collusion: one set of poison that hides many targets together."""

from collections.abc import Iterator

import numpy as np

from ld50.core.records import Records, Training
from ld50.core.report import Finding
from ld50.core.studies import Collusion
from ld50.engine.beginning import Begun, Progress
from ld50.engine.replay import attempt
from ld50.engine.studies.common import asked_of, solver_on
from ld50.routes.pruning import pruned

SINGLES_TRIED = 8
"""How many single targets' attacks are tried on the whole group."""


def study_collusion(begun: Begun, findings: list[Finding], tell: Progress) -> Collusion | None:
    """None unless two or more targets can be hidden alone."""
    singles = {p: f.runs for p, f in enumerate(findings) if f.status == "evadable" and f.runs}
    if len(singles) < 2:
        return None
    group = _Group(begun, singles)
    poison, hidden = group.nothing, group.hidden(group.nothing)
    for candidate, reached in group.candidates(tell):
        if (len(reached), -len(candidate)) > (len(hidden), -len(poison)):
            poison, hidden = candidate, reached
    poison = pruned(poison, lambda fewer: group.hides_all(fewer, hidden))
    hidden = group.hidden(poison)
    separately = sum(len(singles[place]) for place in hidden)
    return Collusion(targets=len(singles), hidden=hidden, separately=separately, poison=poison)


class _Group:
    """The colluding targets, by their places among the findings."""

    def __init__(self, begun: Begun, singles: dict[int, Records]) -> None:
        self._begun, self._singles = begun, singles
        self._questions = {p: asked_of(begun.solver, begun.targets[p]) for p in singles}
        self._last_failed = -1
        self.nothing = Records.of(begun.solver.training.schema, [])

    def hidden(self, poison: Records) -> tuple[int, ...]:
        return tuple(place for place in self._singles if self._hides(poison, place))

    def hides_all(self, poison: Records, places: tuple[int, ...]) -> bool:
        for place in sorted(places, key=lambda place: place != self._last_failed):
            if not self._hides(poison, place):
                self._last_failed = place
                return False
        return True

    def candidates(self, tell: Progress) -> Iterator[tuple[Records, tuple[int, ...]]]:
        """One target's own poison may hide the rest. If not, it is added to, target by target."""
        by_dose = sorted(self._singles, key=lambda place: len(self._singles[place]))
        spaced = np.unique(np.linspace(0, len(by_dose) - 1, SINGLES_TRIED).round().astype(int))
        for rank in spaced:
            poison = self._singles[by_dose[rank]]
            reached = self.hidden(poison)
            yield poison, reached
            if rank == 0 and len(reached) == len(by_dose):
                return
        for number, order in enumerate((by_dose, by_dose[::-1])):
            tell("Attacking in collusion", number, 2)
            yield self._grown(order)

    def _grown(self, order: list[int]) -> tuple[Records, tuple[int, ...]]:
        poison = self._singles[order[0]]
        hidden = self.hidden(poison)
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
            planned = solver_on(self._begun, poisoned).finding(self._begun.targets[place]).runs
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
