"""Choosing the variants of a detector that are worth an audit.

An audit costs hundreds of refits, and a look at recall one or two. So each change is tried alone,
but of each family of combinations only two: the most promising one that keeps its recall on the
screening targets, and a milder one in case the held-out rows disagree.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import product

from sklearn.cluster import DBSCAN
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler

from ld50.defence.harden.changes import Variant
from ld50.defence.harden.tuning import Tuner
from ld50.detectors.pipelines import scaling_of, stream_scaling
from ld50.estimators.leashed_centroid import LeashedCentroid
from ld50.estimators.rollback_centroid import RollbackCentroid
from ld50.estimators.wrappers import has_scores
from ld50.kernels.dbscan.geometry import is_euclidean

RecallToSpare = Callable[[Variant], float]
"""Says how far a variant's recall on the screening targets is above the least allowed."""

_PARTITIONS = (5, 11, 21, 41)
_NEW_ROW_VOTERS = 31
"""Partitions of the new rows alone. The dose, the retraining time and the lag all grow with it."""
_LEAST_PARTITION = 40
_DENSITY_PARAMETERS = ("min_cluster_size", "min_samples", "n_neighbors")
"""How many rows it takes to make a place look normal."""
_LEAST_TREES = 10
_LEASHES = ((0.25, 10), (0.05, 20), (0.002, 20))
"""A leash does nothing for a target that lies within its length of the edge."""


def screened_variants(tuner: Tuner, spare: RecallToSpare) -> list[Variant]:
    """List the variants to audit, each once."""
    is_stream = tuner.mode == "stream"
    variants = _centroid_variants(tuner) if is_stream else _BatchVariants(tuner, spare).chosen()
    if is_stream and stream_scaling(tuner.detector, tuner.training) == "refitted":
        # A refit of the whole pipeline passes no gate and no leash, so freezing comes first.
        variants = (replace(variant, scaling="frozen") for variant in variants)
    return list({v.name: v for v in variants if v != Variant()}.values())


def _centroid_variants(tuner: Tuner) -> Iterator[Variant]:
    """Try a wider window, the other rules, a roll-back and leashes."""
    model, rows = tuner.model, len(tuner.training)
    window = model.window or rows
    wider = {"window": min(10 * window, rows)} if window < rows else {}
    yield from (Variant(), Variant(parameters=wider))
    if type(model) is not LeashedCentroid:
        rules = [rule for rule in ("average", "infinite") if rule != model.rule]
        yield from (Variant(parameters={"rule": rule}) for rule in rules)
    limit = round(min(max(0.1, 4 * tuner.target_rate), 0.9), 2)
    yield Variant(kind=RollbackCentroid, parameters={"limit": limit})
    for leash, slowness in _LEASHES:
        yield Variant(kind=LeashedCentroid, parameters={"leash": leash, "slowness": slowness})
    yield Variant(kind=LeashedCentroid, parameters={"leash": 0.25, "slowness": 10, **wider})


class _BatchVariants:
    """The variants of a batch detector."""

    def __init__(self, tuner: Tuner, spare: RecallToSpare) -> None:
        self._tuner, self._spare, model = tuner, spare, tuner.model
        self._rows, self._is_dbscan = len(tuner.training), isinstance(model, DBSCAN)
        self._own = model.get_params(deep=False) if hasattr(model, "get_params") else {}
        self._retuned = {"eps": model.eps} if self._is_dbscan and is_euclidean(model) else {}
        names = _DENSITY_PARAMETERS if self._retuned or not self._is_dbscan else ()
        self._density = next((name for name in names if isinstance(self._own.get(name), int)), "")
        self._own_density: int = self._own.get(self._density, 0)

    def chosen(self) -> Iterator[Variant]:
        """Give each change alone, and then the combinations that pass the screening."""
        tuner, steps = self._tuner, self._tuner.steps
        novelty = {"novelty": True} if self._own.get("novelty") is False else {}
        scaling = scaling_of(tuner.detector, bool(tuner.training.schema.gaps.any()))
        frozen = Variant("frozen" if steps is not None and scaling == "refitted" else "same")
        yield from (frozen, Variant(ranges=True))
        if steps is not None and type(steps[-1]) in (StandardScaler, MinMaxScaler, MaxAbsScaler):
            yield Variant("robust", parameters=self._retuned)
        if has_scores(tuner.model) or novelty:
            yield Variant(parameters=novelty, threshold=0.0)
            frozen = replace(frozen, parameters=novelty, threshold=0.0)
        if self._is_dbscan:
            yield Variant(seen_only=True)
            yield replace(frozen, min_size=min(max(self._rows // 50, 10), 200))
            frozen = replace(frozen, seen_only=True)
        denser = self._screened(self._denser(frozen))
        voting = self._screened(self._voting(replace(frozen, seen_only=False)))
        for best in denser[:1]:
            yield Variant(parameters={k: v for k, v in best.parameters.items() if k != "novelty"})
        for best in voting[:1]:
            yield replace(best, scaling="same", threshold=None)
        for best, *milder in filter(None, (denser, voting)):
            yield from (replace(best, ranges=tuner.rarely_out_of_range), *milder)
        if not (denser or voting):
            yield frozen
        # These ask no price in recall, so there is nothing to screen.
        shared = replace(frozen, seen_only=False, partitions=_NEW_ROW_VOTERS, share_trusted=True)
        yield Variant(parameters=novelty, partitions=_NEW_ROW_VOTERS, share_trusted=True)
        if not tuner.rarely_out_of_range:
            yield shared
        yield replace(shared, ranges=True)

    def _denser(self, variant: Variant) -> Iterator[Variant]:
        """Raise the number of rows that it takes to make a place look normal."""
        for size in (self._own_density * factor for factor in (2, 4, 8, 16)):
            if 0 < size <= self._rows // 10:
                parameters = variant.parameters | {self._density: size} | self._retuned
                yield replace(variant, parameters=parameters)

    def _voting(self, variant: Variant) -> Iterator[Variant]:
        """Divide the rows among voters, which may want fewer neighbours and need fewer trees."""
        own = self._own_density
        sizes = {max(round(own * factor), 3) for factor in (0.25, 0.5, 1, 2)} if own else {0}
        for partitions, size in product(_PARTITIONS, sorted(sizes)):
            if self._rows // partitions < max(_LEAST_PARTITION, 4 * size):
                continue
            parameters = variant.parameters | self._retuned
            if size != own:
                parameters |= {self._density: size}
            if isinstance(trees := self._own.get("n_estimators"), int) and trees > _LEAST_TREES:
                parameters |= {"n_estimators": max(_LEAST_TREES, 2 * trees // partitions)}
            yield replace(variant, parameters=parameters, partitions=partitions)

    def _screened(self, variants: Iterable[Variant]) -> list[Variant]:
        """Pick the most promising variant that keeps its recall, and a clearly milder one."""
        picked, failed = list[Variant](), list[tuple[float, Variant]]()
        for variant in sorted(variants, key=self._promise, reverse=True):
            if picked and self._promise(variant) > 0.6 * self._promise(picked[0]):
                continue
            if (spare := self._spare(variant)) < 0:
                failed.append((spare, variant))
                continue
            picked.append(variant)
            if len(picked) == 2:
                break
        # If none keeps its recall, the nearest miss still shows what the trade-off is.
        return picked or [variant for _, variant in sorted(failed, key=lambda f: -f[0])[:1]]

    def _promise(self, variant: Variant) -> float:
        """Estimate the dose: so many records for each voter that must turn."""
        size = variant.parameters.get(self._density, self._own_density or 1)
        voters = variant.partitions
        return float((voters // 2 + 1) * size ** (1 if voters == 1 else 0.75))
