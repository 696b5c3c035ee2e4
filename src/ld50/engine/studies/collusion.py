"""Collusion: one set of poison that hides many targets together."""

from collections.abc import Iterator

import numpy as np

from ld50.core.evaluator import Evaluator
from ld50.core.progress import Progress
from ld50.core.records import Records
from ld50.core.results.findings import Finding
from ld50.core.results.studies import Collusion
from ld50.engine.parallel.workers import Workers
from ld50.engine.prepare import AuditPlan
from ld50.routes.pruning import pruned

SINGLES_TRIED = 8
"""How many single targets' attacks are tried on the whole group."""
WIDEST = 2
"""Those that hide the most are built on, beside the cheapest and the dearest."""

_Joint = tuple[Records, tuple[int, ...]]
"""Poison, and the places of the targets that it hides."""


def study_collusion(plan: AuditPlan, findings: list[Finding], workers: Workers) -> Collusion | None:
    """Find a small poison that hides many targets. None unless two can each be hidden alone."""
    singles = {p: f.runs for p, f in enumerate(findings) if f.status == "evadable" and f.runs}
    if len(singles) < 2:
        return None
    group = _Group(plan, singles)
    unaided = group.nothing, group.hidden(group.nothing)
    poison, hidden = group.trimmed(min([unaided, *group.candidates(workers.tell)], key=_rank))
    separately = sum(len(singles[place]) for place in hidden)
    return Collusion(
        cut_short=group.cut_short,
        fits=group.fits,
        targets=len(singles),
        hidden=hidden,
        separately=separately,
        poison=poison,
    )


def _rank(attack: _Joint) -> tuple[int, int]:
    """Order attacks by most targets hidden, then by fewest records."""
    return -len(attack[1]), len(attack[0])


class _Group:
    """The colluding targets, by their places among the findings."""

    def __init__(self, plan: AuditPlan, singles: dict[int, Records]) -> None:
        self._plan, self._singles = plan, singles
        self._evaluators = {p: Evaluator(plan.solver.problem(plan.targets[p])) for p in singles}
        self._last_failed, self.cut_short, self.fits = -1, False, 0
        self.nothing = plan.data.no_poison

    def hidden(self, poison: Records) -> tuple[int, ...]:
        """List the targets that the poison hides."""
        return tuple(place for place in self._singles if self._hides(poison, place))

    def hides_all(self, poison: Records, places: tuple[int, ...]) -> bool:
        """Say whether the poison hides these targets. The last one to fail is tried first."""
        for place in sorted(places, key=lambda place: place != self._last_failed):
            if not self._hides(poison, place):
                self._last_failed = place
                return False
        return True

    def candidates(self, tell: Progress) -> Iterator[_Joint]:
        """Propose joint attacks: single targets' poison, then some of it grown for the rest."""
        by_dose = sorted(self._singles, key=lambda place: len(self._singles[place]))
        ranks = np.unique(np.linspace(0, len(by_dose) - 1, SINGLES_TRIED).round().astype(int))
        singles = (self._singles[by_dose[rank]] for rank in ranks)
        starts = [(poison, self.hidden(poison)) for poison in singles]
        yield from starts
        if len(starts[0][1]) == len(by_dose):
            return
        widest = sorted(range(len(starts)), key=lambda i: _rank(starts[i]))[:WIDEST]
        chosen = sorted({0, len(starts) - 1, *widest})
        for number, start in enumerate(chosen):
            tell("Attacking in collusion", number, len(chosen))
            yield self.trimmed(self._grown(starts[start], by_dose[:: -1 if start else 1]))

    def trimmed(self, attack: _Joint) -> _Joint:
        """Drop the records that the attack can do without."""
        fewer = pruned(attack[0], lambda poison: self.hides_all(poison, attack[1]))
        return fewer, self.hidden(fewer)

    def _grown(self, start: _Joint, order: list[int]) -> _Joint:
        """Add poison for each target that is left, where that hides more of them."""
        poison, hidden = start
        for place in order:
            if place not in hidden:
                longer = poison + self._addition(poison, place)
                if len(reached := self.hidden(longer)) > len(hidden):
                    poison, hidden = longer, reached
        return poison, hidden

    def _addition(self, poison: Records, place: int) -> Records:
        """Plan an attack on one more target, as if the poison so far were clean data."""
        poisoned = self._plan.data.plus(poison)
        try:
            found = self._plan.solver_on(poisoned).finding(self._plan.targets[place])
            planned, self.cut_short = found.runs, self.cut_short or found.cut_short
            self.fits += found.refits
        except ValueError:  # such poison, as clean data, may be more than an adapter accepts
            planned = None
        own = self._singles[place] if self._plan.report.threat.duplicates else self.nothing
        return planned or own

    def _hides(self, poison: Records, place: int) -> bool:
        """Replay the poison. A detector that is fitted on its target gets the whole group."""
        if self._plan.solver.deployment.mode == "transductive":
            others = (self._plan.targets[p] for p in self._singles if p != place)
            poison += Records.of(poison.schema, [t.row for t in others if not t.in_training])
        return bool(self._evaluators[place].reaches(poison))
