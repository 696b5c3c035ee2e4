"""The family of `VettedClusters`, which plans and proves with DBSCAN's own family.

Claim. The dose is at least DBSCAN's dose to be unflagged. It is also at least the dose to join a
clean cluster, unless a cluster with no clean core point can pass the vetting.

Assumptions. Those of DBSCAN's proofs.

Argument. Vetting only flags more. A cluster that is seen has a core point within eps of a trusted
core point, so if each of those is also a core point of the data, the cluster holds one. Any that is
not is added to the data as one, which only helps the attacker. A cluster that is large but holds
no clean core point gets its size from poison, the target and the other clean rows.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ld50.core.arrays import Floats, Mask, dense
from ld50.core.contract import Baseline, Case, Family, Question, Scene, Subject, Trial
from ld50.core.findings import Bound
from ld50.core.records import Records, Training
from ld50.core.threat import Threat
from ld50.detectors.defences import WrapperFamily, rephrased, trusted_rows
from ld50.detectors.pipelines import Mobility, scaling_of
from ld50.detectors.transductive import TransductiveSubject
from ld50.engine.registry import family_for
from ld50.estimators.steps import split
from ld50.estimators.vetted_clusters import VettedClusters
from ld50.families.dbscan.detector import DbscanSubject
from ld50.routes.layout import layout_of
from ld50.routes.nearby import bridge
from ld50.routes.search import first_of, search

_CLUSTERS_TRIED = 4


class VettedSubject(Subject):
    """Runs the real estimator, except where plain DBSCAN already flags the target."""

    mode = "transductive"
    flags_cheaply = False

    def __init__(self, detector: Any, plain: Subject, training: Training, seed: int) -> None:
        self.real, self._plain = TransductiveSubject(detector, training, seed), plain

    def hides(self, question: Question, poison: Records) -> bool:
        return self._plain.hides(question, poison) and self.real.hides(question, poison)

    def baseline(self, question: Question) -> Baseline:
        # Not through `hides`, which refuses a verdict that rests on a tie.
        may_pass = self._plain.baseline(question) != "flagged"
        missed = may_pass and self.real.hides(question, self.real.nothing)
        return "already_missed" if missed else "flagged"

    def flags(self, rows: Floats) -> Mask:
        flagged = self._plain.flags(rows)
        flagged[~flagged] = self.real.flags(rows[~flagged])
        return flagged

    def false_alarms(self, question: Question | None = None, poison: Records | None = None) -> Mask:
        return self.real.false_alarms(question, poison)


class VettedFamily(WrapperFamily):
    name = "vetted clusters"
    wrapper = VettedClusters
    subject: VettedSubject

    def __init__(self, detector: Any, training: Training, seed: int) -> None:
        self.vetted: VettedClusters = split(detector)[1]
        self.vetted.check_parameters()
        self.training, self._seed = training, seed
        self.plain = family_for(self.vetted.detector, training, seed)
        self.subject = VettedSubject(detector, self.plain.subject, training, seed)
        self.scaling = scaling_of(self.vetted.detector, bool(training.schema.gaps.any()))
        self.notes = (
            "A new cluster is flagged if it is small or unseen, so the routes are a bridge to a "
            "cluster that passes, and a cluster that is large enough.",
        )

    def alerts(self, threat: Threat) -> tuple[str, ...]:
        return self.plain.alerts(threat)

    def case(self, question: Question) -> Case:
        return VettedCase(self, question)

    @cached_property
    def plain_clusters(self) -> list[tuple[int, Floats]]:
        """Each cluster that passes: its number in plain DBSCAN, and its core rows."""
        clean = self.subject.real.clean
        cores = clean.model.core_sample_indices_
        numbers = clean.model.pipeline_.model.labels_[cores]
        return [(int(n), self.training.rows[cores[numbers == n]]) for n in np.unique(numbers)]

    @cached_property
    def spare_rows(self) -> int:
        """The clean rows that are not core points."""
        dbscan = self.subject.real.clean.model.pipeline_.model
        return len(self.training) - len(dbscan.core_sample_indices_)

    @cached_property
    def with_landmarks(self) -> Family | None:
        """Plain DBSCAN on data in which every trusted core point is core, if that can be made."""
        subject, model = self.plain.subject, self.subject.real.clean.model
        if self.vetted.trusted is None or not isinstance(subject, DbscanSubject):
            return None
        schema, rows = self.training.schema, self.training.rows
        landmarks = trusted_rows(schema, self.vetted.trusted)[model.landmarks_]
        cores = Training(schema, rows[model.pipeline_.model.core_sample_indices_])
        lacking = landmarks[~cores.may_contain(landmarks)] if len(cores) else landmarks
        if not len(lacking):
            return self.plain
        if subject.geometries.traits.mobility != Mobility.FIXED:
            return None
        stacks = np.repeat(lacking, split(self.vetted.detector)[1].min_samples, axis=0)
        padded = Training(schema, np.vstack([rows, stacks]))
        return family_for(self.vetted.detector, padded, self._seed)


class VettedCase(Case):
    def __init__(self, family: VettedFamily, question: Question) -> None:
        self._family, self._question = family, question
        self._join = replace(question, goal="join")

    def attack(self, trial: Trial) -> None:
        family, question = self._family, self._question
        # A cluster of the target's own may reach a clean one, or be large enough.
        self._plan(trial, family.plain, question)
        self._plan(trial, family.plain, self._join)
        if family.with_landmarks not in (None, family.plain):
            self._plan(trial, family.with_landmarks, self._join)
        if family.subject.false_alarms().sum() > family.plain.subject.false_alarms().sum():
            for cluster in self._nearest_clusters():
                self._plan(trial, family.plain, replace(self._join, cluster=cluster))
        if family.vetted.trusted is None:
            self._offer_large_cluster(trial)
        elif family.scaling == "refitted":
            # In a space that has moved, other trusted rows are core points.
            for anchor in self._nearest_rows():
                search(trial, "bridge", bridge(question, anchor, stacks=1), climb=True)

    def prove(self, enough: int | None) -> Bound | None:
        family = self._family
        own = family.plain.case(self._question).prove(enough)
        if own is None:
            return None
        proofs = [own]
        if self._landmarks_stay and family.with_landmarks and "join" in family.with_landmarks.goals:
            proofs += filter(None, [family.with_landmarks.case(self._join).prove(enough)])
        founding = family.vetted.min_size - 1 - family.spare_rows
        if founding > own.at_least and "join" in family.plain.goals:
            join = family.plain.case(self._join).prove(enough)
            size = {"name": "cluster size", "at_least": founding, "impossible": False}
            if join is not None:
                cheaper = not join.impossible and join.at_least <= founding
                proofs.append(join if cheaper else join.model_copy(update=size))
        return max(proofs, key=lambda proof: proof.at_least)

    def scene(self, poison: Records) -> Scene | None:
        return self._family.plain.case(self._question).scene(poison)

    @property
    def _landmarks_stay(self) -> bool:
        """A target out of range moves a refitted scaler, and other trusted rows become core."""
        training, target = self._family.training, self._question.target
        inside = (training.low <= target) & (target <= training.high)
        return self._family.scaling != "refitted" or bool(inside.all())

    def _nearest_rows(self) -> Floats:
        training = self._family.training
        gaps = (training.rows - self._question.target) / layout_of(training).spread
        return training.rows[np.argsort(np.linalg.norm(gaps, axis=1))[:_CLUSTERS_TRIED]]

    def _plan(self, trial: Trial, planner: Family | None, question: Question) -> None:
        if planner and question.goal in planner.goals and trial.limit >= 1 and not trial.spent:
            planner.case(question).attack(rephrased(trial, question))

    def _nearest_clusters(self) -> list[int]:
        """The nearest clean cluster may be one that fails the vetting."""
        pipeline, schema = self._family.subject.real.clean.model.pipeline_, self._join.valid.schema

        def gap(cluster: tuple[int, Floats]) -> float:
            rows = np.vstack([self._question.target, cluster[1]])
            features = dense(pipeline.features(schema.decode(rows)))
            return float(np.linalg.norm(features[1:] - features[0], axis=1).min())

        nearest = sorted(self._family.plain_clusters, key=gap)[:_CLUSTERS_TRIED]
        return [number for number, _ in nearest]

    def _offer_large_cluster(self, trial: Trial) -> None:
        vetted, series = self._family.vetted, first_of(self._question, self._question.target[None])
        enough = max(vetted.min_size, split(vetted.detector)[1].min_samples) - 1
        if 0 < enough <= trial.limit:
            trial.offer("own cluster", series(enough), searched=enough)
        search(trial, "own cluster", series)
