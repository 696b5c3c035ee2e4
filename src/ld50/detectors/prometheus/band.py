"""The band that the judged alerts draw around a series, in the series' own values."""

from collections.abc import Sequence

import numpy as np

from ld50.core.arrays import Floats
from ld50.detectors.prometheus.edges import EdgeFinder
from ld50.detectors.prometheus.promql import Node
from ld50.detectors.prometheus.replay import Answers
from ld50.detectors.prometheus.selection import Selection

MULTIPLES = (1, 2, 3)


class RuleBand:
    """Turns promtool's values of `operands` into a band, once it has been given `learn`.

    An alert may judge not the series itself but a level that follows it, such as its mean over five
    minutes, or its sum with other series. Multiples of the series show how the level follows.
    """

    def __init__(self, selection: Selection) -> None:
        self._selection, self._scales = selection, dict[str, tuple[float, Floats]]()
        operands, levels = dict[str, None](), dict[str, None]()

        def value(node: Node) -> Floats:
            operands[node.prettify()] = None
            return np.array(np.nan)

        def as_series(level: Node, edge: Floats) -> Floats:
            levels[level.prettify()] = None
            return edge

        EdgeFinder(selection, value, as_series).edges()
        self.operands = [*operands]
        """The expressions that set the edges."""
        self.levels = [*levels]
        """The expressions that are held against the edges."""

    def learn(self, values: Floats, multiples: Sequence[Answers]) -> None:
        """Write each level as a factor of the series and a rest, from the series' `MULTIPLES`."""
        for text in self.levels:
            once, twice, thrice = (answers.operands[text] for answers in multiples)
            known = np.isfinite(once + twice + thrice) & (values != 0)
            rises = (twice - once)[known], (thrice - twice)[known]
            factor = np.median(rises[0] / values[known]) if known.any() else 0
            is_linear = factor and np.allclose(*rises, atol=0)
            self._scales[text] = float(factor if is_linear else np.nan), 2 * once - twice

    def of(self, answers: Answers, first: int) -> Floats:
        """Give the lower edges, the centres and the upper edges, from the sample at `first` on."""
        count = answers.firing.shape[1]

        def as_series(level: Node, edge: Floats) -> Floats:
            factor, rest = self._scales[level.prettify()]
            return (edge - rest.take(first + np.arange(count), mode="clip")) / factor

        finder = EdgeFinder(self._selection, lambda n: answers.operands[n.prettify()], as_series)
        low, high = (np.broadcast_to(edge, count) for edge in finder.edges())
        with np.errstate(invalid="ignore"):
            return np.array([low, (low + high) / 2, high])
