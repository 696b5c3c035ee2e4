"""One target's walk: which attackers run, and how their points become records."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from ld50.core.arrays import Floats, Ints
from ld50.core.contract import Case, Question, Remarks, Scene, Trial
from ld50.core.findings import Bound
from ld50.core.records import Records, Training, is_long
from ld50.detectors.centroid import CentroidSubject
from ld50.families.centroid import remarks
from ld50.families.centroid.frame import SPARE_DIMENSIONS, Frame
from ld50.families.centroid.nearest import greedy, rescue, sideways, sweep
from ld50.families.centroid.pool import blends, pick
from ld50.families.centroid.proofs.choice import best_proof
from ld50.families.centroid.proofs.reach import first_reach
from ld50.families.centroid.push import push
from ld50.families.centroid.rounding import ToRows, rounded_rows, with_widest_margin
from ld50.families.centroid.scaling import Scaling
from ld50.families.centroid.space import Space
from ld50.families.centroid.walk import Attack, Attacker, Walk
from ld50.kernels.centroid import NEAREST, OLDEST, RANDOM

_WIDER_MARGINS = (1e-3, 3e-2)
"""In radii, for a plan that failed its replay because its records had to be changed."""
_SWEEP_HOPS = (0.6, 0.15, 0.1, 0.07, 0.03)
_ROOMY_HOP = 0.95
"""In radii. Where hops average this, the cells have room enough, and only greedy does well."""
_MARKS = 41


class CentroidCase(Case):
    def __init__(
        self,
        subject: CentroidSubject,
        training: Training,
        frame: Frame,
        scaling: Scaling | None,
        question: Question,
    ) -> None:
        self._subject, self._training, self._frame = subject, training, frame
        self._question, self._budget = question, question.threat.planned_budget
        self._scaling, self._greedy = scaling, list[int]()
        self._winner: Attacker | None = None
        window, radius = subject.clean.window_, subject.clean.radius_
        target = subject.target_of(question)
        space = self._scaling.space(question.valid) if self._scaling else Space.free(len(target))
        self._blur = self._rounding(np.maximum(np.abs(window.centre), np.abs(target)) + radius)
        margin = min(1e-9 * radius + self._blur, radius / 100)
        self._walk = Walk(window, radius, target, space, subject.traffic(question), margin)

    def attack(self, trial: Trial) -> None:
        if self._proof is not None and self._proof.at_least > trial.limit:
            trial.offer("push", None, "not tried: the proof rules it out", searched=trial.limit)
            return
        to_rows = self._scaling.rows if self._scaling else self._inverse()
        if to_rows is not None:
            nearest = self._walk.window.rule == NEAREST
            for route, attacker in self._hoppers(trial) if nearest else self._pushers(trial):
                self._try(trial, route, attacker, to_rows)
                if self._is_settled(trial) or trial.spent:
                    return
        if trial.best is None or self._scaling is None:
            self._pick_from_pool(trial)

    def prove(self, enough: int | None) -> Bound | None:
        return self._proof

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
        return remarks.joined(*parts)

    def scene(self, poison: Records) -> Scene:
        marks, centres = self._path(poison)
        walk = self._walk
        return Scene("walk", self._subject.data, walk.target, centres, marks.tolist(), walk.radius)

    @cached_property
    def _proof(self) -> Bound | None:
        if not self._subject.traits.repeatable:
            return None
        proof = best_proof(self._walk, self._budget, 100 * self._blur)
        if self._subject.steps is None:
            return proof
        fixed = "the preprocessing stays as it was fitted on the clean data"
        return proof.model_copy(update={"assumptions": (*proof.assumptions, fixed)})

    def _is_settled(self, trial: Trial) -> bool:
        return self._proof is not None and trial.limit < self._proof.at_least

    def _pushers(self, trial: Trial) -> Iterator[tuple[str, Attacker]]:
        walk = self._walk
        pusher = partial(push, expected=self._proof.at_least if self._proof else 0)
        if walk.window.rule == OLDEST and walk.traffic.share == 1:
            reach = walk.radius - walk.margin
            heading = first_reach(
                walk.window, walk.target, reach, walk.most_poison(trial.limit) + 1
            )[1]
            yield "push", partial(pusher, heading=heading)
        if self._proof is None or trial.limit > 1.005 * self._proof.at_least:
            yield "push", pusher
        if self._proof is not None and trial.limit == self._proof.at_least and walk.unconstrained:
            # The way may be a whole number of pushes, and then the margin costs a record.
            yield "push", lambda walk, limit: pusher(replace(walk, margin=0.0), limit)

    def _hoppers(self, trial: Trial) -> Iterator[tuple[str, Attacker]]:
        narrow, walk = self._frame.narrow, self._walk
        yield "greedy", narrow(greedy)
        yield "rescue", narrow(rescue)

        def mean_hop() -> float:
            return walk.size * walk.radii_to_go / (trial.limit + 1)

        if mean_hop() < _ROOMY_HOP and len(walk.target) > 1:
            yield "sideways", narrow(sideways, SPARE_DIMENSIONS)
        for hop in _SWEEP_HOPS:
            if mean_hop() < min(5 * hop, _ROOMY_HOP):
                yield "sweep", narrow(partial(sweep, least_hop=hop))

    def _try(self, trial: Trial, route: str, attacker: Attacker, to_rows: ToRows) -> None:
        walk, best = replace(self._walk, out_of_time=lambda: trial.spent), trial.best
        limit = self._budget if route == "greedy" else trial.limit
        for margin in (walk.margin, *(walk.radius * wider for wider in _WIDER_MARGINS)):
            careful = replace(walk, margin=margin)
            attack, poison = attacker(careful, limit), None
            if attack.arrived and is_long(attack.points) and len(attack) <= trial.limit:
                poison = self._rounded(careful, attacker, attack, to_rows)
            if attack.arrived and (poison is None or not trial.hides(poison)):
                poison = self._records(to_rows(attack.points), attack.counts)
            if poison is None or trial.hides(poison):
                break
        if self._offer(trial, route, attack, poison, limit) and route == "greedy":
            self._greedy.append(len(attack))
        if trial.best is not best:
            self._winner = attacker

    def _rounded(
        self, walk: Walk, attacker: Attacker, attack: Attack, to_rows: ToRows
    ) -> Records | None:
        """The attack with fewer digits, and no more records."""
        attack, margin = with_widest_margin(walk, attacker, attack)
        rows = rounded_rows(attack.points, margin, walk.radius, to_rows, self._question.valid.whole)
        return self._records(rows, attack.counts)

    def _pick_from_pool(self, trial: Trial) -> None:
        pool = blends(self._training.rows, self._question)
        features = self._subject.features(pool)
        finite = np.isfinite(features).all(axis=1)
        attack = pick(self._walk, trial.limit, pool[finite], features[finite])
        poison = self._records(attack.points, attack.counts) if attack.arrived else None
        self._offer(trial, "blends", attack, poison, trial.limit)

    def _offer(
        self, trial: Trial, route: str, attack: Attack, poison: Records | None, limit: int
    ) -> bool:
        ending = "not there" if len(attack) == self._walk.most_poison(limit) else "stalled"
        note = "" if attack.arrived else f"{ending} after {len(attack):,} records"
        return trial.offer(route, poison, note, searched=len(attack))

    def _records(self, rows: Floats, counts: Ints) -> Records | None:
        valid = self._question.valid
        poison = Records.of(valid.schema, valid.snap(np.nan_to_num(rows)), counts)
        return poison if valid.allows(poison) else valid.records(poison.rows, poison.counts)

    def _path(self, poison: Records) -> tuple[Ints, Floats]:
        marks = np.unique(np.round(len(poison) * np.linspace(0, 1, _MARKS) ** 1.5).astype(np.int64))
        states = self._subject.follow(self._question, poison, marks.tolist())
        return marks, np.array([state.centre_ for state in states])

    def _inverse(self) -> ToRows | None:
        """The preprocessing's own way back, if it has one that works on the target."""
        subject, walk = self._subject, self._walk
        if subject.steps is None or self._training.schema.categorical.any():
            return None
        try:
            back = subject.features(subject.rows(walk.target[None]))
        except (AttributeError, TypeError, ValueError):
            return None
        return subject.rows if np.linalg.norm(back - walk.target) < 1e-3 * walk.radius else None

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
