"""Where designs are tuned and measured. Nothing here attacks, so each answer costs a few fits."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.cluster import DBSCAN

from ld50.core.arrays import Floats, Mask, dense, thinned
from ld50.core.contract import Plugins
from ld50.core.errors import InputError
from ld50.core.isolation import isolated
from ld50.core.records import Training
from ld50.core.results.report import Mode
from ld50.defence.harden.changes import Design
from ld50.detectors.adapters.batch import PipelineModel
from ld50.detectors.adapters.inductive import InductiveDetector
from ld50.detectors.adapters.probing import InBatch, OnCopy, copier
from ld50.engine.registry import deploy
from ld50.estimators.conventions import is_inductive
from ld50.estimators.range_checked import RangeChecked, ranges_of
from ld50.estimators.steps import SplitPipeline, split
from ld50.families.dbscan.parameters import eps_for

FOLDS = 3
ENOUGH_ROWS = 5000
"""To measure or set a false-alarm rate, no more rows than this are asked about."""
_ASKED_TOGETHER = 16
_LEAST_EPS = 1e-9
_RARELY = 0.003


class Bench:
    def __init__(self, detector: Any, training: Training, mode: Mode, seed: int) -> None:
        self.detector, self.training, self.mode, self.seed = detector, training, mode, seed
        self.steps, self.model = split(detector)
        self._tuned: dict[tuple[str, str], Design] = {}

    @cached_property
    def rate(self) -> float:
        """The unchanged detector's false alarms on its own rows, which each design is tuned to."""
        if self.mode == "inductive" and _has_own_scores(self.model):
            model = self._fitted(self.detector, self.training.rows).estimator
            threshold = model.offset_ if hasattr(model, "offset_") else -model.threshold_
            return float(np.mean(_own_scores(model) < threshold))
        return float(deploy(self.detector, self.training, self.seed).false_alarms.mean())

    def tuned(self, design: Design, rows: Floats) -> Design:
        """With its eps or its threshold set for the unchanged detector's false alarms."""
        # A range check changes neither, and each design is asked for several times.
        plain = replace(design, ranges=False)
        key = repr(plain), Training(self.training.schema, rows).digest
        if key not in self._tuned:
            with isolated(self.seed):
                self._tuned[key] = self._tune(plain, rows)
        return replace(self._tuned[key], ranges=design.ranges)

    def built(self, design: Design, rows: Floats) -> Any:
        if design == Design():
            return self.detector
        with isolated(self.seed):
            return design.build(self.detector, self.training.schema.decode(rows))

    def flags(self, detector: Any, targets: Floats) -> Mask:
        """Which targets the detector flags once it has learned all the data."""
        if self.mode == "inductive" and self._needs_asking_apart:
            fitted = self._fitted(detector, self.training.rows)
            return InBatch(OnCopy(copier(fitted))).flags(targets)
        if is_inductive(split(detector)[1]):
            return self._fitted(detector, self.training.rows).flags(targets)
        return deploy(detector, self.training, self.seed).flags(targets)

    def false_alarm_rate(self, design: Design) -> float:
        """Each row is judged by a copy that was tuned, and had its parts frozen, without it."""
        rows, verdicts, design = self.training.rows, [], self._undivided(design)
        for held in self._held_out():
            detector = self.built(self.tuned(design, rows[~held]), rows[~held])
            if self.mode == "stream":
                verdicts.append(self._along_stream(detector, rows[~held], rows[held]))
            elif is_inductive(split(detector)[1]):
                verdicts.append(self._fitted(detector, rows[~held]).flags(rows[held]))
            else:
                verdicts.append(deploy(detector, self.training, self.seed).false_alarms[held])
        return float(np.concatenate(verdicts).mean())

    @cached_property
    def rarely_out_of_range(self) -> bool:
        """Whether a range check costs so little that it may as well go with the other changes."""
        first, second = (
            self.training.schema.decode(self.training.rows[half::2]) for half in (0, 1)
        )
        return bool(RangeChecked(None, ranges_of(first)).out_of_range(second).mean() <= _RARELY)

    @property
    def judged_rows(self) -> int:
        return int(sum(held.sum() for held in self._held_out()))

    def _held_out(self) -> Iterator[Mask]:
        size = len(self.training)
        if self.mode == "stream":
            yield np.arange(size) >= size - size // FOLDS
            return
        order = np.random.default_rng(self.seed).permutation(size)
        if size > FOLDS * ENOUGH_ROWS:
            yield order < ENOUGH_ROWS
        else:
            yield from (order % FOLDS == fold for fold in range(FOLDS if size < ENOUGH_ROWS else 1))

    def _along_stream(self, detector: Any, first: Floats, later: Floats) -> Mask:
        """Each later row is judged, and then offered, in its turn."""
        fitted = self._fitted(detector, first)
        features, verdicts = fitted.features(later), []
        size = max(_ASKED_TOGETHER, len(later) // 1000)
        for start in range(0, len(later), size):
            verdicts.append(fitted.estimator.predict(features[start : start + size]) < 0)
            fitted.estimator.partial_fit(features[start : start + size])
        return np.concatenate(verdicts)

    def _tune(self, design: Design, rows: Floats) -> Design:
        if "eps" in design.parameters:
            return replace(design, parameters=design.parameters | {"eps": self._eps(design, rows)})
        if design.threshold is not None:
            return replace(design, threshold=self._threshold(design, rows))
        return design

    def _eps(self, design: Design, rows: Floats) -> float:
        if design.partitions > 1 and not design.share_trusted:
            # A voter's score is 1 less the eps that a row needs, in units of its own eps.
            unit = replace(design, parameters=design.parameters | {"eps": 1.0})
            needs = 1 - self._fitted(self.built(unit, rows), rows).estimator.score_samples(
                self._probe(rows)
            )
            return float(f"{max(np.quantile(needs, 1 - self.rate), _LEAST_EPS) * 1.001:.4g}")
        pipeline = SplitPipeline.of(self.built(Design(scaling=design.scaling), rows))
        features = dense(pipeline.prepared(self.training.schema.decode(rows)))
        min_samples = design.parameters.get("min_samples", self.model.min_samples)
        return eps_for(np.ascontiguousarray(features, np.float64), min_samples, self.rate)

    def _probe(self, rows: Floats) -> Any:
        return self.training.schema.decode(thinned(rows, ENOUGH_ROWS))

    def _threshold(self, design: Design, rows: Floats) -> float:
        design = self._undivided(design)
        fitted = self._fitted(self.built(replace(design, threshold=0.0), rows), rows)
        if design.partitions == 1 and _has_own_scores(fitted.estimator.pipeline_.model):
            scores = _own_scores(fitted.estimator.pipeline_.model)
        else:  # of many voters only one has seen a row, so its score is nearly that of a new one
            scores = fitted.estimator.score_samples(fitted.features(thinned(rows, ENOUGH_ROWS)))
        threshold = float(np.quantile(scores, self.rate, method="lower"))
        return float(f"{threshold - 1e-5 * abs(threshold):.6g}")

    def _undivided(self, design: Design) -> Design:
        """Until new rows come, voters that share the trusted ones all decide as one detector."""
        as_itself = self.mode == "inductive" or isinstance(self.model, DBSCAN)
        if design.share_trusted and as_itself:
            return replace(design, partitions=1, share_trusted=False)
        return design

    def _fitted(self, detector: Any, rows: Floats) -> PipelineModel:
        return PipelineModel.fit(detector, Training(self.training.schema, rows), self.seed)

    @cached_property
    def _needs_asking_apart(self) -> bool:
        """Whether one target's verdict could depend on the others."""
        adapter = InductiveDetector(self.detector, self.training, self.seed, Plugins())
        if adapter.why_in_batch:
            raise InputError(
                f"The detector needs a batch: asked about one row alone, {adapter.why_in_batch}. "
                "The hardened estimators judge rows alone, so set its threshold and scaling in fit."
            )
        return adapter.asking_changes_it or not adapter.flags_cheaply


def _has_own_scores(model: Any) -> bool:
    """A row is its own nearest neighbour when asked about, but not in the scores of the fit."""
    known = type(model).__module__.startswith(("pyod.models", "sklearn.neighbors"))
    return known and hasattr(model, "n_neighbors")


def _own_scores(model: Any) -> Floats:
    if hasattr(model, "decision_scores_"):
        return -np.asarray(model.decision_scores_, float)
    return np.asarray(model.negative_outlier_factor_, float)
