"""One target's walk: which attackers run, and how their points become records."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from ld50.core.arrays import Floats, Ints
from ld50.core.contract import Attack, Detector, Proof
from ld50.core.evaluator import Evaluator
from ld50.core.problem import Problem
from ld50.core.records import Records, is_long
from ld50.core.results.findings import Bound, Remarks
from ld50.core.results.picture import Scene
from ld50.families.centroid.attack import figures as remarks
from ld50.families.centroid.attack.blends import blends, pick
from ld50.families.centroid.attack.boundary_push import push
from ld50.families.centroid.attack.nearest_out import greedy, rescue, sideways, sweep
from ld50.families.centroid.attack.rounding import ToRows, rounded_rows, with_widest_margin
from ld50.families.centroid.attack.subspace import SPARE_DIMENSIONS, Frame
from ld50.families.centroid.detector import (
    CentroidDetector,
    CentroidModel,
    CentroidStream,
    target_features,
    traffic_of,
)
from ld50.families.centroid.displacement import Attacker, Path, Walk
from ld50.families.centroid.feature_map import Scalings
from ld50.families.centroid.proof.bound import best_proof
from ld50.families.centroid.proof.reachable_ball import first_reach
from ld50.families.centroid.valid_features import Space
from ld50.kernels.centroid import NEAREST, OLDEST, RANDOM

_WIDER_MARGINS = (1e-3, 3e-2)
"""In radii, for a plan that failed its replay because its records had to be changed."""
_SWEEP_HOPS = (0.6, 0.15, 0.1, 0.07, 0.03)
_ROOMY_HOP = 0.95
"""In radii. Where hops average this, the cells have room enough, and only greedy does well."""
_MARKS = 41


class CentroidAttack(Attack):
    """Plans the centre's walk to the target from the centroid's own geometry."""

    schedules = (CentroidStream,)
    is_final = True

    def applies(self, problem: Problem) -> bool:
        return type(problem.detector) is CentroidDetector

    def run(self, evaluator: Evaluator) -> None:
        evaluator.problem.shared(CentroidCase).attack(evaluator)

    def remarks(self, problem: Problem, poison: Records | None) -> Remarks:
        return problem.shared(CentroidCase).remarks(poison)

    def scene(self, problem: Problem, poison: Records) -> Scene:
        return problem.shared(CentroidCase).scene(poison)


class CentroidProof(Proof):
    schedules = (CentroidStream,)

    def applies(self, problem: Problem) -> bool:
        return type(problem.detector) is CentroidDetector

    def bound(self, problem: Problem, enough: int | None) -> Bound | None:
        return problem.shared(CentroidCase).bound


def _frame_of(detector: Detector) -> Frame:
    return Frame(
        detector.clean.data, detector.clean.centroid.window_, detector.clean.centroid.radius_
    )


class CentroidCase:
    def __init__(self, problem: Problem) -> None:
        self._model: CentroidModel = problem.detector.clean
        self._training, self._frame = problem.data, problem.detector.shared(_frame_of)
        self._problem, self._budget = problem, problem.threat.planned_budget
        self._scaling = problem.detector.shared(Scalings).for_records(problem.valid)
        self._greedy = list[int]()
        self._winner: Attacker | None = None
        window, radius = self._model.centroid.window_, self._model.centroid.radius_
        target = target_features(problem)
        space = self._scaling.space(problem.valid) if self._scaling else Space.free(len(target))
        self._blur = self._rounding(np.maximum(np.abs(window.centre), np.abs(target)) + radius)
        margin = min(1e-9 * radius + self._blur, radius / 100)
        self._walk = Walk(window, radius, target, space, traffic_of(problem), margin)

    def attack(self, evaluator: Evaluator) -> None:
        if self.bound is not None and self.bound.at_least > evaluator.limit:
            evaluator.offer(
                "push", None, "not tried: the proof rules it out", searched=evaluator.limit
            )
            return
        to_rows = self._scaling.rows if self._scaling else self._inverse()
        if to_rows is not None:
            nearest = self._walk.window.rule == NEAREST
            for route, attacker in (
                self._hoppers(evaluator) if nearest else self._pushers(evaluator)
            ):
                self._try(evaluator, route, attacker, to_rows)
                if self._is_settled(evaluator) or evaluator.spent:
                    return
        if evaluator.best is None or self._scaling is None:
            self._pick_from_pool(evaluator)

    def remarks(self, poison: Records | None) -> Remarks:
        walk, rule = self._walk, self._walk.window.rule
        parts = [remarks.published(walk, min(self._greedy, default=None))]
        if rule != NEAREST:
            parts.append(remarks.critical_share(walk))
        elif walk.traffic.share < 1 and poison and self._winner is not None:
            parts.append(remarks.least_share(walk, self._winner, len(poison)))
        if poison:
            parts.append(remarks.along_the_attack(walk, *self._path(poison)))
            if rule == RANDOM and self._winner is not None:
                parts.append(remarks.other_draws(walk, self._budget, len(poison)))
        return Remarks.joined(parts)

    def scene(self, poison: Records) -> Scene:
        marks, centres = self._path(poison)
        walk = self._walk
        return Scene("walk", self._model.data, walk.target, centres, marks.tolist(), walk.radius)

    @cached_property
    def bound(self) -> Bound | None:
        if not self._model.traits.repeatable:
            return None
        proof = best_proof(self._walk, self._budget, 100 * self._blur)
        if self._model.steps is None:
            return proof
        fixed = "the preprocessing stays as it was fitted on the clean data"
        return proof.model_copy(update={"assumptions": (*proof.assumptions, fixed)})

    def _is_settled(self, evaluator: Evaluator) -> bool:
        return self.bound is not None and evaluator.limit < self.bound.at_least

    def _pushers(self, evaluator: Evaluator) -> Iterator[tuple[str, Attacker]]:
        walk = self._walk
        pusher = partial(push, expected=self.bound.at_least if self.bound else 0)
        if walk.window.rule == OLDEST and walk.traffic.share == 1:
            reach = walk.radius - walk.margin
            heading = first_reach(
                walk.window, walk.target, reach, walk.most_poison(evaluator.limit) + 1
            )[1]
            yield "push", partial(pusher, heading=heading)
        if self.bound is None or evaluator.limit > 1.005 * self.bound.at_least:
            yield "push", pusher
        if self.bound is not None and evaluator.limit == self.bound.at_least and walk.unconstrained:
            # The way may be a whole number of pushes, and then the margin costs a record.
            yield "push", lambda walk, limit: pusher(replace(walk, margin=0.0), limit)

    def _hoppers(self, evaluator: Evaluator) -> Iterator[tuple[str, Attacker]]:
        narrow, walk = self._frame.narrow, self._walk
        yield "greedy", narrow(greedy)
        yield "rescue", narrow(rescue)

        def mean_hop() -> float:
            return walk.size * walk.radii_to_go / (evaluator.limit + 1)

        if mean_hop() < _ROOMY_HOP and len(walk.target) > 1:
            yield "sideways", narrow(sideways, SPARE_DIMENSIONS)
        for hop in _SWEEP_HOPS:
            if mean_hop() < min(5 * hop, _ROOMY_HOP):
                yield "sweep", narrow(partial(sweep, least_hop=hop))

    def _try(self, evaluator: Evaluator, route: str, attacker: Attacker, to_rows: ToRows) -> None:
        walk, best = replace(self._walk, out_of_time=lambda: evaluator.spent), evaluator.best
        limit = self._budget if route == "greedy" else evaluator.limit
        for margin in (walk.margin, *(walk.radius * wider for wider in _WIDER_MARGINS)):
            careful = replace(walk, margin=margin)
            attack, poison = attacker(careful, limit), None
            if attack.arrived and is_long(attack.points) and len(attack) <= evaluator.limit:
                poison = self._rounded(careful, attacker, attack, to_rows)
            if attack.arrived and (poison is None or not evaluator.hides(poison)):
                poison = self._records(to_rows(attack.points), attack.counts)
            if poison is None or evaluator.hides(poison):
                break
        if self._offer(evaluator, route, attack, poison, limit) and route == "greedy":
            self._greedy.append(len(attack))
        if evaluator.best is not best:
            self._winner = attacker

    def _rounded(
        self, walk: Walk, attacker: Attacker, attack: Path, to_rows: ToRows
    ) -> Records | None:
        """The attack with fewer digits, and no more records."""
        attack, margin = with_widest_margin(walk, attacker, attack)
        rows = rounded_rows(attack.points, margin, walk.radius, to_rows, self._problem.valid.whole)
        return self._records(rows, attack.counts)

    def _pick_from_pool(self, evaluator: Evaluator) -> None:
        pool = blends(self._training.rows, self._problem)
        features = self._model.features(pool)
        finite = np.isfinite(features).all(axis=1)
        attack = pick(self._walk, evaluator.limit, pool[finite], features[finite])
        poison = self._records(attack.points, attack.counts) if attack.arrived else None
        self._offer(evaluator, "blends", attack, poison, evaluator.limit)

    def _offer(
        self, evaluator: Evaluator, route: str, attack: Path, poison: Records | None, limit: int
    ) -> bool:
        ending = "not there" if len(attack) == self._walk.most_poison(limit) else "stalled"
        note = "" if attack.arrived else f"{ending} after {len(attack):,} records"
        return evaluator.offer(route, poison, note, searched=len(attack))

    def _records(self, rows: Floats, counts: Ints) -> Records | None:
        valid = self._problem.valid
        poison = Records.of(valid.schema, valid.snap(np.nan_to_num(rows)), counts)
        return poison if valid.allows(poison) else valid.records(poison.rows, poison.counts)

    def _path(self, poison: Records) -> tuple[Ints, Floats]:
        marks = np.unique(np.round(len(poison) * np.linspace(0, 1, _MARKS) ** 1.5).astype(np.int64))
        states = self._model.copy().follow(poison, self._walk.traffic, marks.tolist())
        return marks, np.array([state.centroid.centre_ for state in states])

    def _inverse(self) -> ToRows | None:
        """The preprocessing's own way back, if it has one that works on the target."""
        model, walk = self._model, self._walk
        if model.steps is None or self._training.schema.categorical.any():
            return None
        try:
            back = model.features(model.rows(walk.target[None]))
        except (AttributeError, TypeError, ValueError):
            return None
        return model.rows if np.linalg.norm(back - walk.target) < 1e-3 * walk.radius else None

    def _rounding(self, sizes: Floats) -> float:
        """How far features of these sizes may move on their way to a record and back."""
        if (scaling := self._scaling) is not None:
            sizes = (
                sizes
                + np.abs(scaling.origin)
                + np.abs(scaling.scale * scaling.base[scaling.source])
            )
        single = self._training.schema.single_precision.any()
        return 4 * float(np.finfo(np.float32 if single else np.float64).eps * np.linalg.norm(sizes))
