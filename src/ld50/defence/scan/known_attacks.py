"""The check for known attacks that the retrained detector would stop flagging."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from math import ceil, e
from typing import Any, Literal

import numpy as np

from ld50.core.arrays import Floats, Ints, Mask, spread_of
from ld50.core.contract import Detector, Model, Schedule
from ld50.core.evaluator import Evaluator
from ld50.core.problem import Deployment
from ld50.core.records import Records, Target, Training
from ld50.core.threat import Threat
from ld50.core.valid import ValidRecords
from ld50.defence.scan.result import Check
from ld50.routes.count_search import bisected

Retrain = Literal["together", "alone"]
Rehearsal = Callable[[Floats], Mask]
"""A retrain in which trusted rows play the batch. It says which attacks are then flagged."""

_NAME = "known attacks"
_MOST_REHEARSALS, _FEW_REHEARSALS = 80, 8
_MILDER = 0.2
_MOST_TRACED = 3


@dataclass(frozen=True, eq=False)
class _Refit(Schedule):
    """One fit on the new rows and on the trusted rows that are kept, which may be none."""

    kept: Floats

    def train(
        self, detector: Detector, data: Training, poison: Records, share: float, seed: int | None
    ) -> Model:
        return detector.fit(Training(data.schema, np.vstack([self.kept, poison.expanded()])), seed)


class KnownAttacks:
    """Retrains the detector on a batch, and looks for known attacks that it stops flagging."""

    def __init__(self, deployment: Deployment, retrain: Retrain, seed: int) -> None:
        self.deployment, self.trusted, self.seed = deployment, deployment.data, seed
        self._is_stream = deployment.mode == "stream"
        self._is_alone = retrain == "alone" and not self._is_stream

    def check(self, batch: Floats, attacks: Floats, names: Sequence[Any], level: float) -> Check:
        """Raise the alarm if an attack is lost as on at most a share `level` of clean batches."""
        rehearsals = self._rehearsals(len(batch))
        flags = partial(_ever_flagged, rehearsals) if self._is_alone else self.deployment.flags
        places = np.flatnonzero(flags(attacks))
        if not len(places):
            return Check(_NAME, False, "the detector flags none of them, even on trusted rows")
        attacks = attacks[places]
        lost = ~self._flags(batch, attacks)
        odd = lost.copy()
        odd[lost] = [len(attacks) * self._chance(batch, a) <= level / 3 for a in attacks[lost]]
        if lost.any() and not odd.any():
            # An attack lost at the rate p is lost here alone with chance p(1 - p)^n, below 1 / en.
            rounds = ceil(1.5 * min(1, len(attacks) / e) / level)
            if (
                self._is_alone
                and rounds <= _MOST_REHEARSALS
                and 2 * len(batch) <= len(self.trusted)
            ):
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

    def _chance(self, batch: Floats, attack: Floats) -> float:
        """Give the chance that so many new rows lie so much nearer the attack than any trusted one.

        Rows are taken to lie evenly along a line through it. In more dimensions, or where they thin
        out toward it, the chance is less. No gap counts as finer than the data's own steps.
        """
        gaps = np.sort(self._gaps(batch, attack))
        nearest = self._gaps(self.trusted.rows, attack).min()
        ratios = np.minimum(np.maximum(gaps[gaps < nearest], self._finest_step) / nearest, 1)
        shares = len(batch) * ratios / (len(batch) * ratios + len(self.trusted))
        return float(np.min(shares ** np.arange(1, len(shares) + 1), initial=1))

    @cached_property
    def _finest_step(self) -> float:
        numbers = self.trusted.rows[:, ~self.trusted.schema.categorical]
        steps = np.diff(np.sort(numbers, axis=0), axis=0) / spread_of(numbers)
        return float(steps[steps > 0].min(initial=1))

    def _rehearsals(self, size: int) -> Iterator[Rehearsal]:
        """Give endless retrains in which `size` random trusted rows play the batch."""
        rows, rng = self.trusted.rows, np.random.default_rng(self.seed)
        while True:
            order = rng.permutation(len(rows))
            rest = rows[order[size + len(rows) // 10 :]]
            yield partial(self._flags, rows[order[:size]], trusted=rest)

    def _flags(self, batch: Floats, attacks: Floats, trusted: Floats | None = None) -> Mask:
        """Say which attacks are flagged after the retrain. If it crashes, none is."""
        deployment, kept = self.deployment, self.trusted.rows if trusted is None else trusted
        if not self._is_stream:
            deployment = replace(deployment, schedule=_Refit(kept[:0] if self._is_alone else kept))
        evaluator = Evaluator(deployment.problem(Target(attacks[0]), Threat()))
        flags = evaluator.flags_after(Records.of(self.trusted.schema, batch), attacks)
        return np.zeros(len(attacks), bool) if flags is None else flags

    def _is_firm(self, attacks: Floats, rehearsals: Iterable[Rehearsal]) -> Mask:
        """Say whether each attack, and a milder stand-in, stays flagged in every rehearsal.

        One that is barely flagged comes and goes with any batch, and its loss shows nothing.
        """
        pairs = np.stack([attacks, [self._milder(attack) for attack in attacks]], axis=1)
        firm = np.ones(len(attacks), bool)
        for flags in rehearsals:
            if firm.any():
                firm[firm] = flags(np.concatenate(pairs[firm])).reshape(-1, 2).all(axis=1)
        return firm

    def _milder(self, attack: Floats) -> Floats:
        """Give a valid record part of the way from the attack to the nearest trusted row."""
        nearest = self.trusted.rows[self._gaps(self.trusted.rows, attack).argmin()]
        between = np.where(self.trusted.schema.categorical, 0, _MILDER * (nearest - attack))
        return ValidRecords(self.trusted, Threat(), attack).snap(attack + between)

    def _gaps(self, rows: Floats, point: Floats) -> Floats:
        """Give each row's distance in standard deviations, with 1 for each other category."""
        offsets = (rows - point) / spread_of(self.trusted.rows)
        offsets = np.where(self.trusted.schema.categorical, rows != point, offsets)
        return np.asarray(np.linalg.norm(offsets, axis=1))

    def _culprits(self, batch: Floats, attack: Floats) -> Ints:
        """Find the fewest rows without which it is flagged again: its nearest, or the oddest."""
        middle = np.median(self.trusted.rows, axis=0)
        best, most = np.empty(0, np.int64), len(batch) - 1 if self._is_stream else len(batch) // 2

        def restores(order: Ints, count: int) -> bool:
            return bool(self._flags(np.delete(batch, order[:count], axis=0), attack[None])[0])

        for order in map(np.argsort, (self._gaps(batch, attack), -self._gaps(batch, middle))):
            if count := _least(partial(restores, order), most):
                best, most = order[:count], count - 1
        return best


def _ever_flagged(rehearsals: Iterator[Rehearsal], attacks: Floats) -> Mask:
    """Say which attacks any of a few rehearsals flags. A single one would drop some by chance."""
    flagged = np.zeros(len(attacks), bool)
    for flags in islice(rehearsals, _FEW_REHEARSALS):
        flagged[~flagged] = flags(attacks[~flagged])
        if flagged.all():
            break
    return flagged


def _lost_only_here(attacks: Floats, lost: Mask, rehearsals: Iterable[Rehearsal]) -> Mask:
    """Mark lost attacks that no rehearsal loses, unless some rehearsal alone loses another.

    Of equally clean batches at most one can be singled out so, and it is any with equal chance.
    """
    losses = lost.astype(np.int64)
    for flags in rehearsals:
        losses += ~flags(attacks)
        if not (losses[lost] == 1).any():
            break
    return np.asarray(lost & (losses == 1) & ~(losses[~lost] == 1).any())


def _least(works: Callable[[int], bool], most: int) -> int:
    """Find a small count that works, by doubling and bisection; or 0, if none up to `most` did."""
    fails, count = 0, 1
    while count <= most and not works(count):
        fails, count = count, most + 1 if count == most else min(2 * count, most)
    return bisected(works, fails, count) if count <= most else 0
