"""One incident's finding: attacked and bounded under each threat."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ld50.core.effort import Effort
from ld50.core.evaluator import Evaluator
from ld50.core.problem import Deployment
from ld50.core.recent import Recent
from ld50.core.records import Records, Target
from ld50.core.results.findings import Bracket, Figure, Finding
from ld50.core.schema import Schema
from ld50.core.series import Incident, SeriesDetector
from ld50.core.series_problem import SeriesProblem
from ld50.core.threat import GoalName, Threat
from ld50.engine.refuted_proofs import refutation
from ld50.engine.solver import Solver

RETRAINS = 8
_STEADY = 0.85
"""From this correlation with time, altered values are said to rise or to fall."""


@dataclass(frozen=True, eq=False, kw_only=True)
class SeriesSolver(Solver):
    """Answers the same threats for any incident of any metric. `deployment` is the first's."""

    deployed: Callable[[int], Deployment]
    """Gives the detector on the metric in this place."""
    schema: Schema
    """Of the targets in the report."""
    _problems: Recent[SeriesProblem] = field(default_factory=lambda: Recent(2), repr=False)

    def __post_init__(self) -> None:
        pass  # a replay depends on its incident, so there are no fits to share

    @cached_property
    def other_seeds(self) -> list[int]:
        detector = self.deployment.detector
        return detector.other_seeds(2 * RETRAINS)[RETRAINS:] if detector.is_random else []

    def problem(
        self, target: Target, goal: GoalName | None = None, threat: Threat | None = None
    ) -> SeriesProblem:
        assert isinstance(target, Incident)
        asked = threat or self.asked[0][1]
        return self._problems.get(
            (target.metric, target.key, asked.model_dump_json()),
            lambda: SeriesProblem.of(self.deployed(target.metric), target, asked),
        )

    def as_seen(self, target: Target) -> Records:
        """Give an incident's samples, with the features that the detector gets for them."""
        assert isinstance(target, Incident)
        detector, rows = self.deployed(target.metric).detector, target.row
        assert isinstance(detector, SeriesDetector)
        if self.schema.built:
            built = detector.built_features(target.after(detector.data, detector.data.no_poison))
            rows = np.hstack([rows, built.to_numpy()[-len(rows) :]])
        return Records.of(self.schema, rows)

    def finding(self, target: Target) -> Finding:
        limits, count = (self.options.max_refits, self.options.max_seconds), len(self.asked)
        fits, seconds = limits[0] and max(1, limits[0] // count), limits[1] and limits[1] / count
        evaluators: list[Evaluator] = []
        brackets = []
        # A silent attack also serves an attacker who may be loud, so the narrowest goes first.
        for _, threat in reversed(self.asked):
            evaluator = Evaluator(self.problem(target, threat=threat), Effort(fits, seconds))
            brackets.append(_bracket(evaluator, evaluators, self.other_seeds))
            evaluators.append(evaluator)
        return Finding(
            **dict(brackets[-1]),
            name=target.name,
            position=target.position,
            label=target.label,
            target=self.as_seen(target),
            brackets=tuple(reversed(brackets)),
        )


def _bracket(evaluator: Evaluator, narrower: Sequence[Evaluator], seeds: list[int]) -> Bracket:
    problem = evaluator.problem
    assert isinstance(problem, SeriesProblem)
    baseline, cause = evaluator.baseline(seeds)
    if baseline != "flagged":
        missed = baseline == "already_missed"
        return Bracket(
            goal="unflagged",
            threat=problem.threat,
            status=baseline,
            at_least=0,
            at_most=0 if missed else None,
            runs=problem.data.no_poison if missed else None,
            notes=(cause,) if cause else (),
        )
    for other in narrower:
        evaluator.adopt(other)
    if evaluator.limit:
        evaluator.attack()
    best = evaluator.best
    at_most = None if best is None else len(best)
    bound, refuted = None if at_most == 1 else problem.bound(at_most), None
    if bound is not None and at_most is not None and bound.at_least > at_most:
        warnings.warn(refutation(bound, at_most), RuntimeWarning, stacklevel=1)
        bound, refuted = None, bound
    at_least = 1 if bound is None else max(1, bound.at_least)
    repeats = [bool(evaluator.reaches(best, seed)) for seed in seeds] if best else []
    return Bracket(
        goal="unflagged",
        threat=problem.threat,
        status="not_found" if best is None else "evadable",
        at_least=at_least,
        at_most=at_most,
        runs=best,
        routes=evaluator.routes,
        proof=bound,
        refuted=refuted,
        searched=max(evaluator.searched, at_most or 0),
        refits=evaluator.effort.fits,
        cut_short=evaluator.effort.cut_short and at_least != at_most,
        repeat_rate=sum(repeats) / len(repeats) if repeats else None,
        figures={} if best is None else _figures(problem, best),
        notes=_notes(problem, at_least, best),
    )


def _figures(problem: SeriesProblem, poison: Records) -> dict[str, Figure]:
    """Describe an attack as an operator would see it."""
    history, start = problem.data, problem.incident.start
    places, clean = history.places(poison), problem.clean.alarms
    with problem.detector.asking():
        alarms = problem.verdicts(poison).alarms
    changes = poison.rows[:, 1:] - history.values[places]
    column = int(np.abs(changes).max(axis=0).argmax())
    values, steps = poison.rows[:, 1 + column], history.ticks[places] - history.ticks[places[0]]
    steps = steps / history.step
    figures = {
        "steps": ("steps from the first altered sample to the last", steps[-1] + 1),
        "extreme": ("most altered value", values[np.abs(changes[:, column]).argmax()]),
        "new_alarms": ("new alarms", (alarms & ~clean)[:start].sum()),
        "in_alarms": ("altered samples that alarm anyway", (alarms & clean)[places].sum()),
    }
    if len(places) > 2 and steps[-1] and (spread := np.ptp(values)):
        across, up = steps - steps.mean(), (values - values.mean()) / spread
        if abs(across @ up) >= _STEADY * np.sqrt((across @ across) * (up @ up)):
            slope = spread * (across @ up) / (across @ across)
            usual = history.normal_before(start, problem.detector.window)[:, column]
            figures["rise"] = "rise in a step", slope
            if abs(usual.mean()) > usual.std():
                figures["usual"] = "usual level", usual.mean()
    return {k: Figure(label=label, value=v, unit="number") for k, (label, v) in figures.items()}


def _notes(problem: SeriesProblem, at_least: int, poison: Records | None) -> tuple[str, ...]:
    notes, alarms = [], problem.clean.alarms[problem.incident.start :]
    if poison is None and at_least > problem.alterable:
        notes.append(
            f"No alteration of the {problem.alterable:,} samples that the attacker can reach hides "
            "it. With a longer history, one may."
        )
    if (lead_in := int(alarms.argmax()) + 1 - problem.detector.consecutive) > 0:
        notes.append(
            f"Its first {lead_in:,} samples lead to no alarm, and poison falls only before them. "
            "To let the attacker alter those too, start the incident later."
        )
    return tuple(notes)
