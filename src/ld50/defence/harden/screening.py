"""Which designs are worth an attack.

An attack costs hundreds of refits, and a look at recall one or two. So each change is tried alone,
but of the many ways to combine them only two a ladder: the most promising one that keeps its recall
on the search's own targets, and a milder one in case the held-out rows disagree.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from sklearn.cluster import DBSCAN
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler

from ld50.defence.harden.changes import Design
from ld50.defence.harden.tuning import Bench
from ld50.detectors.pipelines import scaling_of, stream_scaling
from ld50.estimators.leashed_centroid import LeashedCentroid
from ld50.estimators.online_centroid import OnlineCentroid
from ld50.estimators.rollback_centroid import RollbackCentroid
from ld50.estimators.wrappers import has_scores
from ld50.kernels.dbscan.geometry import is_euclidean

RecallToSpare = Callable[[Design], float]
"""On the search's targets: how far a design's recall is above the least that is allowed."""

_PARTITIONS = (5, 11, 21, 41)
_DIVISIONS = 31
"""Partitions of the new rows alone. The dose, the retraining time and the lag all grow with it."""
_LEAST_PARTITION = 40
_CROWD_PARAMETERS = ("min_cluster_size", "min_samples", "n_neighbors")
"""How many rows it takes to make a place look normal."""
_LEAST_TREES = 10
_LEASHES = ((0.25, 10), (0.05, 20), (0.002, 20))
"""A leash does nothing for a target that lies within its length of the edge."""


def candidates(bench: Bench, spare: RecallToSpare) -> list[Design]:
    designs = _for_stream(bench) if bench.mode == "stream" else _Batch(bench, spare).designs()
    if bench.mode == "stream" and stream_scaling(bench.detector, bench.training) == "refitted":
        # A refit of the whole pipeline passes no gate and no leash, so freezing comes first.
        designs = (replace(design, scaling="frozen") for design in designs)
    return list({design.name: design for design in designs if design != Design()}.values())


def _for_stream(bench: Bench) -> Iterator[Design]:
    model, rows = bench.model, len(bench.training)
    if not isinstance(model, OnlineCentroid):
        return
    window = model.window or rows
    wider = {"window": min(10 * window, rows)} if window < rows else {}
    yield from (Design(), Design(parameters=wider))
    if type(model) is not LeashedCentroid:
        rules = [rule for rule in ("average", "infinite") if rule != model.rule]
        yield from (Design(parameters={"rule": rule}) for rule in rules)
    limit = round(min(max(0.1, 4 * bench.rate), 0.9), 2)
    yield Design(kind=RollbackCentroid, parameters={"limit": limit})
    for leash, slowness in _LEASHES:
        yield Design(kind=LeashedCentroid, parameters={"leash": leash, "slowness": slowness})
    yield Design(kind=LeashedCentroid, parameters={"leash": 0.25, "slowness": 10, **wider})


class _Batch:
    def __init__(self, bench: Bench, spare: RecallToSpare) -> None:
        self._bench, self._spare, model = bench, spare, bench.model
        self._rows, self._is_dbscan = len(bench.training), isinstance(model, DBSCAN)
        self._own: dict[str, Any] = (
            model.get_params(deep=False) if hasattr(model, "get_params") else {}
        )
        self._knob = next((n for n in _CROWD_PARAMETERS if isinstance(self._own.get(n), int)), None)
        self._retuned = {"eps": model.eps} if self._is_dbscan and is_euclidean(model) else {}
        if self._is_dbscan and not self._retuned:
            self._knob = None
        self._asks = {"novelty": True} if self._own.get("novelty") is False else {}
        scaling = scaling_of(bench.detector, bool(bench.training.schema.gaps.any()))
        self._refits_scaling = bench.steps is not None and scaling == "refitted"
        self._threshold = 0.0 if has_scores(model) or self._asks else None

    def designs(self) -> Iterator[Design]:
        frozen = Design("frozen" if self._refits_scaling else "same")
        yield from (frozen, Design(ranges=True), *self._robust())
        if self._threshold is not None:
            yield Design(parameters=self._asks, threshold=self._threshold)
            frozen = replace(frozen, parameters=self._asks, threshold=self._threshold)
        if self._is_dbscan:
            yield Design(seen_only=True)
            yield replace(frozen, min_size=min(max(self._rows // 50, 10), 200))
            frozen = replace(frozen, seen_only=True)
        crowded = self._picks([self._crowded(frozen, size) for size in self._sizes()])
        voting = self._picks(list(self._votes(replace(frozen, seen_only=False))))
        for design in crowded[:1]:
            yield Design(parameters={k: v for k, v in design.parameters.items() if k != "novelty"})
        for design in voting[:1]:
            yield replace(design, scaling="same", threshold=None)
        for strongest, *milder in filter(None, (crowded, voting)):
            yield from (replace(strongest, ranges=self._bench.rarely_out_of_range), *milder)
        if not (crowded or voting):
            yield frozen
        # These ask no price in recall, so there is nothing to screen.
        divided = replace(frozen, seen_only=False, partitions=_DIVISIONS, share_trusted=True)
        yield Design(parameters=self._asks, partitions=_DIVISIONS, share_trusted=True)
        if not self._bench.rarely_out_of_range:
            yield divided
        yield replace(divided, ranges=True)

    def _robust(self) -> Iterator[Design]:
        steps = self._bench.steps
        if steps is not None and type(steps[-1]) in (StandardScaler, MinMaxScaler, MaxAbsScaler):
            yield Design("robust", parameters=self._retuned)

    def _sizes(self) -> list[int]:
        sizes = [self._own[self._knob] * factor for factor in (2, 4, 8, 16)] if self._knob else []
        return [size for size in sizes if size <= self._rows // 10]

    def _crowded(self, design: Design, size: int) -> Design:
        return replace(
            design, parameters=design.parameters | {str(self._knob): size} | self._retuned
        )

    def _votes(self, design: Design) -> Iterator[Design]:
        """A voter has fewer rows, so it may want fewer neighbours, and needs fewer trees."""
        own = self._own[self._knob] if self._knob else 0
        sizes = {max(round(own * factor), 3) for factor in (0.25, 0.5, 1, 2)} if own else {0}
        for partitions, size in product(_PARTITIONS, sorted(sizes)):
            if self._rows // partitions < max(_LEAST_PARTITION, 4 * size):
                continue
            parameters = design.parameters | self._retuned
            if size != own:
                parameters |= {str(self._knob): size}
            if isinstance(trees := self._own.get("n_estimators"), int) and trees > _LEAST_TREES:
                parameters |= {"n_estimators": max(_LEAST_TREES, 2 * trees // partitions)}
            yield replace(design, parameters=parameters, partitions=partitions)

    def _picks(self, ladder: Sequence[Design]) -> list[Design]:
        picked, failed = list[Design](), list[tuple[float, Design]]()
        for design in sorted(ladder, key=self._promise, reverse=True):
            if picked and self._promise(design) > 0.6 * self._promise(picked[0]):
                continue
            if (spare := self._spare(design)) < 0:
                failed.append((spare, design))
                continue
            picked.append(design)
            if len(picked) == 2:
                break
        # If none keeps its recall, the nearest miss still shows what the trade-off is.
        return picked or [design for _, design in sorted(failed, key=lambda f: -f[0])[:1]]

    def _promise(self, design: Design) -> float:
        """Roughly the records that it takes: so many for each voter that must turn."""
        size = design.parameters.get(self._knob, self._own[self._knob]) if self._knob else 1
        return float((design.partitions // 2 + 1) * size ** (1 if design.partitions == 1 else 0.75))
