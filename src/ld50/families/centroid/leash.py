"""The family of `LeashedCentroid`.

Claim. After T records the centre has moved at most min(T/N, leash + T/(slowness·N)) radii.

Assumptions. No benign record arrives. The attacker may take any time, so `rate` adds nothing.

Argument. A record moves the anchor by at most 1/(slowness·N), and the centre stays within the leash
of it. It moves the centre by at most 1/N, and the leash only draws that toward the slower anchor.
"""

from functools import cached_property
from typing import Any

import numpy as np

from ld50.core.contract import Case, Family, Question, Remarks, Trial
from ld50.core.findings import Bound, Figure
from ld50.core.records import Records, Training
from ld50.detectors.centroid import CentroidSubject
from ld50.detectors.pipelines import stream_scaling
from ld50.estimators.leashed_centroid import LeashedCentroid
from ld50.estimators.steps import split
from ld50.families.centroid.watched_push import push_routes

_ROUNDING = 1e-9


class LeashFamily(Family):
    name = "leashed centroid"
    subject: CentroidSubject

    def __init__(self, detector: Any, training: Training, seed: int) -> None:
        self.subject, self.training = CentroidSubject(detector, training, seed), training
        self.model: Any = self.subject.clean
        # Records that arrive no faster than `rate` meet the detector that has none.
        self.rate, self.model.rate = self.model.rate, None
        self.scaling = stream_scaling(detector, training)
        self.notes = (
            "The detector learns from rejected records too, so copies of the target pull at full "
            "strength. The attacker is patient: a rate costs them time, not records.",
        )

    @classmethod
    def handles(cls, detector: Any, training: Training) -> bool:
        fixed = stream_scaling(detector, training) != "refitted"
        return fixed and type(split(detector)[1]) is LeashedCentroid

    def case(self, question: Question) -> Case:
        return LeashCase(self, question)


class LeashCase(Case):
    def __init__(self, family: LeashFamily, question: Question) -> None:
        self._family, self._question = family, question

    def attack(self, trial: Trial) -> None:
        least = 1 if self._proof is None else self._proof.at_least
        if least > trial.limit:
            trial.offer("push", None, "not tried: the proof rules it out", searched=trial.limit)
            return
        push_routes(trial, self._family.subject, self._family.training, least, gated=False)

    def prove(self, enough: int | None) -> Bound | None:
        return self._proof

    def remarks(self, poison: Records | None) -> Remarks:
        if not poison or self._family.rate is None:
            return Remarks()
        records = self._family.subject.traffic(self._question).length(len(poison))
        label = "seconds that the attack takes at the stated rate"
        seconds = Figure(label=label, value=records / self._family.rate, unit="number")
        return Remarks({"seconds": seconds})

    @cached_property
    def _proof(self) -> Bound | None:
        subject, model, question = self._family.subject, self._family.model, self._question
        if question.threat.share < 1 or not subject.traits.repeatable:
            return None
        gap = np.linalg.norm(subject.target_of(question) - model.centre_) / model.radius_ - 1
        blur = _ROUNDING * (1 + gap + np.linalg.norm(model.centre_) / model.radius_)
        gap -= blur
        least = model.window_.capacity * max(gap, model.slowness * (gap - model.leash))
        return Bound(
            name="leash",
            at_least=int(np.ceil(min(least, question.threat.planned_budget + 1))),
            assumptions=("no benign record arrives", "the preprocessing stays as it was fitted"),
        )
