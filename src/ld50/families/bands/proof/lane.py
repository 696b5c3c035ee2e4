"""What the proofs know of one slot of a band's season, or of the whole series if it has none."""

import math
from dataclasses import dataclass

import numpy as np

from ld50.core.arrays import Floats, Ints, Mask
from ld50.kernels.band import ACCEPTED, Rule
from ld50.kernels.compiling import kernel

SLACK = 1e-9
"""Every edge is taken to lie this share farther out than computed."""


@dataclass(frozen=True, eq=False)
class Lane:
    """The samples that shape each other's verdicts: those of the history, then the incident's."""

    rule: Rule
    values: Floats
    least: Floats
    greatest: Floats
    """The limits of an altered value. They are crossed, inf and -inf, if it cannot be altered."""
    free: Mask
    """Where a value outside the band is both allowed and learned in full."""
    sure: Mask
    """Where an unaltered sample is certain to be learned as it is."""
    start: int
    """Where the incident begins."""
    breaches: Floats
    """For each of its samples: how far above the clean band it is, or minus how far below; or 0."""
    cap: float
    """The greatest change of a value."""
    refines: bool = True
    """Whether to go on to the slower parts of an argument."""
    fineness: int = 1
    """How many times finer than usual the grids of the order statistics are."""
    rejected: int = 0
    """How many of the `sure` samples the attacker may keep from being learned."""

    @property
    def width(self) -> float:
        """The width of the band, without the judged sample, that gives the same verdicts."""
        rule = self.rule
        if not rule.includes_current:
            return rule.width
        room = 1 - rule.alpha * (1 + rule.width**2)
        return rule.width / math.sqrt(room) if room > 0 else math.inf

    @property
    def starts(self) -> Ints:
        """For each sample, the earliest that can be in its window."""
        if self.rule.learns != ACCEPTED:
            return np.maximum(np.arange(len(self.values)) - self.rule.size, 0)
        ranks = np.cumsum(self.sure) - self.sure - self.rule.size - self.rejected
        return np.where(ranks < 0, 0, np.flatnonzero(self.sure)[np.maximum(ranks, 0)])


def window_sums(values: Floats | Mask, starts: Ints) -> Floats:
    """Sum, for each sample, the values from its start to just before it."""
    totals = np.concatenate(([0.0], np.cumsum(values)))
    return np.asarray(totals[:-1] - totals[starts])


@kernel
def window_maxima(values: Floats, starts: Ints) -> Floats:
    """Give, for each sample, the greatest value from its start to just before it."""
    maxima, tails = np.empty(len(values)), np.empty(len(values) + 1)
    split, since = 0, -math.inf
    for t in range(len(values)):
        if starts[t] >= split:
            split, since, tails[t] = t, -math.inf, -math.inf
            for s in range(t - 1, starts[t] - 1, -1):
                tails[s] = max(tails[s + 1], values[s])
        maxima[t] = max(tails[starts[t]], since)
        since = max(since, values[t])
    return maxima
