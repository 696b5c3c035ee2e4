"""Tuning variants to the detector's own false-alarm rate, and checking it on held-out rows."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.cluster import DBSCAN
from sklearn.utils import gen_batches

from ld50.core.arrays import Floats, Mask, dense, thinned
from ld50.core.contract import Plugins
from ld50.core.errors import InputError
from ld50.core.isolation import isolated
from ld50.core.records import Training
from ld50.core.results.report import Mode
from ld50.defence.harden.changes import Variant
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


class Tuner:
    """Builds a detector's variants, tuned on the trusted rows. Each answer costs a few fits."""

    def __init__(self, detector: Any, training: Training, mode: Mode, seed: int) -> None:
        self.detector, self.training, self.mode, self.seed = detector, training, mode, seed
        self.steps, self.model = split(detector)
        self._tuned: dict[tuple[str, str], Variant] = {}

    @cached_property
    def target_rate(self) -> float:
        """The unchanged detector's false alarms on its own rows, which variants are tuned to."""
        if self.mode == "inductive" and _has_own_scores(self.model):
            model = self._fitted(self.detector, self.training).estimator
            threshold = model.offset_ if hasattr(model, "offset_") else -model.threshold_
            return float(np.mean(_own_scores(model) < threshold))
        return float(deploy(self.detector, self.training, self.seed).false_alarms.mean())

    def tuned(self, variant: Variant, data: Training | None = None) -> Variant:
        """Set the variant's eps or threshold for the target rate, on `data` or all trusted rows."""
        # A range check changes neither, and each variant is asked for several times.
        plain, data = replace(variant, ranges=False), data or self.training
        if (key := (repr(plain), data.digest)) not in self._tuned:
            with isolated(self.seed):
                self._tuned[key] = self._tune(plain, data)
        return replace(self._tuned[key], ranges=variant.ranges)

    def estimator(self, variant: Variant, data: Training | None = None) -> Any:
        """Build the variant's unfitted estimator, tuned on `data` or all trusted rows."""
        return self._built(self.tuned(variant, data), data or self.training)

    def flags(self, detector: Any, targets: Floats) -> Mask:
        """Say which targets the detector flags once it has learned all the data."""
        if self.mode == "inductive" and self._needs_asking_apart:
            fitted = self._fitted(detector, self.training)
            return InBatch(OnCopy(copier(fitted))).flags(targets)
        if is_inductive(split(detector)[1]):
            return self._fitted(detector, self.training).flags(targets)
        return deploy(detector, self.training, self.seed).flags(targets)

    def false_alarm_rate(self, variant: Variant) -> float:
        """Measure false alarms, each row on a copy that was tuned and frozen without it."""
        rows, verdicts = self.training.rows, []
        for held in self._held_out():
            rest = Training(self.training.schema, rows[~held])
            detector = self.estimator(self._undivided(variant), rest)
            if self.mode == "stream":
                verdicts.append(_flags_along_stream(self._fitted(detector, rest), rows[held]))
            elif is_inductive(split(detector)[1]):
                verdicts.append(self._fitted(detector, rest).flags(rows[held]))
            else:
                verdicts.append(deploy(detector, self.training, self.seed).false_alarms[held])
        return float(np.concatenate(verdicts).mean())

    @cached_property
    def rarely_out_of_range(self) -> bool:
        """Whether a range check costs so little that it may as well go with the other changes."""
        rows, decode = self.training.rows, self.training.schema.decode
        first, second = decode(rows[::2]), decode(rows[1::2])
        return bool(RangeChecked(None, ranges_of(first)).out_of_range(second).mean() <= _RARELY)

    @property
    def judged_rows(self) -> int:
        """How many held-out rows are behind a false-alarm rate."""
        return int(sum(held.sum() for held in self._held_out()))

    def _held_out(self) -> Iterator[Mask]:
        """Mark the rows of each fold: a stream's last part, or else random ones."""
        size = len(self.training)
        if self.mode == "stream":
            yield np.arange(size) >= size - size // FOLDS
            return
        order = np.random.default_rng(self.seed).permutation(size)
        if size > FOLDS * ENOUGH_ROWS:
            yield order < ENOUGH_ROWS
        else:
            yield from (order % FOLDS == fold for fold in range(FOLDS if size < ENOUGH_ROWS else 1))

    def _tune(self, variant: Variant, data: Training) -> Variant:
        if "eps" in variant.parameters:
            return _with_eps(variant, self._eps(variant, data))
        if variant.threshold is not None:
            return replace(variant, threshold=self._threshold(variant, data))
        return variant

    def _eps(self, variant: Variant, data: Training) -> float:
        """Find the eps at which DBSCAN, or a vote of them, flags the target rate of the rows."""
        if variant.partitions > 1 and not variant.share_trusted:
            # A voter's score is 1 less the eps that a row needs, in units of its own eps.
            vote = self._built(_with_eps(variant, 1.0), data)
            needs = 1 - _scores(self._fitted(vote, data), data)
            return float(f"{max(np.quantile(needs, 1 - self.target_rate), _LEAST_EPS) * 1.001:.4g}")
        pipeline = SplitPipeline.of(self._built(Variant(scaling=variant.scaling), data))
        features = np.ascontiguousarray(dense(pipeline.prepared(data.decoded())), np.float64)
        min_samples = variant.parameters.get("min_samples", self.model.min_samples)
        return eps_for(features, min_samples, self.target_rate)

    def _threshold(self, variant: Variant, data: Training) -> float:
        """Find the score below which the target rate of the rows lie."""
        variant = self._undivided(variant)
        fitted = self._fitted(self._built(replace(variant, threshold=0.0), data), data)
        if variant.partitions == 1 and _has_own_scores(fitted.estimator.pipeline_.model):
            scores = _own_scores(fitted.estimator.pipeline_.model)
        else:  # of many voters only one has seen a row, so its score is nearly that of a new one
            scores = _scores(fitted, data)
        threshold = float(np.quantile(scores, self.target_rate, method="lower"))
        return float(f"{threshold - 1e-5 * abs(threshold):.6g}")

    def _undivided(self, variant: Variant) -> Variant:
        """Replace voters that share the trusted rows by one: until new rows come, they agree."""
        as_itself = self.mode == "inductive" or isinstance(self.model, DBSCAN)
        if variant.share_trusted and as_itself:
            return replace(variant, partitions=1, share_trusted=False)
        return variant

    def _built(self, variant: Variant, data: Training) -> Any:
        with isolated(self.seed):
            is_same = variant == Variant()
            return self.detector if is_same else variant.build(self.detector, data.decoded())

    def _fitted(self, detector: Any, data: Training) -> PipelineModel:
        return PipelineModel.fit(detector, data, self.seed)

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


def _with_eps(variant: Variant, eps: float) -> Variant:
    return replace(variant, parameters=variant.parameters | {"eps": eps})


def _flags_along_stream(fitted: PipelineModel, rows: Floats) -> Mask:
    """Judge the rows in turn, and offer each to the stream detector afterwards."""
    features, verdicts = fitted.features(rows), []
    for part in gen_batches(len(rows), max(_ASKED_TOGETHER, len(rows) // 1000)):
        verdicts.append(fitted.estimator.predict(features[part]) < 0)
        fitted.estimator.partial_fit(features[part])
    return np.concatenate(verdicts)


def _scores(fitted: PipelineModel, data: Training) -> Any:
    return fitted.estimator.score_samples(fitted.features(thinned(data.rows, ENOUGH_ROWS)))


def _has_own_scores(model: Any) -> bool:
    """Say whether it keeps scores of its training rows in which none is its own neighbour."""
    known = type(model).__module__.startswith(("pyod.models", "sklearn.neighbors"))
    return known and hasattr(model, "n_neighbors")


def _own_scores(model: Any) -> Floats:
    if hasattr(model, "decision_scores_"):
        return -np.asarray(model.decision_scores_, float)
    return np.asarray(model.negative_outlier_factor_, float)
