"""Guards on what a stream detector learns: a gate, a limit on new ranges, and a roll-back."""

import math
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, Literal, get_args

from ld50.core.errors import InputError
from ld50.estimators.conventions import comes_from
from ld50.estimators.parameters import check_count, check_parameter, is_between

Learning = Literal["all", "accepted", "none"]
Record = Mapping[Any, Any]


@dataclass(eq=False, repr=False)
class GuardedStream:
    """Runs a stream detector, and decides which records it learns.

    It counts the alarms in excess of `rate`, as a CUSUM: each alarm adds 1, each record takes
    `rate` away, and the count stops at 0. A high count means an attack or a real change. So the
    detector first goes back to an earlier state and learns nothing, and if the alarms go on it
    learns every record until they end.

    Args:
        detector: A River model that ends in a filter, or your own with `learn_one` and `flags_one`.
            It learns in place, and a roll-back replaces it.
        learns: "all" records; only those "accepted", in every step of a pipeline; or "none".
        keeps_quantile: Whether River's `QuantileFilter` still counts the scores of rejected
            records. That keeps its false alarms from rising, and lets decoys raise its threshold.
        range_growth: A number is learned no farther outside its column's range so far than this
            share of that range. So no single record can stretch a scaler.
        roll_back: The count at which the detector goes back by one or two times `every` records.
        relearn_after: The count from which every record is learned. None for no way back.
        rate: The share of alarms that is ordinary. Set it above the false alarms.
        every: The records between two copies of the detector, kept for a roll-back.

    Attributes:
        roll_backs_, relearnings_: The number of records seen at each roll-back, and each time that
            the way back opened. Both are worth an alert.

    >>> from ld50 import Band
    >>> guarded = GuardedStream(Band(window=4), learns="accepted", relearn_after=3, rate=0.25)
    >>> for value in [1, 2, 1, 2, 9, 9, 9, 9, 9]:
    ...     print(int(guarded.flags_one({"load": value})), end="")
    ...     guarded.learn_one({"load": value})
    000011110
    """

    detector: Any
    learns: Learning = "all"
    keeps_quantile: bool = False
    range_growth: float | None = None
    roll_back: int | None = None
    relearn_after: int | None = 50
    rate: float = 0.05
    every: int = 500

    def __post_init__(self) -> None:
        self._check_parameters()
        self.roll_backs_, self.relearnings_ = list[int](), list[int]()
        self._ranges: dict[Any, tuple[Any, Any]] = {}
        self._copies: list[Any] = []
        self._seen, self._since_copy, self._excess = 0, 0, 0.0
        self._is_open = self._is_held = False

    def flags_one(self, x: Record) -> bool:
        """Say whether the detector flags the record."""
        if hasattr(self.detector, "flags_one"):
            return bool(self.detector.flags_one(x))
        return bool(last_step(self.detector).classify(self.score_one(x)))

    def score_one(self, x: Record) -> float:
        """Give the detector's score."""
        return float(self.detector.score_one(*self._arguments(x)))

    def load_one(self, x: Record) -> None:
        """Learn a trusted record, which passes no guard."""
        self._widen(x)
        if hasattr(self.detector, "flags_one"):
            getattr(self.detector, "load_one", self.detector.learn_one)(x)
            return
        gate = last_step(self.detector)
        protects, gate.protect_anomaly_detector = gate.protect_anomaly_detector, False
        self.detector.learn_one(*self._arguments(x))
        gate.protect_anomaly_detector = protects

    def learn_one(self, x: Record) -> None:
        """Offer the stream's next record."""
        if self.learns == "none":
            return
        is_flagged = self.flags_one(x)
        self._count(is_flagged)
        if self._is_open:
            self._learn(x)
        elif not self._is_held:
            self._keep_a_copy()
            if self.learns == "all" or not is_flagged:
                self._learn(self._clipped(x))
            elif self.keeps_quantile:
                last_step(self.detector).quantile.update(self.score_one(x))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Give every parameter, as it was set."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def settings(self) -> dict[str, Any]:
        """Give the guards' parameters that differ from their defaults."""
        given = ((f.name, getattr(self, f.name), f.default) for f in fields(self)[1:])
        return {name: value for name, value, default in given if value != default}

    def __repr__(self) -> str:
        name = str if comes_from("river", self.detector) else repr
        settings = (f"{key}={value!r}" for key, value in self.settings().items())
        return f"GuardedStream({', '.join([name(self.detector), *settings])})"

    def _count(self, is_flagged: bool) -> None:
        """Update the count, and open, hold or roll back as it says."""
        self._seen += 1
        opens_at = self.relearn_after or math.inf
        self._excess = min(max(self._excess + is_flagged - self.rate, 0), opens_at + 1)
        if self._excess >= opens_at:
            self.relearnings_ += [self._seen] * (not self._is_open)
            self._is_open, self._is_held = True, False
        elif self._is_open:  # the change is learned, and no roll-back may undo it
            self._is_open, self._excess, self._copies = False, 0, []
        elif self._is_held:
            self._is_held = self._excess > 0
        elif self._excess >= (self.roll_back or math.inf):
            self._is_held = True
            self.roll_backs_.append(self._seen)
            if self._copies:
                self.detector, self._ranges = deepcopy(self._copies[0])
                self._copies, self._since_copy = self._copies[:1], 0

    def _keep_a_copy(self) -> None:
        if self.roll_back and (not self._copies or self._since_copy >= self.every):
            self._copies = [*self._copies[-1:], deepcopy((self.detector, self._ranges))]
            self._since_copy = 0
        self._since_copy += 1

    def _learn(self, x: Record) -> None:
        self._widen(x)
        self.detector.learn_one(*self._arguments(x))

    def _widen(self, x: Record) -> None:
        for name, value in x.items() if self.range_growth else ():
            if isinstance(value, Real) and math.isfinite(value):
                low, high = self._ranges.get(name, (value, value))
                self._ranges[name] = min(low, value), max(high, value)

    def _clipped(self, x: Record) -> Record:
        if not self.range_growth:
            return x
        clipped = dict(x)
        for name, (low, high) in self._ranges.items():
            if isinstance(value := x.get(name), Real):
                room = self.range_growth * (high - low or abs(high) or 1)
                clipped[name] = min(max(value, low - room), high + room)
        return clipped

    def _arguments(self, x: Record) -> tuple[Any, ...]:
        """Give the detector's arguments. A River scorer of one series also takes its value."""
        takes_value = getattr(last_step(self.detector), "_supervised", False)
        return (x, *x.values()) if takes_value and not hasattr(self.detector, "flags_one") else (x,)

    def _check_parameters(self) -> None:
        last = last_step(self.detector)
        has_rule = hasattr(self.detector, "flags_one") or hasattr(last, "classify")
        if not (has_rule and hasattr(self.detector, "learn_one")):
            raise InputError(
                f"GuardedStream cannot run {type(last).__name__}. It needs learn_one and "
                "flags_one, or a River model that ends in a QuantileFilter or ThresholdFilter."
            )
        words = get_args(Learning)
        check_parameter(self, "learns", self.learns in words, f"one of {', '.join(words)}")
        valid = not self.keeps_quantile or (self.learns == "accepted" and hasattr(last, "quantile"))
        wanted = 'False, except for a QuantileFilter with learns="accepted"'
        check_parameter(self, "keeps_quantile", valid, wanted)
        valid = self.range_growth is None or is_between(self.range_growth, 0)
        check_parameter(self, "range_growth", valid, "a number above 0")
        check_parameter(self, "rate", is_between(self.rate, 0, 1), "between 0 and 1")
        check_count(self, "every")
        for name in "roll_back", "relearn_after":
            if getattr(self, name) is not None:
                check_count(self, name)
        valid = (self.roll_back or 0) < (self.relearn_after or math.inf)
        check_parameter(self, "roll_back", valid, "less than relearn_after")


def last_step(model: Any) -> Any:
    """Give the last step of a River pipeline, or any other model itself."""
    steps = getattr(model, "steps", None)
    return last_step(list(steps.values())[-1]) if steps and isinstance(steps, Mapping) else model
