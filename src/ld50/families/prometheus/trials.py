"""Judging a round of candidates for Prometheus rules, and keeping the best."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ld50.core.arrays import Floats
from ld50.core.effort import count_fit
from ld50.core.records import Records
from ld50.core.series import Verdicts
from ld50.detectors.prometheus.detector import RulesDetector
from ld50.routes.series.trials import Alteration, Trials

EDGE = "the band's edge"
_LOWERINGS = 24


@dataclass(frozen=True, eq=False)
class Outcome:
    """What promtool made of a candidate."""

    works: bool
    verdicts: Verdicts


Candidate = tuple[str, Alteration]
"""A route's name, and what it alters."""
Search = Generator[list[Candidate], Sequence[Outcome]]


class RuleTrials(Trials):
    """Trials whose candidates share calls. The evaluator replays the best of them alone."""

    best: tuple[str, Records] | None = None
    searched = 0

    @property
    def detector(self) -> RulesDetector:
        assert isinstance(self.problem.detector, RulesDetector)
        return self.problem.detector

    @property
    def limit(self) -> int:
        return super().limit if self.best is None else len(self.best[1]) - 1

    @cached_property
    def edge(self) -> float:
        """The height of the band's edge before the incident, or a guess if no band is known."""
        heights = self.edges(self.problem.clean)[self.latest[0]]
        return float(heights if 0 < heights < 1 else 0.5)

    def edges(self, verdicts: Verdicts, side: int = 1) -> Floats:
        """Give the height of the band's edge on the incident's side, or on the other."""
        assert verdicts.band is not None
        edge = verdicts.band[2 if side * self.peak[0] > 0 else 0]
        return np.asarray((edge - self.level) / self.peak)

    def poison(self, alteration: Alteration) -> Records:
        values = self.level + alteration.offsets
        if self.detector.counter:  # which cannot fall
            values = np.maximum(values, 0)
        clean = self.problem.data.values[alteration.places]
        values = np.where(np.abs(values - clean) < 1e-9 * np.abs(self.peak), clean, values)
        return self.problem.valid.altered(alteration.places, values)

    def alteration(self, poison: Records) -> Alteration:
        """Give poison as places and offsets."""
        return Alteration(self.problem.data.places(poison), poison.rows[:, 1:] - self.level)

    def judge(self, candidates: Sequence[Candidate]) -> list[Outcome]:
        """Replay the candidates in one call."""
        problem, poisons = self.problem, [self.poison(each) for _, each in candidates]
        distinct = {poison.key: problem.incident.after(problem.data, poison) for poison in poisons}
        band = any(route == EDGE for route, _ in candidates)
        found = dict(zip(distinct, self.detector.verdicts([*distinct.values()], band), strict=True))
        self.calls_left -= 1
        outcomes = []
        for (route, alteration), poison in zip(candidates, poisons, strict=True):
            count_fit(self.detector, problem.incident.key, poison.key, None)
            works = problem.goal.is_met(found[poison.key].alarms, problem.clean.alarms)
            if works and (self.best is None or self._cost(poison) < self._cost(self.best[1])):
                self.best = route, poison
            self.searched = max(self.searched, len(alteration))
            outcomes.append(Outcome(works, found[poison.key]))
        return outcomes

    def lowered(self) -> Search:
        """Try the best attack with smaller changes, if they are far beyond the incident's."""
        if (
            self.best is not None
            and (height := self._cost(self.best[1])[1] / abs(self.peak[0])) > 2
        ):
            route, best = self.best[0], self.alteration(self.best[1])
            shares = np.geomspace(1 / height, 1, _LOWERINGS, endpoint=False)
            yield [(route, Alteration(best.places, share * best.offsets)) for share in shares]

    def _cost(self, poison: Records) -> tuple[int, float]:
        return len(poison), float(np.abs(poison.rows[:, 1:] - self.level).max(initial=0))
