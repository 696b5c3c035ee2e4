"""The family of `RangeChecked`.

Claim. Its dose is that of the detector inside, against an attacker who keeps within the ranges.

Argument. Other records are dropped before the detector sees them, so they change nothing. A target
that is out of range is flagged whatever was learned.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ld50.core.arrays import Floats, Mask
from ld50.core.contract import Baseline, Case, Family, Question, Remarks, Scene, Subject, Trial
from ld50.core.errors import InputError
from ld50.core.findings import Bound
from ld50.core.records import Records, Training
from ld50.core.threat import GoalName, Threat
from ld50.core.valid import ValidRecords
from ld50.detectors.defences import WrapperFamily, has_every_category, rephrased
from ld50.engine.registry import family_for
from ld50.estimators.range_checked import RangeChecked
from ld50.estimators.steps import split

_DROPPED = "records out of range are dropped before training"


class RangeSubject(Subject):
    """Puts each record through the real check, and replays the rest on the detector inside."""

    def __init__(self, checked: RangeChecked, training: Training, seed: int) -> None:
        self._checked, self._training = checked, training
        self.admits_gaps = bool(checked.optional())
        self._kept = self.inside(training.rows)
        if not self._kept.any():
            raise InputError("Every row is out of range. Widen the ranges, or check their units.")
        kept = Training(training.schema, training.rows[self._kept])
        self.family: Family = family_for(checked.detector, kept, seed)
        self._inner, self.is_provable = self.family.subject, has_every_category(kept, training)
        if self._inner.mode == "stream":
            raise InputError("RangeChecked takes a batch detector. For a stream, use a Threat.")
        self.mode, self.flags_cheaply = self._inner.mode, self._inner.flags_cheaply

    def inside(self, rows: Floats) -> Mask:
        return ~self._checked.out_of_range(self._training.schema.decode(rows))

    def admits(self, question: Question) -> bool:
        return bool(self.inside(question.target[None])[0])

    def narrowed_threat(self, threat: Threat) -> Threat:
        ranges = dict(threat.ranges)
        for name, (low, high) in self._checked.limits().items():
            least, greatest = ranges.get(name, (None, None))
            ranges[name] = _tighter(max, low, least), _tighter(min, high, greatest)
        return threat.model_copy(update={"ranges": ranges})

    def narrowed(self, question: Question) -> Question:
        """The same question for the detector inside."""
        threat = self.narrowed_threat(question.threat)
        valid = ValidRecords(self._training, threat, question.target)
        return replace(self.renumbered(question), threat=threat, valid=valid)

    def hides(self, question: Question, poison: Records) -> bool:
        return self.admits(question) and self._inner.hides(*self._passed(question, poison))

    def baseline(self, question: Question) -> Baseline:
        if not self.admits(question):
            return "flagged"
        return self._inner.baseline(self.renumbered(question))

    def margin(self, question: Question, poison: Records) -> float | None:
        return self._inner.margin(*self._passed(question, poison))

    def foreseen_failure(self, question: Question, poison: Records) -> float | None:
        return self._inner.foreseen_failure(*self._passed(question, poison))

    def repeat_rate(self, question: Question, poison: Records) -> float | None:
        return self._inner.repeat_rate(*self._passed(question, poison))

    def why_unflagged(self, question: Question) -> str:
        return self._inner.why_unflagged(self.renumbered(question))

    def flags(self, rows: Floats) -> Mask:
        flagged = ~self.inside(rows)
        if not flagged.all():
            flagged[~flagged] = self._inner.flags(rows[~flagged])
        return flagged

    def false_alarms(self, question: Question | None = None, poison: Records | None = None) -> Mask:
        flagged = ~self._kept
        attack = self._passed(question, poison) if question and poison else (None, None)
        flagged[self._kept] = self._inner.false_alarms(*attack)
        return flagged

    def renumbered(self, question: Question) -> Question:
        if question.position is None:
            return question
        return replace(question, position=int(self._kept[: question.position].sum()))

    def _passed(self, question: Question, poison: Records) -> tuple[Question, Records]:
        if len(poison):
            poison = Records.of(
                poison.schema, poison.rows, poison.counts * self.inside(poison.rows)
            )
        return self.renumbered(question), poison


class RangeFamily(WrapperFamily):
    name = "range checked"
    wrapper = RangeChecked
    subject: RangeSubject

    def __init__(self, detector: Any, training: Training, seed: int) -> None:
        checked = split(detector)[1]
        self.subject = RangeSubject(checked, training, seed)
        inner = self.subject.family
        self.goals, self.libraries = inner.goals, inner.libraries
        self.notes = ("Poison out of range is dropped, so every route keeps within.", *inner.notes)

    def check(self, goal: GoalName, cluster: int | None, threat: Threat) -> None:
        self.subject.family.check(goal, cluster, threat)

    def alerts(self, threat: Threat) -> tuple[str, ...]:
        with suppress(InputError):  # the threat allows no record that is in range
            return self.subject.family.alerts(self.subject.narrowed_threat(threat))
        return ()

    def case(self, question: Question) -> Case:
        if not self.subject.admits(question):
            return _Hopeless(question, "the target is out of range, and so always flagged")
        try:
            narrowed = self.subject.narrowed(question)
        except InputError:
            if not self.subject.admits_gaps:
                return _Hopeless(question, "the threat allows no record that is in range")
            narrowed = self.subject.renumbered(question)  # a missing value may still pass
        return _Narrowed(self.subject.family.case(narrowed), narrowed, self.subject.is_provable)


class _Narrowed(Case):
    def __init__(self, inner: Case, question: Question, is_provable: bool) -> None:
        self._inner, self._question, self._is_provable = inner, question, is_provable

    def attack(self, trial: Trial) -> None:
        self._inner.attack(rephrased(trial, self._question))

    def prove(self, enough: int | None) -> Bound | None:
        proof = self._inner.prove(enough) if self._is_provable else None
        return proof and proof.model_copy(update={"assumptions": (_DROPPED, *proof.assumptions)})

    def remarks(self, poison: Records | None) -> Remarks:
        return self._inner.remarks(poison)

    def scene(self, poison: Records) -> Scene | None:
        return self._inner.scene(poison)


class _Hopeless(Case):
    def __init__(self, question: Question, cause: str) -> None:
        self._budget, self._cause = question.threat.planned_budget, cause

    def attack(self, trial: Trial) -> None:
        trial.offer("any", None, self._cause)

    def prove(self, enough: int | None) -> Bound:
        return Bound(
            name="range check", at_least=self._budget + 1, assumptions=(_DROPPED,), impossible=True
        )


def _tighter(pick: Any, *limits: float | None) -> float | None:
    given = np.array([limit for limit in limits if limit is not None])
    return float(pick(given)) if len(given) else None
