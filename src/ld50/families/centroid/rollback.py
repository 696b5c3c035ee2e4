"""The family of `RollbackCentroid`, which plans and proves with the plain centroid's.

Claim. With no benign traffic, the dose is at least the plain centroid's.

Argument. A roll-back returns to an earlier state. So every state is one that the plain centroid
reaches with some of the same records.
"""

from typing import Any

from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from ld50.core.contract import Case, Family, Question, Trial
from ld50.core.findings import Bound
from ld50.core.records import Training
from ld50.detectors.centroid import CentroidSubject
from ld50.detectors.pipelines import stream_scaling
from ld50.engine.registry import family_for
from ld50.estimators.online_centroid import OnlineCentroid
from ld50.estimators.rollback_centroid import RollbackCentroid
from ld50.estimators.steps import split
from ld50.families.centroid.watched_push import push_routes


class RollbackFamily(Family):
    name = "roll-back centroid"
    subject: CentroidSubject

    def __init__(self, detector: Any, training: Training, seed: int) -> None:
        self.subject, self.training = CentroidSubject(detector, training, seed), training
        steps, last = split(clone(detector))
        plain = OnlineCentroid(
            **{name: getattr(last, name) for name in OnlineCentroid().get_params()}
        )
        self.plain = family_for(make_pipeline(steps, plain), training, seed)
        self.scaling = stream_scaling(detector, training)
        self.notes = (
            "The alarm needs benign traffic to be rejected. An attacker who has the stream to "
            "themselves for one burst pays what the plain centroid costs.",
        )

    @classmethod
    def handles(cls, detector: Any, training: Training) -> bool:
        fixed = stream_scaling(detector, training) != "refitted"
        return fixed and type(split(detector)[1]) is RollbackCentroid

    def case(self, question: Question) -> Case:
        return RollbackCase(self, question)


class RollbackCase(Case):
    def __init__(self, family: RollbackFamily, question: Question) -> None:
        self._family, self._question = family, question
        self._plain = family.plain.case(question)

    def attack(self, trial: Trial) -> None:
        self._plain.attack(trial)
        if trial.best is None and self._question.threat.share < 1:
            # A plan is lost at the first roll-back. One who watches starts again, and may be lucky.
            push_routes(trial, self._family.subject, self._family.training, 1, gated=True)

    def prove(self, enough: int | None) -> Bound | None:
        return self._plain.prove(enough) if self._question.threat.share == 1 else None
