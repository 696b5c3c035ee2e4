"""An attack along a history, in words and as a chart."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ld50.core.formatting import counted, quantity
from ld50.core.results.findings import Finding
from ld50.core.results.timeline import Timeline
from ld50.core.results.wording import target_name
from ld50.render.document import ATTACK, GREY, INK, PROOF, Chart
from ld50.render.over_time.axis import periods_along

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CAPTION = (
    "Above, the target's margin if it struck in each period: at or below 0 it passes. Below, the "
    "poison sent, and the alarms that the clean history lacks."
)
_AMBER = "#e09b1a"


def size_text(timeline: Timeline) -> str:
    """Write an attack's size in all its units."""
    sources = "" if timeline.sources is None else f" from {counted(timeline.sources, 'source')}"
    periods = f"{'over' if timeline.periods > 1 else 'in'} {counted(timeline.periods, 'period')}"
    return f"{counted(timeline.records, 'record')}{sources} {periods}"


def attack_text(timeline: Timeline) -> str:
    """Say how large an attack is, and how loud."""
    alarms = counted(timeline.alarms, "alarm") if timeline.alarms else "no alarm"
    return f"{size_text(timeline)}, and raises {alarms} on the way"


def afterwards_text(timeline: Timeline) -> str:
    """Say how long the target stays hidden after it strikes, with no more poison."""
    if timeline.strike + 1 == len(timeline.steps):
        return "To see how long the target then stays hidden, give it an earlier time."
    if not timeline.stays_hidden:
        return "With no more poison, it would be flagged again in the next period."
    periods = "at least " * timeline.steps[-1].hidden + counted(
        timeline.stays_hidden, "more period"
    )
    return f"With no more poison, it stays hidden for {periods}."


def chart_of(finding: Finding, timeline: Timeline) -> Chart:
    """Chart an attack period by period."""
    title = f"Timeline: {target_name(finding)}"
    return Chart("timeline", title, _CAPTION, partial(_draw, timeline))


def _draw(timeline: Timeline, axes: "Axes") -> None:
    """Draw the margin on the axes, and the poison and the alarms in a panel below them."""
    from matplotlib.ticker import MaxNLocator

    steps, (left, bottom, width, height) = timeline.steps, axes.get_position().bounds
    axes.set_position((left, bottom + 0.46 * height, width, 0.54 * height))
    below = axes.figure.add_axes((left, bottom, width, 0.38 * height), sharex=axes)
    axes.tick_params(labelbottom=False)
    _margins(timeline, axes)
    bars = (
        ("Poison", ATTACK, -0.15, [step.sent for step in steps]),
        ("New alarms", _AMBER, 0.15, [step.flagged + step.new_alarms for step in steps]),
    )
    for label, colour, offset, counts in bars:
        below.bar(np.arange(len(steps)) + offset, counts, 0.3, color=colour)
        axes.fill([], [], color=colour, label=label)  # the legend belongs to the upper panel
    below.set_ylabel("Records")
    below.yaxis.set_major_locator(MaxNLocator(3, integer=True))
    periods_along(below, [step.start for step in steps])
    for panel in axes, below:
        panel.axvline(timeline.strike, color=INK, lw=1, ls=":", label="Strike")


def _margins(timeline: Timeline, axes: "Axes") -> None:
    steps = timeline.steps
    if all(step.margin is None for step in steps):
        axes.plot([not step.hidden for step in steps], "o-", c=PROOF, ms=4, label="Target")
        axes.set_yticks([0, 1], ["Passes", "Flagged"])
        axes.set_ylim(-0.3, 1.3)
        return
    margins = [np.nan if step.margin is None else step.margin for step in steps]
    axes.axhline(0, color=GREY, lw=1)
    axes.plot(margins, "o-" if len(steps) < 40 else "-", c=PROOF, ms=4, lw=1.6, label="Target")
    axes.set_ylabel("Margin")
    axes.margins(y=0.15)
    axes.yaxis.set_major_formatter(lambda value, _: quantity(round(value, 9)))
