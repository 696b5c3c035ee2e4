"""The DBSCAN family."""

from collections.abc import Mapping
from typing import Any, ClassVar

from sklearn.cluster import DBSCAN

from ld50.core.contract import Builder, Case, Family, Question
from ld50.core.errors import InputError
from ld50.core.records import Training
from ld50.core.threat import GoalName, Threat
from ld50.detectors.preprocessing import sample_of
from ld50.estimators.steps import split
from ld50.families.dbscan.case import DbscanCase
from ld50.families.dbscan.detector import DbscanSubject
from ld50.families.dbscan.detours import Detours
from ld50.families.dbscan.estimates import Estimates
from ld50.families.dbscan.geometries import Geometries
from ld50.families.dbscan.overflow import overflow_alerts
from ld50.families.dbscan.tuning import build_dbscan, check_parameters
from ld50.kernels.dbscan.geometry import is_euclidean


class DbscanFamily(Family):
    name = "dbscan"
    builders: ClassVar[Mapping[str, Builder]] = {"dbscan": build_dbscan}
    subject: DbscanSubject

    def __init__(self, detector: Any, training: Training, seed: int) -> None:
        self.subject = DbscanSubject(detector, Geometries(detector, training))
        self._estimates, self._detours = Estimates(self.subject.fit), Detours(self.subject)
        self._clusters = int(self.subject.fit.labels.max()) + 1
        self.goals = ("unflagged", "join") if self._clusters else ("unflagged",)
        alpha = self.subject.geometries.clean.alpha
        self.notes = (
            f"min_samples caps the dose to be unflagged at {max(alpha - 1, 0):,}: that many "
            "records beside a target make a cluster of their own, wherever the threat allows them.",
        )
        if not self._clusters:
            self.notes = ("DBSCAN finds no cluster in the clean data. Raise eps.", *self.notes)

    @classmethod
    def handles(cls, detector: Any, training: Training) -> bool:
        """Where its geometry is known, and is not left to rounding. Refits answer the rest."""
        dbscan = split(detector)[1]
        if type(dbscan) is not DBSCAN:
            return False
        check_parameters(dbscan)
        if not (is_euclidean(dbscan) and training.schema.has_exact_geometry):
            return False
        try:
            sample = Geometries(detector, Training(training.schema, sample_of(training)))
        except InputError:
            raise
        except Exception:  # the user's own step may need all the rows, or be broken
            return False
        if not sample.traits.repeatable:
            return False
        return bool(sample.clean.is_sharp(sample.clean.tree.points).mean() > 0.5)

    def check(self, goal: GoalName, cluster: int | None, threat: Threat) -> None:
        if threat.share < 1:
            raise InputError("A share of the traffic applies to streams, and DBSCAN takes a batch.")
        if cluster is not None and cluster >= self._clusters:
            raise InputError(
                f"There is no cluster {cluster}: the clean data has {self._clusters}, from 0."
            )

    def alerts(self, threat: Threat) -> tuple[str, ...]:
        return overflow_alerts(self.subject.geometries, threat)

    def case(self, question: Question) -> Case:
        return DbscanCase(self.subject, self._estimates, self._detours, question)
