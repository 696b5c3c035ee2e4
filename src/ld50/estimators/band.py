"""Rolling bands on one metric, for a whole series and for a River stream."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any, Literal, Self, get_args

import numpy as np
import pandas as pd
from river.base import Estimator

from ld50.core.arrays import Floats, Ints, Mask
from ld50.core.errors import InputError
from ld50.core.schema import LARGEST_VALUE
from ld50.core.series import USUAL_WINDOW
from ld50.core.time_axis import step_numbers, usual_step
from ld50.data.series.samples import sample_table
from ld50.estimators.parameters import check_count, check_parameter, is_between
from ld50.kernels import band as kernels
from ld50.kernels.band import NO_PUSH, NO_STEPS, Rule, new_state, run_band

Kind = Literal["zscore", "ewma", "mad", "quantile", "seasonal", "holt-winters"]
Sides = Literal["both", "upper", "lower"]
Learning = Literal["all", "accepted", "clipped", "none"]

KINDS: dict[str, int] = {
    "zscore": kernels.MOMENTS,
    "ewma": kernels.SMOOTHED,
    "mad": kernels.MAD,
    "quantile": kernels.QUANTILE,
    "seasonal": kernels.MOMENTS,
    "holt-winters": kernels.HOLT_WINTERS,
}
MAD_SCALE = 1.4826
"""It makes the MAD of normal data its standard deviation."""
_SMOOTHING = {"alpha": 0.1, "beta": 0.0035, "gamma": 0.1}
_MOST_SAMPLES = 10**7


@dataclass(eq=False, repr=False)
class Band(Estimator):
    """Alarms when a sample leaves a band that the samples before it have set.

    Args:
        kind: "zscore" is the mean ± `width` population standard deviations, and "ewma" the same
            with exponential weights. "mad" is the median ± `width` × 1.4826 median absolute
            deviations. "quantile" runs between two quantiles, widened by `width` times their
            distance. "seasonal" is "zscore" with a `period`. "holt-winters" is an additive
            forecast ± `width` smoothed absolute errors of the same slot.
        window: How many samples set the band: 288 by default, or 7 periods. For "ewma" it is the
            span, and for "holt-winters" only the warm-up, by default 2 periods.
        width: 3 by default, and 0 for "quantile".
        period: The steps in a season. A sample is then judged only by those in its own slot.
        quantile: The upper quantile, 0.99 by default. The lower one is 1 minus this.
        alpha: How fast Holt-Winters' level learns, 0.1 by default.
        beta: The same for its trend, 0.0035 by default.
        gamma: The same for its season and errors, 0.1 by default.
        sides: Whether it watches "both" edges, or only the "upper" or the "lower".
        consecutive: How many samples in a row must lie outside the band for an alarm.
        include_current: Whether the judged sample is one of the window's.
        learns: "all" samples; only those "accepted", inside the band; each one "clipped" to it; or
            "none" after the warm-up.
        relearn_after: The way back after a real level shift, for "accepted" and "clipped". Once so
            many samples in a row have lain outside the band, the next are learned as they are.
        slow_window: Adds a slow band of the same kind, over this longer window. A sample must then
            lie inside both. The slow band starts to judge when its window is full.
        slow_width: The slow band's width. By default `width`.

    >>> band = Band("zscore", window=4, width=2)
    >>> band.flags([1.0, 2.0, 1.0, 2.0, 9.0, 5.0]).tolist()  # 9 masks 5
    [False, False, False, False, True, False]
    >>> band.clone({"learns": "accepted"}).flags([1.0, 2.0, 1.0, 2.0, 9.0, 5.0]).tolist()
    [False, False, False, False, True, True]
    """

    kind: Kind = "zscore"
    window: int | None = None
    width: float | None = None
    period: int | None = None
    quantile: float | None = None
    alpha: float | None = None
    beta: float | None = None
    gamma: float | None = None
    sides: Sides = "both"
    consecutive: int = 1
    include_current: bool = False
    learns: Learning = "all"
    relearn_after: int | None = None
    slow_window: int | None = None
    slow_width: float | None = None

    _supervised = False  # River's pipelines ask this of each step

    def __post_init__(self) -> None:
        self._check_parameters()
        self._stream: tuple[Rule, Floats] | None = None

    def flags(self, series: Any) -> Any:
        """Say which samples raise an alarm, starting afresh. A missing value is passed over.

        A pandas Series gives one with the same index, oldest first. Other values give an array.
        """
        index, alarms, _ = self._run(series, rows=0)
        return pd.Series(alarms, index, name="alarm") if isinstance(series, pd.Series) else alarms

    def bounds(self, series: Any) -> Any:
        """Give a frame of each sample's lower, centre, upper and alarm. The warm-up has NaN."""
        index, alarms, band = self._run(series, rows=3)
        columns = {"lower": band[0], "centre": band[1], "upper": band[2], "alarm": alarms}
        return pd.DataFrame(columns, index, copy=False)

    def scores(self, series: Any) -> Any:
        """Give each sample's distance from the centre, with the edge at 1. The warm-up has 0."""
        index, _, (scores,) = self._run(series, rows=1)
        return (
            pd.Series(scores, index, name="score", copy=False)
            if isinstance(series, pd.Series)
            else scores
        )

    def learn_one(self, x: Mapping[Any, float] | float) -> None:
        """Take the stream's next sample: a number, or a dict of one. NaN stands for a gap."""
        self._step(x, learn=True)

    def score_one(self, x: Mapping[Any, float] | float) -> float:
        """Give the next sample's score, without learning it. Above 1 is outside the band."""
        return float(self._step(x, learn=False)[1][0, 0])

    def flags_one(self, x: Mapping[Any, float] | float) -> bool:
        """Say whether the next sample would raise an alarm, without learning it."""
        return bool(self._step(x, learn=False)[0][0])

    def clone(self, new_params: Any = None, include_attributes: bool = False) -> Self:
        """Copy the band, with any changed parameters. It has learned nothing, unless asked to."""
        if include_attributes and not new_params:
            return deepcopy(self)
        return replace(self, **(new_params or {}))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Give every parameter, as it was set."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def settings(self) -> dict[str, Any]:
        """Give the kind, and the parameters that differ from their defaults, as plain values."""
        given = ((f.name, getattr(self, f.name), f.default) for f in fields(self))
        changed = {name: np.asarray(v).item() for name, v, default in given if v != default}
        return {"kind": self.kind, **changed}

    def __repr__(self) -> str:
        return f"Band({', '.join(f'{name}={value!r}' for name, value in self.settings().items())})"

    __str__ = __repr__

    @property
    def rule(self) -> Rule:
        """The settings, with every default filled in."""
        self._check_parameters()
        period, is_forecast = int(self.period or 1), self.kind == "holt-winters"
        usual = (2 if is_forecast else 7) * period if self.period else USUAL_WINDOW
        count = int(self.window or usual) // period
        width = (0.0 if self.kind == "quantile" else 3.0) if self.width is None else self.width
        alpha, beta, gamma = (
            float(usual if getattr(self, name) is None else getattr(self, name))
            for name, usual in _SMOOTHING.items()
        )
        scale = MAD_SCALE if self.kind == "mad" else 1
        return Rule(
            statistic=KINDS[self.kind],
            size=count - int(self.include_current),
            width=float(width) * scale,
            period=period,
            rank=float(self.quantile or 0.99) * (count - 1),
            alpha=alpha if is_forecast else 2 / (count + 1) if self.kind == "ewma" else 1 / count,
            beta=beta,
            gamma=gamma,
            watches_low=self.sides != "upper",
            watches_high=self.sides != "lower",
            consecutive=int(self.consecutive),
            includes_current=bool(self.include_current),
            learns=get_args(Learning).index(self.learns),
            relearn_after=int(self.relearn_after or 0),
            slow_size=int(self.slow_window or 0) // period,
            slow_width=float(width if self.slow_width is None else self.slow_width) * scale,
        )

    def _run(self, series: Any, rows: int) -> tuple[Any, Mask, Floats]:
        table, rule = sample_table(series), self.rule
        if len(table.names) > 1:
            raise InputError(f"A band judges one metric, not {len(table.names):,}. Give a column.")
        values, steps = np.array(table.values[:, 0]), NO_STEPS
        if self.period:
            steps = step_numbers(table.ticks, usual_step(table.ticks))
        return table.index, *replayed(rule, new_state(rule), values, steps, rows)

    def _step(self, x: Any, learn: bool) -> tuple[Mask, Floats]:
        cells = list(x.values()) if isinstance(x, Mapping) else [x]
        if len(cells) != 1:
            raise InputError(f"A band judges one metric, and the record has {len(cells)} values.")
        try:
            values = np.array([np.nan if cells[0] is None else float(cells[0])])
        except (TypeError, ValueError):
            raise InputError(f"The sample {cells[0]!r:.40} is not a number.") from None
        if abs(values[0]) > LARGEST_VALUE:
            raise InputError(f"The sample is {values[0]:g}. Give a finite value, or NaN for a gap.")
        rule, state = self._stream = self._stream or (rule := self.rule, new_state(rule))
        return replayed(rule, state if learn else state.copy(), values, NO_STEPS, rows=1)

    def _check_parameters(self) -> None:
        for name, allowed in ("kind", Kind), ("sides", Sides), ("learns", Learning):
            words = get_args(allowed)
            check_parameter(self, name, getattr(self, name) in words, f"one of {', '.join(words)}")
        check_count(self, "consecutive")
        check_parameter(self, "include_current", self.include_current in (0, 1), "True or False")
        is_forecast, is_quantile = self.kind == "holt-winters", self.kind == "quantile"
        if self.period is not None or is_forecast or self.kind == "seasonal":
            valid = isinstance(self.period, Integral) and 2 <= self.period <= _MOST_SAMPLES // 7
            check_parameter(self, "period", valid, "the steps in a season, at least 2")
        if (window := self.window) is not None:
            period = self.period or 1
            valid = isinstance(window, Integral) and 2 * period <= window <= _MOST_SAMPLES
            wanted = "two or more whole periods" if self.period else "from 2 to 10,000,000 samples"
            check_parameter(self, "window", valid and window % period == 0, wanted)
        for name in "width", "slow_width":
            if (width := getattr(self, name)) is not None:
                valid = is_between(width, 0, 1e6) or (is_quantile and width == 0)
                check_parameter(self, name, valid, "a number above 0")
        if self.quantile is not None:
            check_parameter(self, "quantile", is_quantile, 'left out, except for "quantile"')
            valid = is_between(self.quantile, 0.5, 1) or self.quantile == 1
            check_parameter(self, "quantile", valid, "above 0.5 and at most 1")
        for name in _SMOOTHING:
            if (value := getattr(self, name)) is not None:
                check_parameter(self, name, is_forecast, 'left out, except for "holt-winters"')
                check_parameter(
                    self, name, value in (0, 1) or is_between(value, 0, 1), "from 0 to 1"
                )
        valid = not (is_forecast and self.include_current)
        check_parameter(self, "include_current", valid, "False for a forecast")
        self._check_guards()

    def _check_guards(self) -> None:
        if self.relearn_after is not None:
            check_count(self, "relearn_after")
            wanted = 'left out, unless learns is "accepted" or "clipped"'
            check_parameter(self, "relearn_after", self.learns in ("accepted", "clipped"), wanted)
        if (slow := self.slow_window) is None:
            valid = self.slow_width is None
            check_parameter(self, "slow_width", valid, "left out, unless there is a slow_window")
        else:
            period = self.period or 1
            fast = self.window or (7 * period if self.period else USUAL_WINDOW)
            valid = isinstance(slow, Integral) and fast < slow <= _MOST_SAMPLES
            wanted = f"{'whole periods, and ' * (period > 1)}longer than the window of {fast:,}"
            check_parameter(self, "slow_window", valid and slow % period == 0, wanted)
            valid = self.kind != "holt-winters"
            check_parameter(self, "slow_window", valid, "left out for a forecast")
        valid = not (self.include_current and (slow or self.relearn_after))
        check_parameter(self, "include_current", valid, "False with slow_window or relearn_after")


def replayed(
    rule: Rule, state: Floats, values: Floats, steps: Ints, rows: int = 0
) -> tuple[Mask, Floats]:
    """Advance the state over the values. Give the alarms, and 1 row of scores or 3 of the band."""
    alarms, band = np.empty(len(values), bool), np.empty((rows, len(values)))
    run_band(rule, state, values, steps, band, alarms, NO_PUSH)
    return alarms, band
