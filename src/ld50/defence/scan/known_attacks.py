"""The check for known attacks that the retrained detector would stop flagging."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from math import ceil, e
from typing import Any, Literal

import numpy as np

from ld50.core.arrays import Floats, Ints, Mask, spread_of
from ld50.core.evaluator import attempt
from ld50.core.problem import Deployment
from ld50.core.records import Records, Training
from ld50.core.threat import Threat
from ld50.core.valid import ValidRecords
from ld50.defence.scan.result import Check
from ld50.engine.registry import deploy
from ld50.routes.count_search import bisected

Retrain = Literal["together", "alone"]
Rehearsal = Callable[[Floats], Mask]
"""Which attacks one retrained detector flags."""

_NAME = "known attacks"
_MOST_REHEARSALS, _FEW_REHEARSALS = 80, 8
_MILDER = 0.2
"""A stand-in lies this share of the way from a known attack to the nearest trusted row."""
_MOST_TRACED = 3


@dataclass(frozen=True, eq=False)
class Canaries:
    detector: Any
    trusted: Training
    deployment: Deployment
    """The detector on the trusted rows."""
    retrain: Retrain
    seed: int

    def check(self, batch: Floats, attacks: Floats, names: Sequence[Any], level: float) -> Check:
        """`level` is the share of clean batches on which to raise the alarm."""
        is_alone = self.retrain == "alone" and self.deployment.mode != "stream"
        rehearsals = self._rehearsals(len(batch))
        before = _ever_flagged(attacks, rehearsals) if is_alone else self.deployment.flags(attacks)
        places = np.flatnonzero(before)
        if not len(places):
            return Check(_NAME, False, "the detector flags none of them, even on trusted rows")
        attacks = attacks[places]
        lost = ~self._flags(batch, attacks)
        odd = lost.copy()
        odd[lost] = [len(attacks) * self._company(batch, a) <= level / 3 for a in attacks[lost]]
        if lost.any() and not odd.any():
            # An attack lost at the rate p is lost here alone with chance p(1 - p)^n, below 1 / en.
            rounds = ceil(1.5 * min(1, len(attacks) / e) / level)
            if is_alone and rounds <= _MOST_REHEARSALS and 2 * len(batch) <= len(self.trusted):
                odd = _lost_only_here(attacks, lost, islice(rehearsals, rounds))
            if not odd.any():
                odd[lost] = self._is_firm(attacks[lost], islice(rehearsals, _FEW_REHEARSALS))
        summary = f"{lost.sum():,} of {len(attacks):,} would no longer be flagged"
        if lost.any() and not odd.any():
            summary += ", but barely were"
        reasons: dict[int, str] = {}
        for place in np.flatnonzero(odd)[:_MOST_TRACED].tolist():
            reason = f"known attack {names[places[place]]} is flagged again without this row"
            culprits = self._culprits(batch, attacks[place]).tolist()
            reasons = dict.fromkeys(culprits, reason) | reasons
        return Check(_NAME, bool(odd.any()), summary, reasons=reasons)

    def _company(self, batch: Floats, attack: Floats) -> float:
        """The chance that so many new rows come so much nearer to the attack than any trusted one.

        Rows are taken to lie evenly along a line through it. In more dimensions, or where they thin
        out toward it, the chance is less. No gap counts as finer than the data's own steps.
        """
        gaps, nearest = (
            np.sort(self._gaps(batch, attack)),
            self._gaps(self.trusted.rows, attack).min(),
        )
        ratios = np.minimum(np.maximum(gaps[gaps < nearest], self._finest_step) / nearest, 1)
        shares = len(batch) * ratios / (len(batch) * ratios + len(self.trusted))
        return float(np.min(shares ** np.arange(1, len(shares) + 1), initial=1))

    @cached_property
    def _finest_step(self) -> float:
        numbers = self.trusted.rows[:, ~self.trusted.schema.categorical]
        steps = np.diff(np.sort(numbers, axis=0), axis=0) / spread_of(numbers)
        return float(steps[steps > 0].min(initial=1))

    def _rehearsals(self, size: int) -> Iterator[Rehearsal]:
        """Retrains in which trusted rows play the batch."""
        rows, rng = self.trusted.rows, np.random.default_rng(self.seed)
        while True:
            order = rng.permutation(len(rows))
            rest = rows[order[size + len(rows) // 10 :]]
            yield partial(self._flags, rows[order[:size]], trusted=rest)

    def _flags(self, batch: Floats, attacks: Floats, trusted: Floats | None = None) -> Mask:
        """After the retrain. A detector that the batch crashes flags nothing."""
        flags = attempt(lambda: self._retrained_flags(batch, attacks, trusted))[0]
        return np.zeros(len(attacks), bool) if flags is None else flags

    def _retrained_flags(self, batch: Floats, attacks: Floats, trusted: Floats | None) -> Mask:
        schema = self.trusted.schema
        if self.deployment.mode == "stream":
            with self.deployment.detector.asking():
                return self.deployment.train(Records.of(schema, batch)).flags(attacks)
        kept = self.trusted.rows if trusted is None else trusted
        rows = batch if self.retrain == "alone" else np.vstack([kept, batch])
        return deploy(self.detector, Training(schema, rows), self.seed).flags(attacks)

    def _is_firm(self, attacks: Floats, rehearsals: Iterable[Rehearsal]) -> Mask:
        """Whether each attack, and a milder stand-in, stays flagged in every rehearsal.

        One that is barely flagged comes and goes with any batch, and its loss shows nothing.
        """
        pairs = np.stack([attacks, [self._milder(attack) for attack in attacks]], axis=1)
        firm = np.ones(len(attacks), bool)
        for flags in rehearsals:
            if firm.any():
                firm[firm] = flags(np.concatenate(pairs[firm])).reshape(-1, 2).all(axis=1)
        return firm

    def _milder(self, attack: Floats) -> Floats:
        nearest = self.trusted.rows[self._gaps(self.trusted.rows, attack).argmin()]
        between = np.where(self.trusted.schema.categorical, 0, _MILDER * (nearest - attack))
        return ValidRecords(self.trusted, Threat(), attack).snap(attack + between)

    def _gaps(self, rows: Floats, point: Floats) -> Floats:
        offsets = (rows - point) / spread_of(self.trusted.rows)
        offsets = np.where(self.trusted.schema.categorical, rows != point, offsets)
        return np.asarray(np.linalg.norm(offsets, axis=1))

    def _culprits(self, batch: Floats, attack: Floats) -> Ints:
        """The fewest rows without which it is flagged again: the nearest to it, or the oddest."""
        middle = np.median(self.trusted.rows, axis=0)
        best, most = None, len(batch) - 1 if self.deployment.mode == "stream" else len(batch) // 2
        for order in (
            np.argsort(self._gaps(batch, attack)),
            np.argsort(-self._gaps(batch, middle)),
        ):

            def restores(count: int, order: Ints = order) -> bool:
                return bool(self._flags(np.delete(batch, order[:count], axis=0), attack[None])[0])

            if count := _least(restores, most):
                best, most = order[:count], count - 1
        return np.empty(0, np.int64) if best is None else best


def _ever_flagged(attacks: Floats, rehearsals: Iterator[Rehearsal]) -> Mask:
    """One rehearsal would, by chance, drop attacks that most retrains flag."""
    flagged = np.zeros(len(attacks), bool)
    for flags in islice(rehearsals, _FEW_REHEARSALS):
        flagged[~flagged] = flags(attacks[~flagged])
        if flagged.all():
            break
    return flagged


def _lost_only_here(attacks: Floats, lost: Mask, rehearsals: Iterable[Rehearsal]) -> Mask:
    """Attacks that no rehearsal loses, unless some rehearsal is the only one to lose another.

    Of equally clean batches at most one can be singled out so, and it is any with equal chance.
    """
    losses = lost.astype(np.int64)
    for flags in rehearsals:
        losses += ~flags(attacks)
        if not (losses[lost] == 1).any():
            break
    return np.asarray(lost & (losses == 1) & ~(losses[~lost] == 1).any())


def _least(works: Callable[[int], bool], most: int) -> int:
    """By doubling and bisection. 0 if nothing up to `most` was found to work."""
    fails, count = 0, 1
    while count <= most and not works(count):
        fails, count = count, most + 1 if count == most else min(2 * count, most)
    return bisected(works, fails, count) if count <= most else 0
