"""Hardening the online centroid, which is priced along the later part of its stream."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from ld50.core.arrays import Floats, Mask, thinned
from ld50.core.errors import on_clean_data
from ld50.core.records import Training
from ld50.defence.harden.changes import Variant
from ld50.defence.harden.new_patterns import level_shift
from ld50.defence.harden.result import Basis, Learning, Price
from ld50.defence.harden.tables import Halves, TableHardener, TableRequest
from ld50.detectors.adapters.batch import PipelineModel
from ld50.detectors.pipelines import stream_scaling
from ld50.estimators.leashed_centroid import LeashedCentroid
from ld50.estimators.online_centroid import OnlineCentroid
from ld50.estimators.rollback_centroid import RollbackCentroid
from ld50.estimators.steps import split

_LEASHES = ((0.25, 10), (0.05, 20), (0.002, 20))
"""A leash does nothing for a target that lies within its length of the edge."""
_ASKED_TOGETHER, _SHIFTED_ROWS = 16, 2000
_WINDOWS, _STEPS_A_WINDOW = 10, 10
_ACCEPTED = 0.1
"""A shift is accepted once no greater share of the rows is flagged than this, and the usual."""
_METHOD = (
    "Each option learns the first two thirds of the rows, and is judged on the rest as a stream.",
    "To measure learning, all traffic shifts so far that half of it is flagged. An option has all "
    f"but stopped learning if it has not followed within {_WINDOWS} of the detector's windows.",
)


def is_centroid(detector: Any) -> bool:
    return isinstance(split(detector)[1], OnlineCentroid)


class CentroidHardener(TableHardener):
    """Tries a wider window, the other rules, a roll-back and leashes."""

    attacks_cheaply = True

    def __init__(self, table: TableRequest) -> None:
        super().__init__(table)
        training, self._model = self.training, split(self.detector)[1]
        self._attacks = table.candidates.rows[self.known_attacks()]
        with on_clean_data(self.detector):
            own = PipelineModel.fit(self.detector, training, self.seed)
            flagged = own.flags(self._attacks)
            halves = Halves.dealt(flagged, own.margins(self._attacks))
            sample = thinned(training.rows, _SHIFTED_ROWS)
            self._usual_rate = float(own.flags(sample).mean())
        self._held_out = self._attacks[halves.held_out]
        self.choose_targets(self._held_out[flagged[halves.held_out]], halves)
        self.choose_groups(table.candidates, lambda: table.own.deployment)
        sample = np.random.default_rng(self.seed).permutation(sample)
        self._shifted = level_shift(training, sample, own.flags)
        self._window = self._model.window or len(training)
        self.basis = Basis(
            rows=len(training),
            known_attacks=len(self._attacks),
            judged_rows=len(training) // 3,
            judged_targets=len(self._held_out),
            method=_METHOD,
        )

    def ladders(self) -> list[list[Variant]]:
        variants = list(self._variants())
        if stream_scaling(self.detector, self.training) == "refitted":
            # A refit of the whole pipeline passes no gate and no leash, so freezing comes first.
            variants = [replace(variant, scaling="frozen") for variant in variants]
        named = {variant.name: variant for variant in variants}
        return [[variant] for name, variant in named.items() if name != self.unchanged.name]

    def price(self, change: Variant) -> Price:
        rows, first = self.training.rows, len(self.training) - self.basis.judged_rows
        earlier = Training(self.schema, rows[:first])
        fitted = PipelineModel.fit(self.estimator(change, earlier), earlier, self.seed)
        alarms = _along_stream(fitted, rows[first:], learns=not change.never_retrained)
        fitted = PipelineModel.fit(estimator := self.estimator(change), self.training, self.seed)
        return Price(
            false_alarm_rate=float(alarms.mean()),
            recall=float(fitted.flags(self._held_out).mean()),
            unhideable=int(fitted.flags(self._attacks).sum()) * change.never_retrained,
            learning=None if change.never_retrained else self._learning(fitted),
            **self.training_cost(estimator, self.training),
        )

    def _variants(self) -> Iterator[Variant]:
        model, rows = self._model, len(self.training)
        wider = {"window": min(10 * self._window, rows)} if self._window < rows else {}
        yield from (Variant(), Variant(parameters=wider))
        if type(model) is not LeashedCentroid:
            rules = [rule for rule in ("average", "infinite") if rule != model.rule]
            yield from (Variant(parameters={"rule": rule}) for rule in rules)
        limit = round(min(max(0.1, 4 * self._usual_rate), 0.9), 2)
        yield Variant(kind=RollbackCentroid, parameters={"limit": limit})
        for leash, slowness in _LEASHES:
            yield Variant(kind=LeashedCentroid, parameters={"leash": leash, "slowness": slowness})
        yield Variant(kind=LeashedCentroid, parameters={"leash": 0.25, "slowness": 10, **wider})

    def _learning(self, fitted: PipelineModel) -> Learning | None:
        """Send shifted rows until the centroid has followed them."""
        if self._shifted is None:
            return None
        features, step = fitted.features(self._shifted), -(-self._window // _STEPS_A_WINDOW)
        for sent in range(step, _WINDOWS * self._window + 1, step):
            places = np.arange(sent - step, sent) % len(self._shifted)
            fitted.estimator.partial_fit(getattr(features, "iloc", features)[places])
            if np.mean(fitted.estimator.predict(features) < 0) <= self._usual_rate + _ACCEPTED:
                return Learning(rows=sent)
        return None


def _along_stream(fitted: PipelineModel, rows: Floats, learns: bool) -> Mask:
    """Judge the rows in turn, and offer each to the stream detector afterwards."""
    if not learns:
        return fitted.flags(rows)
    features, verdicts = fitted.features(rows), []
    for part in gen_batches(len(rows), max(_ASKED_TOGETHER, len(rows) // 1000)):
        verdicts.append(fitted.estimator.predict(features[part]) < 0)
        fitted.estimator.partial_fit(features[part])
    return np.concatenate(verdicts)
