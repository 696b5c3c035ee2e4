"""The family of last resort: it takes any detector that can be refitted and asked."""

from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from ld50.core.arrays import Floats
from ld50.core.contract import Case, Family, Question, Remarks, Trial
from ld50.core.errors import InputError
from ld50.core.findings import Bound, Figure
from ld50.core.isolation import isolated
from ld50.core.records import Records, Training
from ld50.core.threat import GoalName, Threat
from ld50.detectors.inductive import BatchSubject, InductiveSubject
from ld50.detectors.online import OnlineSubject, running_kind
from ld50.detectors.pipelines import stream_scaling
from ld50.detectors.refits import FLAGS_NOTHING, RefitSubject
from ld50.detectors.refitted_streams import FREEZE, RefittedCentroid, RefittedStream
from ld50.detectors.retraining import Retrained, RetrainedSubject
from ld50.detectors.transductive import DbscanByRefit, TransductiveSubject
from ld50.engine.built_ins import BUILDERS
from ld50.estimators.conventions import comes_from, deciding_step, is_inductive, is_transductive
from ld50.estimators.online_centroid import OnlineCentroid
from ld50.estimators.steps import split
from ld50.families.dbscan.any_metric import Chains
from ld50.families.generic.frozen_neighbours import FrozenNeighbours
from ld50.families.generic.specialist import Specialist
from ld50.families.histograms import Histograms
from ld50.families.neighbours import Neighbours
from ld50.routes.decoys import Decoys
from ld50.routes.layout import layout_of
from ld50.routes.portfolio import Portfolio
from ld50.routes.search import first_of, search
from ld50.routes.stretch import offer_corner

SPECIALISTS: tuple[type[Specialist], ...] = (Neighbours, FrozenNeighbours, Histograms, Chains)

NO_PROOF = (
    "There is no proof for this detector, so a better attack than those found may exist. "
    "A target with no attack found is not known to be safe."
)
FLAGS_EVERYTHING = (
    "The detector flags every row of its own training data, so a target that stays flagged shows "
    "nothing. Check its threshold, and that its scores are not NaN."
)


class GenericFamily(Family):
    name = "generic"
    builders = BUILDERS
    subject: RefitSubject

    def __init__(self, detector: Any, training: Training, seed: int) -> None:
        subject = self.subject = _subject_for(detector, training, seed)
        self.portfolio = Portfolio(subject, training, Decoys(training, subject.margins))
        self.specialists: list[Specialist] = []
        if isinstance(subject, BatchSubject):
            model = subject.clean.model
            self.specialists = [kind(subject) for kind in SPECIALISTS if kind.handles(model)]
        if isinstance(subject, TransductiveSubject) and subject.has_clusters:
            self.goals = ("unflagged", "join")
        if isinstance(detector, Retrained):
            detector = detector.detector
        elif self._refits_stream:
            self.scaling = "refitted"
        elif isinstance(subject, OnlineSubject):
            self.scaling = subject.scaling
        last = deciding_step(split(detector)[1])
        self.libraries = tuple(name for name in ("pyod", "river") if comes_from(name, last))
        self.notes = (subject.question_asked, *self._caveats())

    @classmethod
    def handles(cls, detector: Any, training: Training) -> bool:
        """Always, so that it can say what a detector lacks."""
        return True

    def check(self, goal: GoalName, cluster: int | None, threat: Threat) -> None:
        if threat.share < 1 and self.subject.mode != "stream" and not self._refits_stream:
            raise InputError(
                "A share of the traffic applies to detectors that learn along a stream. "
                "Leave it out, or wrap the detector in ld50.Retrained."
            )
        if cluster is not None:
            if not (isinstance(self.subject, TransductiveSubject) and "join" in self.goals):
                raise InputError("This detector has no clusters to choose from.")
            self.subject.goal_rows(cluster)

    def alerts(self, threat: Threat) -> tuple[str, ...]:
        subject = self.subject.batch if isinstance(self.subject, RetrainedSubject) else self.subject
        if not isinstance(subject, DbscanByRefit):
            return (FLAGS_EVERYTHING,) if subject.false_alarms().all() else ()
        from ld50.families.dbscan.geometries import Geometries
        from ld50.families.dbscan.overflow import overflow_alerts

        with suppress(Exception), isolated(subject.seed):  # the user's steps may raise anything
            return overflow_alerts(Geometries(subject.detector, subject.training), threat)
        return ()

    def case(self, question: Question) -> Case:
        return GenericCase(self, question)

    def normal_rows(self, question: Question) -> Floats:
        subject, rows = self.subject, self.subject.training.rows
        if isinstance(subject, TransductiveSubject) and question.goal == "join":
            return rows[subject.goal_rows(question.cluster)]
        return self._unflagged_rows

    @cached_property
    def _unflagged_rows(self) -> Floats:
        rows, flagged = self.subject.training.rows, self.subject.false_alarms()
        return rows if flagged.all() else rows[~flagged]

    @property
    def _refits_stream(self) -> bool:
        return isinstance(self.subject, RefittedCentroid | RefittedStream)

    def _caveats(self) -> list[str]:
        notes = [] if self.has_proofs else [NO_PROOF]
        notes += [FREEZE] * self._refits_stream + [FLAGS_NOTHING] * self.subject.flags_nothing
        if not self.subject.is_seeded and self.subject.is_random:
            notes.append(
                "The detector is random and has no seed, so it was given the audit's."
                " The repeat rate says how often an attack works on others."
            )
        return notes

    @property
    def has_proofs(self) -> bool:
        return any(type(one).prove is not Specialist.prove for one in self.specialists)


class GenericCase(Case):
    def __init__(self, family: GenericFamily, question: Question) -> None:
        self._family, self._question = family, question

    def attack(self, trial: Trial) -> None:
        for specialist in self._family.specialists:
            specialist.attack(trial)
        proved = 1 if self._proof is None else self._proof.at_least
        for step in self._family.portfolio.steps(trial, self._family.normal_rows(self._question)):
            if trial.limit < proved or trial.spent:
                return
            step()
        subject = self._family.subject
        if isinstance(subject, RefittedStream):
            offer_corner(trial, subject.training)
        if isinstance(subject, InductiveSubject) and subject.why_in_batch:
            _offer_copies_beyond(trial, subject.training)

    def prove(self, enough: int | None) -> Bound | None:
        return self._proof

    def remarks(self, poison: Records | None) -> Remarks:
        detector, figures = self._family.subject.detector, {}
        if poison and isinstance(detector, Retrained) and self._question.threat.share == 1:
            retrains = len(poison) // detector.every
            figures["retrains"] = Figure(label="retrains", value=retrains, unit="number")
        unproved = self._family.has_proofs and self._proof is None
        note = "There is no proof under this threat: poison can move the scaling or the arithmetic."
        notes = note * unproved, self._family.subject.nan_note(self._question)
        return Remarks(figures=figures, notes=tuple(filter(None, notes)))

    @cached_property
    def _proof(self) -> Bound | None:
        proofs = (specialist.prove(self._question) for specialist in self._family.specialists)
        return max(filter(None, proofs), key=lambda proof: proof.at_least, default=None)


def _offer_copies_beyond(trial: Trial, training: Training) -> None:
    """A step that normalises by its batch draws copies inward, so they must start farther out."""
    question, middle = trial.question, layout_of(training).middle
    outward = np.where(training.schema.categorical, 0, question.target - middle)
    for share in (0.25, 0.5, 1):
        series = first_of(question, (question.target + share * outward)[None])
        search(trial, "copies", series, "beyond the target", climb=True)


def _subject_for(detector: Any, training: Training, seed: int) -> RefitSubject:
    if isinstance(detector, Retrained):
        return RetrainedSubject(detector, batch_subject(detector.detector, training, seed), seed)
    last = split(detector)[1]
    if (kind := running_kind(last)) is None:
        return batch_subject(detector, training, seed)
    if stream_scaling(detector, training) != "refitted":
        return OnlineSubject(detector, training, seed, kind)
    if isinstance(last, OnlineCentroid):
        return RefittedCentroid(detector, training, seed)
    return RefittedStream(detector, training, seed, kind)


def batch_subject(detector: Any, training: Training, seed: int) -> BatchSubject:
    last = split(detector)[1]
    if getattr(last, "metric", None) == "precomputed":
        raise InputError(
            'With metric="precomputed" the rows are distances, and poison cannot be added to them. '
            "Give the records themselves, and the metric by name or as a function."
        )
    if is_inductive(last):
        return InductiveSubject(detector, training, seed)
    if is_transductive(last):
        kind = DbscanByRefit if DbscanByRefit.handles(detector) else TransductiveSubject
        return kind(detector, training, seed)
    raise InputError(
        f"{type(last).__name__} is not a detector that ld50 can run. It needs fit and flags, "
        "fit_flags, or learn_one and flags_one; or to come from scikit-learn, PyOD or River."
    )
