"""Limited knowledge: the attacker plans on other rows from the same source."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ld50.core.arrays import Floats, Ints
from ld50.core.evaluator import Evaluator
from ld50.core.intervals import wilson_interval
from ld50.core.problem import Problem
from ld50.core.recent import Recent
from ld50.core.records import Records, Target, Training
from ld50.core.results.findings import Finding, fits_of, needs_poison
from ld50.core.results.studies import Knowledge, UninformedChance
from ld50.core.threat import FEW_RECORDS
from ld50.engine.groups.choosing import on_deployment
from ld50.engine.parallel.workers import Workers
from ld50.engine.prepare import AuditPlan
from ld50.engine.solver import Solver
from ld50.routes.column_statistics import statistics_of

HEDGE = 4
"""An attacker with records to spare sends up to this many times what the plan needs."""
DOSES = 12


@dataclass(frozen=True, eq=False)
class _Side:
    """One party's training rows, and the attacks that work on them."""

    solver: Solver
    targets: list[Target]
    findings: list[Finding]


@dataclass(frozen=True, eq=False)
class _Attempt:
    """One attack that was planned on the attacker's rows, to be replayed on the defender's."""

    target: int
    planned: Finding
    planner: Problem
    start: Floats | None
    """For a stream: an ordinary record, from which spare records lead up to the plan."""
    real: Finding
    evaluator: Evaluator

    def succeeds(self, dose: int) -> bool:
        """Say whether the plan, made to fit this dose, hides the target from the defender."""
        poison = self._sent(dose)
        return poison is not None and self.evaluator.hides(
            _admitted(self.evaluator.problem, poison)
        )

    def _sent(self, dose: int) -> Records | None:
        """Cut the plan to the dose, or lengthen each of its runs. With no plan, send copies."""
        plan, valid = self.planned.runs, self.planner.valid
        if not plan:
            return valid.records(self.planner.target, min(dose, FEW_RECORDS))
        if dose <= len(plan):
            return plan.first(dose)
        total = min(dose, HEDGE * len(plan))
        if self.start is None:
            return valid.records(plan.rows, _shared_out(total, plan.counts))
        # A walk planned on the edge of one gate is lost if its first record misses another's.
        leading = (total - len(plan)) // 2
        lead = np.linspace(self.start, plan.rows[0], leading, endpoint=False)
        counts = np.r_[np.ones(leading, int), _shared_out(total - leading, plan.counts)]
        return valid.records(np.vstack([lead, plan.rows]), counts)


def study_knowledge(plan: AuditPlan, findings: list[Finding], workers: Workers) -> Knowledge | None:
    """Measure how often poison planned on other rows works. None if no target needs poison."""
    places = [place for place, finding in enumerate(findings) if needs_poison(finding)]
    if not places:
        return None
    real = _Side(plan.solver, [plan.targets[p] for p in places], [findings[p] for p in places])
    pairs = (_halves if plan.sample is None else _draws)(plan, real, workers)
    attempts, fits = list[_Attempt](), 0
    for attacker, defender in pairs:
        sizes = len(attacker.solver.deployment.data), len(defender.solver.deployment.data)
        attempts.extend(_attempts(attacker, defender))
        fits += fits_of(attacker.findings)
    return Knowledge(
        cut_short=any(a.planned.cut_short or a.real.cut_short for a in attempts),
        fits=fits,
        sample="halves" if plan.sample is None else "given",
        attacker_rows=sizes[0],
        defender_rows=sizes[1],
        targets=len({attempt.target for attempt in attempts}),
        trials=len(attempts),
        chances=tuple(_chance(attempts, dose) for dose in _doses(attempts)),
    )


def _halves(plan: AuditPlan, real: _Side, workers: Workers) -> Iterator[tuple[_Side, _Side]]:
    """Pair attackers with defenders: in each round, each half of the data attacks the other."""
    rows, rounds = plan.data.rows, plan.report.options.knowledge
    own = [target.position for target in real.targets if target.in_training]
    others, rng = np.delete(np.arange(len(rows)), own), np.random.default_rng(plan.report.seed)
    halves = [half for _ in range(rounds) for half in np.array_split(rng.permutation(others), 2)]
    sides = _sides(plan, rows, halves, real.targets, workers)
    for one, other in zip(sides[::2], sides[1::2], strict=True):
        yield from ((one, other), (other, one))


def _draws(plan: AuditPlan, real: _Side, workers: Workers) -> Iterator[tuple[_Side, _Side]]:
    """Pair the real data with equally large draws of the attacker's rows, so densities agree."""
    assert plan.sample is not None
    rows, size = plan.sample.rows, len(plan.data)
    rounds = plan.report.options.knowledge if len(rows) > size else 1
    rng = np.random.default_rng(plan.report.seed)
    draws = [rng.permutation(len(rows))[:size] for _ in range(rounds)]
    return ((side, real) for side in _sides(plan, rows, draws, real.targets, workers))


def _sides(
    plan: AuditPlan, rows: Floats, samples: list[Ints], targets: list[Target], workers: Workers
) -> list[_Side]:
    """Attack the targets on each sample, as one job. Only findings come back, not the fit."""
    fitted = Recent[tuple[Solver, list[Target]]](len(samples))

    def party(number: int) -> tuple[Solver, list[Target]]:
        return fitted.get(number, lambda: _party(plan, rows[np.sort(samples[number])], targets))

    def search(number: int) -> list[Finding]:
        solver, own = party(number)
        return [solver.finding(target) for target in own]

    found = workers.run("Attacking with limited knowledge", search, len(samples), list[Finding])
    return [_Side(*party(number), findings) for number, findings in enumerate(found)]


def _party(plan: AuditPlan, rows: Floats, targets: list[Target]) -> tuple[Solver, list[Target]]:
    """Train the detector on these rows, and on the targets if they are training rows."""
    if targets[0].in_training:
        targets = [replace(t, position=len(rows) + i) for i, t in enumerate(targets)]
        rows = np.vstack([rows, *(target.row for target in targets)])
    solver = plan.solver_on(Training(plan.data.schema, rows, other_rows=plan.data.other_rows))
    return solver, on_deployment(targets, solver.deployment)


def _attempts(attacker: _Side, defender: _Side) -> Iterator[_Attempt]:
    """List an attempt for each target that the defender flags."""
    walks = defender.solver.deployment.mode == "stream"
    for place, real in enumerate(defender.findings):
        if needs_poison(real):
            # The attacker's rows were recorded too, though not by the defender.
            problem = defender.solver.problem(defender.targets[place]).narrowed(recorded=False)
            planner = attacker.solver.problem(attacker.targets[place])
            start = statistics_of(planner.data).typical(planner.target) if walks else None
            yield _Attempt(
                place, attacker.findings[place], planner, start, real, Evaluator(problem)
            )


def _admitted(problem: Problem, poison: Records) -> Records:
    """Give the records that pass the defender's check on values."""
    passes = problem.valid.admits(poison.rows)
    return Records(poison.schema, poison.rows[passes], poison.counts[passes])


def _shared_out(total: int, weights: Ints) -> Ints:
    """Split a total into whole numbers, in proportion to the weights."""
    return np.asarray(np.diff(np.cumsum(weights) * total // weights.sum(), prepend=0))


def _doses(attempts: list[_Attempt]) -> list[int]:
    """Choose the doses at which the chance is measured."""
    sizes = [f.at_most for a in attempts for f in (a.planned, a.real) if f.at_most]
    if not sizes:
        return [attempts[0].planner.refit_budget] if attempts else []
    most = min(HEDGE * max(sizes), attempts[0].planner.threat.planned_budget)
    grid = np.r_[np.geomspace(min(sizes), most, DOSES), np.quantile(sizes, 0.5, method="lower")]
    return [int(dose) for dose in np.unique(np.round(grid))]


def _chance(attempts: list[_Attempt], dose: int) -> UninformedChance:
    """Measure the chance of success at one dose, beside that of an attacker with the data."""
    chance = float(np.mean([attempt.succeeds(dose) for attempt in attempts]))
    # Attempts on one target are not independent, so the interval counts each target once.
    low, high = wilson_interval(chance, len({attempt.target for attempt in attempts}))
    informed = [
        (attempt.real.at_most or np.inf) <= dose or attempt.succeeds(dose) for attempt in attempts
    ]
    return UninformedChance(
        dose=dose, chance=chance, low=low, high=high, informed=float(np.mean(informed))
    )
