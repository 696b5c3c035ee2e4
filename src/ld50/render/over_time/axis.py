"""The axis of periods that the charts along a history share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def periods_along(axes: "Axes", starts: Sequence[str]) -> None:
    """Lay out periods at 0, 1 and so on, with a few of them labelled by their starts."""
    most = 4 if len(starts[0]) <= 10 else 3
    step = -(-len(starts) // most)
    # A label at the very edge would be cut off.
    ticks = list(range(step // 2, len(starts) - len(starts) // 12, step))
    axes.set_xticks(ticks, [starts[tick] for tick in ticks])
    axes.set(xlim=(-0.5, len(starts) - 0.5), xlabel="Period")
