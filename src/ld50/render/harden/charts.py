"""The charts of `harden`: what each option gains against what it costs."""

from functools import partial
from typing import TYPE_CHECKING

from ld50.core.formatting import percent, quantity
from ld50.defence.harden.result import Hardening
from ld50.render.document import ATTACK, GREY, INK, PROOF, Chart
from ld50.render.over_time.axis import periods_along

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CAPTION = (
    "Each line runs from the proved LD50 (blue) to the one found (red). Numbers are ranks. A "
    "triangle means that no attack was found."
)
_LABEL_SIZE = (0.1, 0.06)
"""As shares of the chart's width and height."""


def dose_against(measure: str, result: Hardening) -> Chart:
    """Chart each option's LD50 against its "false_alarm_rate" or its "recall"."""
    title = f"Dose against {measure.replace('_', ' ')}"
    return Chart(measure, title, _CAPTION, partial(_draw, result, measure))


def alarms_over_time(result: Hardening) -> Chart:
    """Chart the false alarms in each later period: now, at best, and never retrained."""
    caption = "In the later periods, on which no option was tuned."
    return Chart("over_time", "False alarms over time", caption, partial(_draw_periods, result))


def _draw_periods(result: Hardening, axes: "Axes") -> None:
    never = next((o for o in result.options if o.name == "never retrain"), None)
    lines = ("Never retrained", never, GREY), ("Now", result.unchanged, INK)
    for label, option, colour in (*lines, ("Best option", result.best, PROOF)):
        if option is not None:
            axes.plot(option.by_period, color=colour, lw=1.5, label=label)
    periods_along(axes, result.basis.periods)
    axes.set(ylabel="False alarms", ylim=(0, None))
    axes.yaxis.set_major_formatter(lambda value, _: percent(value))


def _draw(result: Hardening, measure: str, axes: "Axes") -> None:
    start = getattr(result.unchanged, measure)
    limit = start + (-result.lost_recall if measure == "recall" else result.extra_false_alarms)
    axes.axvline(limit, color=INK, lw=1, ls=":", label="Limit")
    spots = []
    # A dose that is impossible would squeeze all the others to the bottom.
    finite = (
        o.dose for o in (result.unchanged, *result.options) if o.dose > o.ld50_at_least or o.ld50
    )
    top = 4 * max([1, *finite])
    for rank, option in enumerate((result.unchanged, *result.options)):
        x = getattr(option, measure)
        proved, found = max(option.ld50_at_least, 1), max(option.dose, 1)
        proved, found = min(proved, top), min(found, top)
        axes.plot([x, x], [proved, found], color=GREY, lw=1, alpha=0.5)
        axes.plot(x, proved, "_", color=PROOF, ms=10, mew=2)
        shape = "*" if option is result.best else "s" if not rank else "o" if option.ld50 else "^"
        colour, size = ATTACK if rank else INK, 13 if option is result.best else 6
        axes.plot(x, found, shape, color=colour, ms=size, zorder=4)
        spots.append((x, found))
    axes.set(
        yscale="log", ylabel="LD50", xlabel="Recall" if measure == "recall" else "False alarms"
    )
    axes.margins(x=0.12, y=0.1)
    axes.minorticks_off()
    axes.xaxis.set_major_formatter(lambda value, _: percent(value))
    axes.yaxis.set_major_formatter(lambda value, _: quantity(value))
    _label(axes, spots)


def _label(axes: "Axes", spots: list[tuple[float, int]]) -> None:
    """Write each option's rank beside it. Those that lie close together share one label."""
    axes.autoscale_view()
    places = (axes.transScale + axes.transLimits).transform(spots)  # from 0 to 1
    groups: dict[int, list[str]] = {}
    for rank, place in enumerate(places):
        near = (first for first in groups if (abs(places[first] - place) < _LABEL_SIZE).all())
        groups.setdefault(next(near, rank), []).append(str(rank) if rank else "now")
    for first, names in groups.items():
        side, offset = ("right", (-7, 4)) if places[first][0] > 0.7 else ("left", (7, 4))
        text = ", ".join(names)
        axes.annotate(
            text, spots[first], offset, textcoords="offset points", ha=side, color=INK, zorder=5
        )
