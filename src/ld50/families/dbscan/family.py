"""The DBSCAN family."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone
from sklearn.cluster import DBSCAN

from ld50.core.contract import Builder, Case, Family, Question
from ld50.core.errors import InputError
from ld50.core.records import Training
from ld50.core.schema import LARGEST_VALUE
from ld50.core.threat import Goal, Threat
from ld50.detectors.pipelines import Mobility, split
from ld50.detectors.preprocessing import sample_of
from ld50.families.dbscan.case import DbscanCase
from ld50.families.dbscan.detours import Detours
from ld50.families.dbscan.estimates import Estimates
from ld50.families.dbscan.geometry import Geometries
from ld50.families.dbscan.subject import DbscanSubject
from ld50.families.dbscan.tuning import build_dbscan, check_parameters, is_euclidean

_MOST_BLUR = 0.01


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
        if not is_euclidean(dbscan):
            return False
        try:
            sample = Geometries(detector, Training(training.schema, sample_of(training)))
        except InputError:
            raise
        except Exception:  # the user's own step may need all the rows, or be broken
            return False
        if not sample.traits.repeatable:
            return False
        inner, outer = sample.clean.radii(sample.clean.tree.points)
        return bool(np.median(outer - inner) < _MOST_BLUR * dbscan.eps)

    def check(self, goal: Goal, cluster: int | None, threat: Threat) -> None:
        if threat.share < 1:
            raise InputError("A share of the traffic applies to streams, and DBSCAN takes a batch.")
        if cluster is not None and cluster >= self._clusters:
            raise InputError(
                f"There is no cluster {cluster}: the clean data has {self._clusters}, from 0."
            )

    def alerts(self, threat: Threat) -> tuple[str, ...]:
        """Brute force takes the NaN of an overflowed distance for 0."""
        geometries = self.subject.geometries
        geometry, schema = geometries.clean, geometries.training.schema
        limited = [schema.position(name) for name in (*threat.ranges, *threat.fixed)]
        free = np.setdiff1d(np.flatnonzero(schema.limits[1] == LARGEST_VALUE), limited)
        if threat.in_range or not len(free) or geometries.traits.mobility != Mobility.FIXED:
            return ()
        rows = np.vstack([sample_of(geometries.training)[:200], geometry.reference])
        rows[-1, free] = np.finfo(np.float64).max / 2 / max(geometry.scale.max(), 1)
        dbscan = clone(geometry.dbscan).set_params(algorithm=geometry.algorithm, min_samples=2)
        with np.errstate(all="ignore"), suppress(ValueError):
            if dbscan.fit_predict(geometry.features(rows))[-1] >= 0:
                return (
                    "One record with values near 1e308 overflows scikit-learn's distances, counts "
                    "as a neighbour of other rows, and so can hide a target. The doses hold only "
                    'if training refuses values beyond 1e150, or uses algorithm="kd_tree".',
                )
        return ()

    def case(self, question: Question) -> Case:
        return DbscanCase(self.subject, self._estimates, self._detours, question)
