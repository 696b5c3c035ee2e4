"""The changes to try on a batch detector, in lists that run from strong to mild."""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil
from typing import Any

import numpy as np
from sklearn.cluster import DBSCAN

from ld50.core.arrays import dense, thinned
from ld50.core.evaluator import attempt
from ld50.core.records import Training
from ld50.core.time_options import duration_of
from ld50.defence.harden.changes import Variant, scalers_of
from ld50.defence.harden.levels import setting_of
from ld50.defence.harden.result import FALSE_ALARMS
from ld50.defence.harden.tables import TableRequest
from ld50.defence.harden.tuning import Tuned, Tuner
from ld50.detectors.pipelines import scaling_of
from ld50.detectors.schedules.over_time import vote_in
from ld50.estimators.conventions import is_inductive, seeds_of
from ld50.estimators.steps import SplitPipeline, split
from ld50.estimators.wrappers import has_scores

Ladder = list[Variant]

_VOTERS, _MILD_VOTERS, _MOST_RANDOM_VOTERS = (3, 7, 15, 31, 61, 101, 151), 31, 101
_ENOUGH_LEAD = 50
"""More voters are not tried once the certificate is so high."""
_WORTH_MORE_VOTERS = 1.15
_LEAST_ROWS = 18
"""Of the average voter. With fewer, a new pattern would reach too few voters in time."""
_LEAST_TREES = 4
_OTHER_DETECTOR, _OTHER_SCALING = 0.75, 0.9
"""A vote that changes more must lead by enough to make up for these factors."""
_SIMILAR_SPREADS = 20
_DENSITY_PARAMETERS = ("min_cluster_size", "min_samples", "n_neighbors")
"""How many rows it takes to make a place look normal."""
_SCALE_FREE = ("IsolationForest", "IForest", "HBOS", "ECOD", "COPOD", "EllipticEnvelope", "MCD")
_CAPPED_SHARES = (0.3, 0.6, 0.9)
"""Of the real rows, each cap keeps at least so many."""


class Candidates:
    """Proposes changes, and tunes those that have a setting."""

    def __init__(self, table: TableRequest, tuner: Tuner, known: Any) -> None:
        """`known` has the attacks for a check of each new model, or is None."""
        self._table, self._tuner, self._known = table, tuner, known
        self._detector, self._rows = table.own.estimator, len(table.training)
        self._model = model = split(self._detector)[1]
        self._own = model.get_params(deep=False) if hasattr(model, "get_params") else {}
        density = (name for name in _DENSITY_PARAMETERS if isinstance(self._own.get(name), int))
        self._density = next(density, "")
        self._novelty = {"novelty": True} if self._own.get("novelty") is False else {}
        self._scalers = scalers_of(self._detector)
        self._is_scale_free = type(model).__name__ in _SCALE_FREE and self._only_scales()

    def ladders(self) -> Iterator[Ladder]:
        """Give the votes, and then each other defence alone and with others."""
        table, unit = self._table, self._table.unit
        history, limits = table.history, table.request.limits
        time = history.schedule.time if history else None
        by_time = history and history.data.schema.columns[history.width].kind == "time"
        every = history.schedule.every if history and by_time else None
        if vote_in(self._detector) is None:
            if unit == "records":
                yield from self._votes(Variant())
            if history and history.source and unit != "periods":
                yield from self._votes(Variant(by=history.source))
            if isinstance(every, str) and unit != "sources":
                yield from self._votes(Variant(by=time, period=every), self._turns())
        if time and isinstance(every, str) and self._turns()[-1] > 1:
            yield [Variant(delay=(time, every))]
        caps, steady = self._caps(), self._hard_to_stretch()
        if unit == "sources":
            yield [Variant(cap=cap) for cap in caps]
            yield [replace(steady, cap=cap, known=self._known) for cap in caps]
        elif unit == "records":
            yield from self._against_extremes()
            if self._known is not None:
                yield [Variant(known=self._known)]
            yield [replace(dense, known=self._known) for dense in self._denser(steady)]
            yield from self._frozen(all_kinds=not limits.must_learn)

    def _votes(self, vote: Variant, counts: tuple[int, ...] = _VOTERS) -> Iterator[Ladder]:
        """Find the best voter for each count of them, and give the large votes and the small."""
        is_dear = seeds_of(self._model) and self._table.own.deployment.detector.is_random
        most = min(self._rows // _LEAST_ROWS, _MOST_RANDOM_VOTERS if is_dear else counts[-1])
        counts = tuple(count for count in counts if 1 < count <= most)
        passed, missed, liked = list[Tuned](), list[Tuned](), None
        for count in counts[len(counts) > 3 :]:
            kinds = self._voters(replace(vote, partitions=count))
            # Where each trial takes real fits, the kind of voter is chosen only once.
            kinds = {liked: kinds[liked]} if liked in kinds else kinds
            trials = {kind: t for kind, v in kinds.items() if (t := self._tuner.tuned(v, True))}
            if not trials:
                continue
            kind = max(trials, key=lambda kind: self._merit(trials[kind]))
            liked = None if trials[kind].is_quick or trials[kind].spare < 0 else kind
            if passed and trials[kind].lead < _WORTH_MORE_VOTERS * passed[-1].lead:
                continue
            (passed if trials[kind].spare >= 0 else missed).append(trials[kind])
            if passed and passed[-1].lead >= _ENOUGH_LEAD * 0.95:
                break
        # If none keeps its recall, the nearest miss still shows what the trade-off is.
        chosen = passed[::-1] or sorted(missed, key=lambda trial: -trial.spare)[:1]
        large = [trial for trial in chosen if trial.variant.partitions > _MILD_VOTERS]
        yield self._finely_tuned(large[:3])
        yield self._finely_tuned([trial for trial in chosen if trial not in large][:3])

    def _voters(self, vote: Variant) -> dict[object, Variant]:
        """Give the kinds of voter for a vote: with fewer neighbours or trees, or plainer."""
        rows, least = self._rows / vote.partitions, self._tuner.least_rows(vote)
        if self._is_scale_free and self._scalers:
            vote = replace(vote, scaling="none")
        own = replace(vote, parameters=self._novelty)
        if not (self._novelty or setting_of(self._model)) and has_scores(self._model):
            own = replace(own, quota=0.1)
        if isinstance(trees := self._own.get("n_estimators"), int) and seeds_of(self._model):
            shared = min(trees, max(_LEAST_TREES, ceil(trees / vote.partitions)))
            own = replace(own, parameters=own.parameters | {"n_estimators": shared}, reseed=True)
        kinds: dict[object, Variant] = {"own": own} if least > 2 and not self._density else {}
        if self._density:
            size, fewest = self._own[self._density], 1 if self._name == "KNN" else 2
            for kind, count in enumerate(sorted({fewest, max(size // 4, fewest), size})):
                if count < least and (count == fewest or 8 * count <= rows):
                    changed = {self._density: count} if count != size else {}
                    kinds[kind] = replace(own, parameters=own.parameters | changed)
            # Few rows have no local densities to compare, but they still have distances.
            if least > 1 and self._name not in ("KNN", "DBSCAN") and self._is_euclidean:
                kinds["distance"] = replace(vote, kind=DBSCAN, parameters={"min_samples": 2})
        if vote.scaling == "same" and self._may_drop_scaler:
            kinds |= {(kind, "none"): replace(v, scaling="none") for kind, v in kinds.items()}
        return kinds

    def _merit(self, trial: Tuned) -> tuple[float, float]:
        variant = trial.variant
        factor = _OTHER_DETECTOR if variant.kind else 1
        return min(trial.spare, 0), trial.lead * factor * _OTHER_SCALING ** (
            variant.scaling != "same"
        )

    def _finely_tuned(self, trials: list[Tuned]) -> Ladder:
        tuned = [t for trial in trials if (t := self._tuner.tuned(trial.variant))]
        tuned = [trial for trial in tuned if trial.spare >= 0] or tuned[-1:]
        return [each for trial in tuned for each in (trial.variant, trial.stricter) if each]

    def _turns(self) -> tuple[int, ...]:
        """Give the counts of voters that take turns. Each needs a period of the window."""
        assert self._table.history is not None
        schedule = self._table.history.schedule
        window, every = (duration_of(str(length)) for length in (schedule.window, schedule.every))
        periods = min(window // every, _MOST_RANDOM_VOTERS) if window and every else 1
        most = periods - 1 + periods % 2
        return (
            (min(most, 7),)
            if self._table.unit != "periods"
            else tuple(sorted({min(most, 7), most}))
        )

    def _caps(self) -> list[tuple[str, int]]:
        """Give caps on a source's rows, the tightest first."""
        if (history := self._table.history) is None or history.source is None:
            return []
        sent = np.unique(history.data.rows[-self._rows :, -1], return_counts=True)[1]
        caps = np.unique(np.geomspace(1, sent.max(), 64).round().astype(int))
        kept = np.minimum(sent[:, None], caps).sum(axis=0) / sent.sum()
        chosen = np.unique(caps[np.searchsorted(kept, _CAPPED_SHARES)])
        return [(history.source, cap) for cap in chosen.tolist()]

    def _against_extremes(self) -> Iterator[Ladder]:
        """Give each change that keeps a few extreme records from blinding the detector."""
        if self._scalers and (self._is_scale_free or self._may_drop_scaler):
            yield self._retuned(Variant(scaling="none"))
        if self._scalers and not self._is_scale_free:
            yield self._retuned(Variant(scaling="robust"))
        if not self._table.training.schema.categorical.all():
            yield [Variant(margin=1.0), Variant(margin=5.0, remedies=FALSE_ALARMS)]
        if type(self._model) is DBSCAN:
            size = min(max(self._rows // 50, 10), 200)
            yield [replace(each, min_size=size) for each in self._retuned(self._hard_to_stretch())]

    def _hard_to_stretch(self) -> Variant:
        """Give the change against extreme records that other defences are combined with."""
        if self._is_scale_free:
            return Variant(scaling="none" if self._scalers else "same")
        if is_inductive(self._model) and not self._table.training.schema.categorical.all():
            return Variant(margin=2.0)
        robust = self._retuned(Variant(scaling="robust")) if self._scalers else []
        return robust[0] if robust else Variant()

    def _denser(self, variant: Variant) -> Ladder:
        """Raise the number of rows that it takes to make a place look normal."""
        if not self._density or not setting_of(self._model):
            return [variant] if variant.name != Variant().name and self._known is not None else []
        sizes = [self._own[self._density] * factor for factor in (8, 4, 2)]
        for size in (size for size in sizes if size <= self._rows // 20):
            denser = replace(variant, parameters=variant.parameters | {self._density: size})
            if (trial := self._tuner.tuned(denser, roughly=True)) and trial.spare >= 0:
                return self._finely_tuned([trial])
        return []

    def _frozen(self, all_kinds: bool) -> Iterator[Ladder]:
        """Give the changes that keep a part as it was fitted on trusted rows."""
        gaps = bool(self._table.training.schema.gaps.any())
        is_refitted = split(self._detector)[0] and scaling_of(self._detector, gaps) == "refitted"
        frozen = [Variant("frozen" if is_refitted else "same")]
        if has_scores(self._model) or self._novelty:
            frozen = self._retuned(replace(frozen[0], parameters=self._novelty, threshold=0.0))
        yield [variant for variant in frozen if variant.is_frozen]
        if not self._table.training.schema.categorical.all():
            yield [Variant(fixed_ranges=True)]
        for variant in frozen if all_kinds else ():
            yield [replace(variant, partitions=_MILD_VOTERS, share_trusted=True)]
            if type(self._model) is DBSCAN:
                yield [replace(variant, seen_only=True)]

    def _retuned(self, variant: Variant) -> Ladder:
        """Set an eps or a threshold for changed features. A contamination needs no change."""
        if variant.threshold is None and (setting_of(self._model) != "eps" or not self._scalers):
            return [variant]
        return [tuned.variant] if (tuned := self._tuner.tuned(variant)) else []

    @property
    def _name(self) -> str:
        return type(self._model).__name__

    @property
    def _is_euclidean(self) -> bool:
        return self._own.get("metric") in ("minkowski", "euclidean") and self._own.get("p") in (
            2,
            None,
        )

    @property
    def _may_drop_scaler(self) -> bool:
        """Whether the features are of much the same size without their scaler."""
        if not self._scalers or not self._only_scales():
            return False
        training = self._table.training
        sample = Training(training.schema, thinned(training.rows, 2000)).decoded()
        pipeline = SplitPipeline.of(Variant(scaling="none").voter(self._detector, None))
        spreads = attempt(lambda: np.nanstd(dense(pipeline.prepared(sample), float), axis=0))[0]
        if spreads is None or not (spreads := spreads[spreads > 0]).size:
            return False
        return bool(spreads.max() <= _SIMILAR_SPREADS * spreads.min())

    def _only_scales(self) -> bool:
        """Say whether no later step needs what a scaler gives it."""
        steps = split(self._detector)[0]
        return all(scaler not in list(steps or ())[:-1] for scaler in self._scalers.values())
