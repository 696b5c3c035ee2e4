"""A detector that learns along a stream, on a series: each sample is judged, and then learned."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.pipeline import make_pipeline

from ld50.core.arrays import Floats, Mask, dense
from ld50.core.contract import StreamModel
from ld50.core.errors import InputError
from ld50.core.isolation import isolated
from ld50.core.records import Training
from ld50.core.series import Samples, SeriesDetector, Verdicts
from ld50.core.threat import Threat
from ld50.data.split import prepare
from ld50.detectors.pipelines import scaling_of
from ld50.detectors.schedules.streams import Retraining, Stream, schedule_of
from ld50.detectors.series.probing import probe_alarms
from ld50.detectors.series.steps import (
    SeriesSteps,
    beside_values,
    feature_steps,
    rows_at,
    steps_of,
    steps_with_history,
)
from ld50.estimators.conventions import comes_from, fresh_copy
from ld50.estimators.online_centroid import OnlineCentroid
from ld50.estimators.steps import split

_CHECKPOINTS, _TRAILS = 64, 3
_LONGEST, _MOST_CALLS = 512, 160
"""Limits on a search whose replays go one sample at a time, or build features."""


@dataclass(frozen=True, eq=False)
class _Trail:
    """One replay, with copies of the model along it from which another can go on."""

    rows: Floats
    alarms: Mask
    models: dict[int, StreamModel]
    """By how many of the rows each has seen."""

    def shared_with(self, rows: Floats) -> int:
        """Give the last checkpoint before these rows differ from its own, or 0 if there is none."""
        length = min(len(rows), len(self.rows))
        same = np.append((rows[:length] == self.rows[:length]).all(axis=1), False).argmin()
        return max((seen for seen in self.models if seen <= same), default=0)


class StreamDetector(SeriesDetector):
    """A River model, in-house code with `learn_one`, a centroid, or a `Retrained` detector."""

    takes_rows = True
    longest = _LONGEST

    @classmethod
    def runs(cls, estimator: Any) -> bool:
        inner, schedule = schedule_of(estimator)
        return schedule is not None or hasattr(split(inner)[1], "learn_one")

    def examine(self) -> None:
        inner, schedule = schedule_of(self.estimator)
        history, steps, self._last = self.data, steps_of(inner), split(inner)[1]
        first = int(np.append(history.labelled, True).argmax())
        trusted = first - first // 2
        made = [] if _scores_one_series(self._last) else feature_steps(history)
        self._made, table = SeriesSteps.fit(made, history.frame(history.samples), ~history.labelled)
        count = len(steps)
        if isinstance(schedule, Retraining):
            trusted = max(trusted, first - schedule.longest_walk * schedule.every)
            # Steps that need earlier rows cannot be retrained on the accepted ones alone.
            count = steps_with_history(steps, table)
        self._front = steps[:count]
        self._steps: SeriesSteps | None = None
        self._steps, features = self._features(history.samples)
        self._dropped = len(history) - features.shape[0]
        if schedule is None and scaling_of(inner) == "refitted":
            self._steps = None
        self._begun = trusted - self._dropped
        if self._begun < 2:
            raise InputError("The series has too few samples before its first incident.")
        window = getattr(schedule, "window", None) or trusted
        self._kept = slice(max(self._begun - window, 0), self._begun)
        data = prepare(rows_at(features, np.arange(self._begun)[self._kept])).training
        rest = make_pipeline(*steps[count:], self._last) if steps[count:] else self._last
        self._inner = inner = self.plugins.adapt(rest, data, self.seed)
        if not isinstance(stream := schedule or inner.schedule, Stream):
            raise InputError(f"{type(self._last).__name__} does not learn along a stream.")
        self._stream = stream
        if not (schedule or hasattr(self._last, "fit")):
            self._begun, self._kept = 1, slice(1)
        self._trails: dict[int | None, list[_Trail]] = {}
        self.is_random, self.is_seeded = inner.is_random, inner.is_seeded
        self.libraries, self.scaling = inner.libraries, None if count else inner.scaling
        self.most_calls = _MOST_CALLS if schedule or made or steps else None
        self.warm_up = begun = self._begun + self._dropped
        if self._begun == 1:
            with self.asking():
                probe_alarms(self)
            self.warm_up = min(max(self.warm_up, begun), trusted)
        self.notes = (
            f"The detector takes the first {begun:,} of the samples on trust. Each later one is "
            "judged, and then offered for learning." + inner.asking_note,
        )

    def first_alterable(self, threat: Threat) -> int:
        return self.warm_up

    def built_features(self, samples: Samples) -> Any:
        return beside_values(self._made.features(self.data.frame(samples)), self.data)

    def judge(self, candidates: Sequence[Samples], seed: int | None) -> list[Verdicts]:
        verdicts = []
        with isolated(self.seed_for(seed)):
            for samples in candidates:
                alarms = np.zeros(len(samples.values), bool)
                if len(alarms) > self._dropped + self._begun:
                    rows = dense(self._features(samples)[1], float)
                    alarms[self._dropped :] = self._alarms(np.ascontiguousarray(rows), seed)
                verdicts.append(Verdicts(alarms))
        return verdicts

    def _features(self, samples: Samples) -> tuple[SeriesSteps, Any]:
        """Give the steps and their output. A scaler that is not frozen learns the poison too."""
        if self._steps is not None and not (self._made.steps or self._steps.steps):
            return self._steps, samples.values
        table = self._made.features(self.data.frame(samples))
        if self._steps is not None:
            return self._steps, self._steps.features(table)
        learned = np.arange(len(samples.values)) < samples.start
        known = self.data.labelled[: samples.start]
        learned[: len(known)] &= ~known
        return SeriesSteps.fit(fresh_copy(self._front, self.seed, reseed=False), table, learned)

    def _alarms(self, rows: Floats, seed: int | None) -> Mask:
        if type(self._last) is OnlineCentroid and not isinstance(self._stream, Retraining):
            centroid = fresh_copy(self._last, self.seed_for(seed), seed is not None)
            accepted = centroid.fit(rows[self._kept])._learn(rows[self._begun :])
            return np.append(np.zeros(self._begun, bool), ~accepted)
        trails = self._trails.setdefault(seed, [])
        trails.append(self._run(rows, trails, seed))
        del trails[1:-_TRAILS]  # the first is of the clean history
        return trails[-1].alarms

    def _run(self, rows: Floats, trails: Sequence[_Trail], seed: int | None) -> _Trail:
        """Replay the rows, from the latest checkpoint that an earlier replay shares with them."""
        alarms, every = np.zeros(len(rows), bool), len(self.data) // _CHECKPOINTS + 16
        trail = max(trails, key=lambda trail: trail.shared_with(rows), default=None)
        if trail is not None and (begin := trail.shared_with(rows)):
            models = {seen: model for seen, model in trail.models.items() if seen <= begin}
            alarms[:begin] = trail.alarms[:begin]
        else:
            begin, trusted = self._begun, Training(self._inner.data.schema, rows[self._kept])
            models = {begin: self._stream.start(self._inner, trusted, seed)}
        model = models[begin].copy()
        for place in range(begin, len(rows)):
            if place > begin and place % every == 0:
                models[place] = model.copy()
            alarms[place] = model.flags(rows[place : place + 1])[0]
            model.update(rows[place])
        return _Trail(rows, alarms, models)


def _scores_one_series(last: Any) -> bool:
    """Say whether a River model takes a sample's value as its target, and so no features."""
    return comes_from("river", last) and bool(getattr(last, "_supervised", False))
