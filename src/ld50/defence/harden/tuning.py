"""Setting a variant to the detector's own false alarms, on the earlier periods of its history."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ld50.core.arrays import Floats, Ints, Mask
from ld50.core.options import HardenOptions
from ld50.core.records import Training
from ld50.core.stopping import stop_if_due
from ld50.data.history import History
from ld50.defence.harden.backtests import WINDOW_SHARE, Backtester, Run, evenly
from ld50.defence.harden.changes import Variant
from ld50.defence.harden.levels import Voters, setting_of, usable, with_level
from ld50.defence.harden.result import FALSE_ALARMS
from ld50.estimators.partitioned import Partitioned
from ld50.estimators.steps import split

_STRETCHES, _STRETCH_PERIODS = 3, 3
"""The false alarms are matched in each of so many stretches, if each has so many periods."""
_KEPT_LEAD = 0.75
"""A setting is made stricter only while the known attacks keep this share of their certificate."""
_STEPS = 12
_ROUGH_PERIODS, _ROUGH_ROWS = 8, 1500
_REAL_FITS = 600
"""Where voters must really be fitted, one tuning makes about so many fits."""


@dataclass(frozen=True, eq=False)
class Tuned:
    """A variant with its setting, and how it fares on the attacks that guide the search."""

    variant: Variant
    stricter: Variant | None
    """The same with fewer false alarms, in case later periods show too many."""
    spare: float
    """How far it is within the limits on recall and false alarms. Negative if beyond."""
    lead: float
    """The mean of the votes that must turn, over the attacks that the detector flags."""
    is_quick: bool


@dataclass(frozen=True, eq=False)
class Screening:
    """The known attacks that guide the search."""

    rows: Floats
    periods: Ints
    """In which each strikes, along the deployed history."""
    flagged: Mask
    """By the unchanged detector."""


def in_backtest(variant: Variant, backtester: Backtester) -> Variant:
    """Give a vote fewer voters where the backtest's window is smaller, so that each is as large."""
    if backtester.history is backtester.deployed or variant.share_trusted:
        return variant
    voters = 2 * round((WINDOW_SHARE * variant.partitions - 1) / 2) + 1
    return replace(variant, partitions=max(voters, min(variant.partitions, 3)))


class Tuner:
    """Tunes variants of one detector."""

    def __init__(
        self,
        detector: Any,
        backtester: Backtester,
        attacks: Screening,
        usual_rate: float,
        limits: HardenOptions,
    ) -> None:
        """`usual_rate` is the detector's share of false alarms where nothing drifts."""
        self._detector, self._backtester, self._attacks = detector, backtester, attacks
        self._usual_rate, self._limits = usual_rate, limits
        self._past = backtester.run(detector, backtester.history)
        is_same = backtester.deployed is backtester.history
        self._deployed = self._past if is_same else backtester.run(detector, backtester.deployed)
        self._parts: dict[tuple[History, str | None, int], Ints] = {}

    def tuned(self, variant: Variant, roughly: bool = False) -> Tuned | None:
        """Set a variant's eps, contamination or threshold. None if it cannot be fitted."""
        try:
            return self._tuned(variant, roughly)
        except (ValueError, ArithmeticError):
            return None

    def least_rows(self, variant: Variant) -> int:
        """Count the rows of the smallest voter in the latest window."""
        course = self._deployed.course
        parts = self._parts_of(variant, self._deployed)[course.learned(course.periods)]
        return int(np.bincount(parts, minlength=variant.partitions).min())

    @cached_property
    def _own_alarms(self) -> dict[int, Mask]:
        return {p: self._past.alarms(p, places) for p, places in self._backtester.earlier.items()}

    def _tuned(self, variant: Variant, roughly: bool) -> Tuned:
        first, attacks = self._backtester.first_window, self._attacks
        pipeline = variant.voter(self._detector, first.decoded() if variant.is_frozen else None)
        voters, setting = (
            Voters.of(pipeline, first, self._limits.seed),
            setting_of(split(pipeline)[1]),
        )
        most = _ROUGH_PERIODS if roughly else len(self._own_alarms)
        if not voters.quick:
            most = min(most, max(2, _REAL_FITS // (4 if roughly else 1) // variant.partitions))
        periods = evenly(np.array(list(self._own_alarms)), most).tolist()
        smaller, own, levels = in_backtest(variant, self._backtester), [], []
        for period in periods:
            places = self._backtester.earlier[period]
            asked = evenly(
                np.arange(len(places)), _ROUGH_ROWS // len(periods) if roughly else 10**9
            )
            rows = self._past.course.rows(places[asked])
            levels.append(
                np.median(self._levels(voters, smaller, self._past, period, rows), axis=0)
            )
            own.append(self._own_alarms[period][asked])
        of_attacks = np.empty((variant.partitions, len(attacks.rows)))
        for period in np.unique(attacks.periods).tolist():
            now = attacks.periods == period
            rows = attacks.rows[now]
            of_attacks[:, now] = self._levels(voters, variant, self._deployed, period, rows)
        choice = _Choice(levels, own, of_attacks, attacks.flagged, self._limits)
        level, stricter = choice.levels(lambda level: usable(setting, level), self._usual_rate)
        other = replace(with_level(variant, setting, stricter), remedies=FALSE_ALARMS)
        return Tuned(
            with_level(variant, setting, level),
            other if stricter > level else None,
            choice.spare(level),
            choice.lead(level),
            bool(voters.quick),
        )

    def _levels(
        self, voters: Voters, variant: Variant, run: Run, period: int, rows: Floats
    ) -> Floats:
        stop_if_due()
        places = run.course.learned(period)
        window = Training(run.course.feed.data.schema, run.course.rows(places))
        return voters.levels(window, self._parts_of(variant, run)[places], variant.partitions, rows)

    def _parts_of(self, variant: Variant, run: Run) -> Ints:
        """Give each row's voter."""
        history = run.schedule.history
        if (key := (history, variant.by, variant.partitions)) not in self._parts:
            vote = Partitioned(None, variant.partitions, period=variant.period or "1D")
            if variant.partitions == 1:
                self._parts[key] = np.zeros(len(history.data), np.int64)
            elif (place := history.place_of(variant.by)) is None:
                self._parts[key] = vote.partition_of(history.features.decoded())
            else:
                column = history.data.schema.columns[place]
                self._parts[key] = vote.voter_of(column.to_pandas(history.data.rows[:, place]))
        return self._parts[key]


@dataclass(frozen=True, eq=False)
class _Choice:
    """The choice of a setting, from the levels of normal rows and of attacks."""

    normal: list[Floats]
    """By period, the vote's level for each row."""
    own: list[Mask]
    """And whether the unchanged detector flags it."""
    attacks: Floats
    """Each voter's level for each attack."""
    caught: Mask
    limits: HardenOptions

    def levels(self, rounded: Any, usual_rate: float) -> tuple[float, float]:
        """Give the level to use, and the strictest that keeps the recall.

        A variant follows drift otherwise than the detector does, so equal rates now need not stay
        equal. Where the known attacks leave room, it therefore gets a margin: it must match the
        detector in each stretch of time, and is set midway to the detector's rate without drift.
        """
        rate, extra = self._own_rate, self.limits.extra_false_alarms
        equal, safe = self._for_rate(rate), self._for_rate(np.sqrt(rate * min(usual_rate, rate)))
        if len(self.own) >= _STRETCHES * _STRETCH_PERIODS:
            for stretch in np.array_split(np.arange(len(self.own)), _STRETCHES):
                normal, own = ([each[n] for n in stretch] for each in (self.normal, self.own))
                part = replace(self, normal=normal, own=own)
                safe = max(safe, part._for_rate(part._own_rate + extra / 2))
        rates = np.linspace(rate + extra / 2, 0, 2 * _STEPS, endpoint=False)
        steps = sorted(map(rounded, {equal, safe, *map(self._for_rate, rates)}))
        keep = [step for step in steps if self._lost(step) <= self.limits.lost_recall / 2]
        least_lead = _KEPT_LEAD * self.lead(rounded(equal))
        fine = [step for step in keep if step <= rounded(safe) and self.lead(step) >= least_lead]
        level = max(fine, default=steps[0])
        least = rounded(self._for_rate(self._rate(level) / 2))
        return level, max((step for step in keep if step <= least), default=level)

    def spare(self, level: float) -> float:
        """Give the least room that is left within the limits."""
        alarms = self._own_rate + self.limits.extra_false_alarms - self._rate(level)
        recall = self.limits.lost_recall - self._lost(level)
        return recall if alarms >= -1e-9 else min(recall, 0) + alarms

    def lead(self, level: float) -> float:
        return float(self._leads(level)[self.caught].mean()) if self.caught.any() else 0.0

    @cached_property
    def _own_rate(self) -> float:
        return float(np.concatenate(self.own).mean())

    @cached_property
    def _pooled(self) -> Floats:
        return np.concatenate(self.normal)

    def _for_rate(self, rate: float) -> float:
        return float(np.quantile(self._pooled, 1 - min(rate, 1), method="higher"))

    def _rate(self, level: float) -> float:
        return float(np.mean(self._pooled > level))

    def _leads(self, level: float) -> Ints:
        return np.asarray(
            np.maximum((self.attacks > level).sum(axis=0) - len(self.attacks) // 2, 0)
        )

    def _lost(self, level: float) -> float:
        return float(self.caught.mean() - np.mean(self._leads(level) > 0))
