"""The chart of `scan`: this batch's score beside those of the earlier batches."""

from functools import partial
from typing import TYPE_CHECKING

from ld50.core.formatting import printable
from ld50.defence.scan.result import Scan
from ld50.render.document import ATTACK, GREY, INK, PROOF, Chart

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CAPTION = "Each batch's highest score on any check. At 0, random sampling explains all."


def scores_over_time(result: Scan) -> Chart:
    """Chart each batch's score against the limit."""
    return Chart("scores", "This batch and the earlier ones", _CAPTION, partial(_draw, result))


def _draw(result: Scan, axes: "Axes") -> None:
    starts, scores = zip(*result.earlier_batches, strict=True)
    count, own = len(scores), max(check.score for check in result.checks)
    colour = ATTACK if result.alarm else PROOF
    axes.vlines(range(count + 1), 0, [*scores, own], [GREY] * count + [colour], lw=1)
    axes.plot(scores, "o", color=GREY, ms=2.5, label="Earlier batches", clip_on=False)
    axes.plot(count, own, "o", color=colour, ms=7, label="This batch", clip_on=False, zorder=4)
    axes.axhline(result.limit, color=INK, lw=1, ls=":", label="Limit", clip_on=False)
    ticks = sorted({0, count // 2} - {count})
    axes.set_xticks([*ticks, count], [*(printable(starts[at])[:22] for at in ticks), "now"])
    axes.set(ylabel="Score", ylim=(0, 1.08 * max(*scores, own, result.limit, 1)))
