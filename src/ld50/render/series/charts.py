"""The chart of an attack on a series."""

from typing import TYPE_CHECKING

import numpy as np

from ld50.core.formatting import printable
from ld50.core.results.series import SeriesPicture
from ld50.render.document import ATTACK, GREY, INK, PROOF
from ld50.render.series.wording import time_unit, value_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_HEADROOM = 0.6
"""How far beyond the series the frame may reach, as a share of the series' range."""


def attack(picture: SeriesPicture, step_seconds: float | None, axes: "Axes") -> None:
    """Draw the series, the band before and after, the altered samples and the incident."""
    steps, values, altered = (
        np.array(v, float) for v in (picture.steps, picture.values, picture.altered)
    )
    unit, size = time_unit(np.ptp(steps) * step_seconds) if step_seconds else ("step", 1)
    x, is_incident = steps * (step_seconds or 1) / size, steps >= 0
    bands = [np.array(band, float) for band in (picture.after, picture.before) if band]
    low, high = _frame(values, np.concatenate([altered, *(band.ravel() for band in bands)]))
    far = 10 * (high - low)
    for band, colour, name in zip(bands, (ATTACK, PROOF), ("Band after", "Before"), strict=False):
        judged = ~np.isnan(band).all(axis=0)
        lower = np.clip(np.nan_to_num(band[0], nan=low - far), low - far, high + far)
        upper = np.clip(np.nan_to_num(band[1], nan=high + far), low - far, high + far)
        axes.fill_between(
            x, lower, upper, judged, color=colour, alpha=0.15, lw=0, step="mid", label=name
        )
    axes.plot(x[~is_incident], values[~is_incident], color=GREY, lw=0.9)
    inside = (altered >= low) & (altered <= high)
    dots = 5.5 if np.isfinite(altered).sum() < 12 else 2.8
    axes.plot(x[inside], altered[inside], "o", color=ATTACK, ms=dots, mew=0, label="Altered")
    for beyond, edge, marker in (altered > high, high, "^"), (altered < low, low, "v"):
        if beyond.any():
            axes.plot(x[beyond], [edge] * beyond.sum(), marker, color=ATTACK, ms=6, clip_on=False)
            farthest = np.flatnonzero(beyond)[np.abs(altered[beyond]).argmax()]
            axes.annotate(
                value_text(altered[farthest]),
                (x[farthest], edge),
                (-7, -9 if marker == "^" else 5),
                textcoords="offset points",
                ha="right",
                color=ATTACK,
            )
    style = "X-" if is_incident.sum() < 4 else "-"
    axes.plot(
        x[is_incident], values[is_incident], style, color=INK, lw=1.8, ms=8, mew=0, label="Incident"
    )
    alarms = x[list(picture.alarms)]
    axes.plot(
        alarms, [0.02] * len(alarms), "|", color=INK, ms=7, transform=axes.get_xaxis_transform()
    )
    axes.set(xlabel=f"{unit.capitalize()}s from the incident's start", ylim=(low, high))
    axes.set_ylabel(printable(picture.metric)[:40])


def _frame(values: np.ndarray, others: np.ndarray) -> tuple[float, float]:
    """Fit the series, and as much of the bands and the poison as leaves it readable."""
    low, high = np.nanmin(values), np.nanmax(values)
    span = high - low or 1.0
    everything = np.append(values, others[np.isfinite(others)])
    low = max(np.nanmin(everything), low - _HEADROOM * span)
    high = min(np.nanmax(everything), high + _HEADROOM * span)
    return low - 0.06 * span, high + 0.06 * span
