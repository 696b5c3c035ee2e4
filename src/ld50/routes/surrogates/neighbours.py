"""A surrogate for LOF and k-NN detectors, which predicts failure at a fraction of a refit's cost.

Most replays of a search fail, and each repeats the search for every row's neighbours. Here a clean
row looks only among its nearest in the clean fit, and the poison. That is exact while the scaling
stays, and close while it moves a little. So it may only spare a replay that would clearly fail:
anything nearer to success goes to the real detector. So does a LOF whose rows have different
neighbours at equal distances, since rounding chooses among those.
"""

from typing import Any

import numpy as np
from sklearn.neighbors import NearestNeighbors

from ld50.core.arrays import Floats, Ints, Mask, dense
from ld50.core.contract import Detector
from ld50.core.distinct import distinct_rows
from ld50.core.groups import Group
from ld50.core.problem import Problem
from ld50.core.records import Records, Training
from ld50.core.results.report import Mode
from ld50.detectors.adapters.batch import BatchDetector
from ld50.detectors.incremental_steps import IncrementalSteps
from ld50.detectors.pipelines import Mobility
from ld50.estimators.conventions import relative
from ld50.estimators.steps import split
from ld50.routes.surrogates.neighbour_scores import NeighbourRule, neighbour_rule

_FEWEST_ROWS = 200
_MOST_CELLS = 50_000_000
_SPARE_CANDIDATES = 10
_MOST_DISTORTION = 1.5
"""Of one feature's scale against another's."""
_FARTHEST = 1e5
"""Times the data's own size. Beyond it, the real detector's rounding may decide."""
_LEAST_ERROR, _MOST_ERROR, _ERROR_PER_DISTORTION = 1e-3, 0.1, 0.05
_TIE, _MOST_TIED = 1e-9, 0.05


def surrogate_for(detector: Detector) -> "NeighbourSurrogate | None":
    """Make the surrogate of a detector. None if it has none, or it would not pay."""
    if not isinstance(detector, BatchDetector):
        return None
    clean, training, known = detector.clean_fit, detector.data, detector.traits
    rule = neighbour_rule(clean.estimator)
    follows = known.mobility == Mobility.FIXED or (known.linear and known.only_scalers_learn)
    if rule is None or not (follows and known.repeatable):
        return None
    rows, width = len(training), clean.features(training.rows[:1]).shape[1] + 4 * rule.neighbours
    if rows < max(_FEWEST_ROWS, 4 * rule.neighbours) or rows * width > _MOST_CELLS:
        return None
    surrogate = NeighbourSurrogate(rule, split(detector.estimator)[0], training, detector.mode)
    return surrogate if surrogate.error < _MOST_ERROR else None


class NeighbourSurrogate:
    """Scores poisoned data from the neighbours that the clean fit found."""

    def __init__(self, rule: NeighbourRule, steps: Any, training: Training, mode: Mode) -> None:
        self._rule, self._training, self._learns_target = rule, training, mode == "transductive"
        self._steps = None if steps is None else IncrementalSteps(steps, training)
        self._clean_steps = self._steps and self._steps.clean
        self._clean = self._features(self._clean_steps, training.rows)
        self._spans, self._size = np.ptp(self._clean, axis=0), np.abs(self._clean).max()
        search = NearestNeighbors(n_neighbors=2 * rule.neighbours + _SPARE_CANDIDATES)
        gaps, self._candidates = search.fit(self._clean).kneighbors()
        self._tied = self._have_ties(gaps) & rule.ties_matter
        own, nothing = rule.own_scores, np.empty(0, np.int64)
        scores = rule.scores(*self._neighbours(self._clean, nothing, moved=False))
        errors = np.abs(scores - own) / np.maximum(own, max(rule.threshold(own), 1e-300))
        self.error = _LEAST_ERROR + 2 * float(np.quantile(errors, 0.999))
        """By what share a score may be wrong, going by those with no poison."""
        if self._tied.mean() > _MOST_TIED:
            self.error = np.inf

    def failure(self, problem: Problem, poison: Records) -> float | None:
        """Give the target's margin if it clearly stays flagged, and otherwise None."""
        if isinstance(problem.goal.target, Group):
            return None
        margin, error = self.margin(problem, poison)
        return margin if margin > error * (1 + margin) else None

    def margin(self, problem: Problem, poison: Records) -> tuple[float, float]:
        """Predict the target's margin, with its relative error: infinite if that is unknown."""
        is_row = self._learns_target and problem.goal.target.in_training
        own = problem.goal.target.position if is_row else None
        copies = np.array([self._learns_target and own is None], np.int64)
        extra = poison + Records(poison.schema, problem.target[None], copies)
        (points, distortion), size = self._points(extra), len(self._clean)
        target = len(points) - 1 if own is None else own
        moderate = np.abs(points[size:]).max() <= _FARTHEST * self._size
        if not (moderate and distortion <= _MOST_DISTORTION):
            return 0.0, np.inf
        gaps, places = self._neighbours(points, extra.counts, moved=distortion > 1)
        near = np.r_[target, places[target]]
        if self._tied[near[near < size]].any():
            return 0.0, np.inf
        scores = self._rule.scores(gaps, places)
        threshold = self._rule.threshold(np.r_[scores[:size], scores[size:].repeat(extra.counts)])
        margin = float(relative(scores[target] - threshold, threshold))
        return margin, self.error + _ERROR_PER_DISTORTION * (distortion - 1)

    def _points(self, extra: Records) -> tuple[Floats, float]:
        """Give the clean and the extra rows' features, and how unevenly the scaling has moved."""
        steps, learned = self._steps, Records.of(extra.schema, extra.rows, extra.counts)
        if steps is None or steps.key(learned) == steps.key(learned.first(0)):
            return np.vstack([self._clean, self._features(self._clean_steps, extra.rows)]), 1.0
        training, fitted = self._training, steps.with_records(learned)
        points = self._features(fitted, np.vstack([training.outline, training.rows, extra.rows]))
        outline, points = np.split(points, [len(training.outline)])
        renumbered = steps.traits.learns_categories and not steps.traits.linear
        if renumbered or points.shape[1] != len(self._spans):
            return points, np.inf
        changes = np.ptp(outline, axis=0)[self._spans > 0] / self._spans[self._spans > 0]
        return points, float(changes.max() / changes.min())

    def _features(self, steps: Any, rows: Floats) -> Floats:
        table = rows if steps is None else steps.transform(self._training.schema.decode(rows))
        return np.ascontiguousarray(dense(table, float))

    def _have_ties(self, gaps: Floats) -> Mask:
        """Say which clean rows have two different neighbours at the same distance."""
        kinds, count = distinct_rows(self._clean)[1][self._candidates], self._rule.neighbours
        level = (np.diff(gaps) <= _TIE * gaps[:, 1:]) & (np.diff(kinds) != 0)
        last = gaps[:, [count]] * (1 + _TIE)
        return np.asarray((level & (gaps[:, 1:] <= last)).any(axis=1))

    def _neighbours(self, points: Floats, copies: Ints, moved: bool) -> tuple[Floats, Ints]:
        from ld50.kernels.nearest_rows import nearest_rows

        count = self._rule.neighbours
        tried = self._candidates.shape[1] if moved else count
        return nearest_rows(points, self._candidates, tried, copies, count)
