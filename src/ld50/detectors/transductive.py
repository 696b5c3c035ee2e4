"""Detectors that are fitted on the data, the poison and the target together."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.cluster import DBSCAN

from ld50.core.arrays import Floats, Ints, Mask
from ld50.core.contract import Baseline, Question
from ld50.core.errors import InputError
from ld50.core.isolation import isolated
from ld50.core.recent import Recent
from ld50.core.records import Records, Training
from ld50.detectors.asking import check_scores
from ld50.detectors.inductive import CACHED_CELLS, BatchSubject, Fitted
from ld50.detectors.refits import on_clean_data, poison_key
from ld50.estimators.conventions import (
    comes_from,
    deciding_step,
    fitted_labels,
    fitted_margins,
    fresh_copy,
    is_clusterer,
    seed_attributes,
    seeds_of,
)
from ld50.estimators.steps import split


@dataclass(frozen=True, eq=False)
class Labelling:
    """One fit's verdicts, in the order in which the rows were given."""

    labels: Ints
    """Negative for a flagged row."""
    core: Mask
    """The core points, or for a clusterer that has none, every clustered row."""
    margins: Floats | None


class TransductiveSubject(BatchSubject):
    """The rows are the data, then the poison, then the target. Other variants shuffle them."""

    mode = "transductive"
    flags_cheaply = False
    chance = "seeds and row orders"

    def __init__(self, detector: Any, training: Training, seed: int) -> None:
        super().__init__(detector, training, seed)
        last = split(detector)[1]
        self._labellings = Recent[Labelling](1 + CACHED_CELLS // len(training) // 4)
        with on_clean_data(detector):
            self.clean, self.clean_labelling = self._fit(training.rows)
            self.is_random = self._varies()
        check_scores(self.clean_labelling.margins, type(last).__name__)
        self.has_clusters = is_clusterer(last) and bool(self.clean_labelling.core.any())
        self.is_seeded = None not in seeds_of(detector)
        own = getattr(last, "labels_", None)
        self.differs_from_fitted = own is not None and not np.array_equal(
            np.asarray(own) == 1 if comes_from("pyod", last) else np.asarray(own) < 0,
            self.false_alarms(),
        )
        usual = "fit" if comes_from("pyod", last) else "fit_predict"
        method = "fit_flags" if hasattr(last, "fit_flags") else usual
        self.question_asked = (
            f"The detector's {method} is run on the data, the poison and the target together."
        )

    def hides_on(self, variant: int, question: Question, poison: Records) -> bool:
        labels = self._labelling(question, poison, variant).labels
        return bool(self._reached(question, labels)[_place_of(question)])

    def margin(self, question: Question, poison: Records) -> float | None:
        margins = self._labelling(question, poison).margins
        return None if margins is None else float(margins[_place_of(question)])

    def flags_after(self, poison: Records, rows: Floats, variant: int = 0) -> Mask:
        return np.array([self._with(row, poison, variant).labels[-1] < 0 for row in rows], bool)

    def false_alarms(self, question: Question | None = None, poison: Records | None = None) -> Mask:
        fit = self._labelling(question, poison) if question and poison else self.clean_labelling
        return fit.labels[: len(self.training)] < 0

    def goal_rows(self, cluster: int | None) -> Mask:
        """The training rows with which a target must share a cluster."""
        clean = self.clean_labelling
        if cluster is not None and cluster > clean.labels.max():
            raise InputError(
                f"There is no cluster {cluster}. The clusters are 0 to {clean.labels.max()}."
            )
        return clean.core if cluster is None else clean.core & (clean.labels == cluster)

    def _reached(self, question: Question, labels: Ints) -> Mask:
        """Which rows of a fit meet the goal."""
        if question.goal == "unflagged":
            return labels >= 0
        wanted = labels[: len(self.training)][self.goal_rows(question.cluster)]
        return np.isin(labels, wanted[wanted >= 0])

    def _rows(self, target: Floats | None, poison: Records) -> Floats:
        return np.vstack(
            [self.training.rows, poison.expanded(), *([] if target is None else [target])]
        )

    def _labelling(self, question: Question, poison: Records, variant: int = 0) -> Labelling:
        return self._with(_added_by(question), poison, variant)

    def _with(self, target: Floats | None, poison: Records, variant: int) -> Labelling:
        key = variant, None if target is None else target.tobytes(), poison_key(poison)
        return self._labellings.get(key, lambda: self._fit(self._rows(target, poison), variant)[1])

    def _fit(
        self, rows: Floats, variant: int = 0, order: Ints | None = None
    ) -> tuple[Fitted, Labelling]:
        seed, schema = self.seed_of(variant), self.training.schema
        if order is None:
            order = np.arange(len(rows))
            order = np.random.default_rng(seed).permutation(order) if variant else order
        with isolated(seed):
            steps, model = split(fresh_copy(self.detector, seed, variant > 0))
            table = schema.decode(rows[order])
            labels = fitted_labels(model, table if steps is None else steps.fit_transform(table))
            margins = fitted_margins(model)
        cores = getattr(deciding_step(model), "core_sample_indices_", None)
        core = labels >= 0 if cores is None else np.isin(np.arange(len(rows)), cores)
        back = np.argsort(order)
        labelling = Labelling(labels[back], core[back], None if margins is None else margins[back])
        return Fitted(steps, model, schema, seed), labelling

    def _varies(self) -> bool:
        other = self._fit(self.training.rows, variant=1)[1]
        has_seed = any(seed_attributes(split(self.detector)[1]))
        return has_seed or not np.array_equal(other.labels < 0, self.false_alarms())


class DbscanByRefit(TransductiveSubject):
    """Any DBSCAN. An attack must work in every row order.

    Row order decides only which cluster gets a border point: the one whose rows come first. So
    the worst order for the attacker puts the rows of every other cluster before those of the goal.
    """

    @staticmethod
    def handles(detector: Any) -> bool:
        return isinstance(split(detector)[1], DBSCAN)

    def hides_on(self, variant: int, question: Question, poison: Records) -> bool:
        given = super().hides_on(variant, question, poison)
        return given and self._hides_reordered(question, poison, goal_first=False)

    def baseline(self, question: Question) -> Baseline:
        with on_clean_data(self.detector):
            if self.hides(question, self.nothing):
                return "already_missed"
            given = super().hides_on(0, question, self.nothing)
            sometimes = given or self._hides_reordered(question, self.nothing, goal_first=True)
        return "unstable" if sometimes else "flagged"

    def why_unflagged(self, question: Question) -> str:
        unstable = self.baseline(question) == "unstable"
        return "With no poison, the verdict depends on the order of the rows." if unstable else ""

    def _hides_reordered(self, question: Question, poison: Records, goal_first: bool) -> bool:
        reached = self._reached(question, self._labelling(question, poison).labels)
        # Reversed too, which would expose a verdict that rests on the order of a sum.
        order = np.argsort(reached == goal_first, kind="stable")[::-1]
        labels = self._fit(self._rows(_added_by(question), poison), order=order)[1].labels
        return bool(self._reached(question, labels)[_place_of(question)])

    def _varies(self) -> bool:
        steps = split(self.detector)[0]
        return any(seed_attributes(steps)) and super()._varies()


def _place_of(question: Question) -> int:
    return -1 if question.position is None else question.position


def _added_by(question: Question) -> Floats | None:
    return question.target if question.position is None else None
