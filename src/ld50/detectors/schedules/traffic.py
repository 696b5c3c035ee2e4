"""A stream in which the attacker sends a share of the records, evenly spread among benign ones."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ld50.core.arrays import Floats, Ints
from ld50.core.records import Training
from ld50.kernels.centroid import Window, draw, offer
from ld50.kernels.compiling import kernel

_BLOCK_CELLS = 2**21


class Traffic(NamedTuple):
    """The benign records of a stream, drawn from `rows` with replacement in a seeded order."""

    rows: Floats
    share: float
    seed: int
    in_order: bool = False
    """Or else the rows arrive as they are, over and over."""

    @classmethod
    def of(cls, data: Training, share: float, seed: int) -> "Traffic":
        """Give the real stream if it is known, and otherwise draws from the data."""
        if data.stream is None:
            return cls(data.rows, share, seed)
        return cls(data.stream, share, seed, in_order=True)

    def length(self, poison: int) -> int:
        """Count the records of the stream up to and including this much poison."""
        return poison + benign_before(self.share, poison)

    def benign(self, sent: int) -> Iterator[Floats]:
        """Give the benign records that arrive between `sent` records of poison and the next."""
        if self.share < 1:
            first, end = (benign_before(self.share, count) for count in (sent, sent + 1))
            yield from (self.rows[place] for place in _draws(self, first, end - first))

    def mixed(self, poison: Floats, sent: int = 0) -> Iterator[Floats]:
        """Give the stream in blocks, up to the last of `poison`, which follows `sent` others.

        >>> np.vstack([*Traffic(np.zeros((1, 1)), 1 / 3, 0).mixed(np.ones((2, 1)))]).ravel()
        array([0., 0., 1., 0., 0., 1.])
        """
        places = _places(self.share, sent, len(poison))
        size, end = max(1, _BLOCK_CELLS // poison.shape[1]), self.length(sent + len(poison))
        for start in range(self.length(sent), end, size):
            block = np.empty((min(size, end - start), poison.shape[1]))
            first, last = np.searchsorted(places, [start, start + len(block)])
            benign = np.ones(len(block), bool)
            benign[places[first:last] - start] = False
            block[~benign] = poison[first:last]
            block[benign] = self.rows[_draws(self, start - sent - first, benign.sum())]
            yield block


@kernel
def benign_before(share: float, poison: int) -> int:
    """Count the benign records that arrive before poison record number `poison`, from 1."""
    return int(poison * (1 - share) / share + 1e-6)


@kernel
def offer_benign(window: Window, radius: float, traffic: Traffic, sent: int) -> Ints:
    """Offer the benign records that are due after `sent` poison ones. Gives their slots."""
    first = benign_before(traffic.share, sent)
    slots = _draws(traffic, first, benign_before(traffic.share, sent + 1) - first)
    for i, row in enumerate(slots):
        slots[i] = offer(window, traffic.rows[row : row + 1], radius)[0]
    return slots


@kernel
def _draws(traffic: Traffic, first: int, count: int) -> Ints:
    """Give the places in `rows` of `count` benign records, from number `first`."""
    if traffic.in_order:
        return (first + np.arange(count)) % len(traffic.rows)
    rows = np.empty(count, np.int64)
    for i in range(count):
        rows[i] = draw(traffic.seed, first + i, len(traffic.rows))
    return rows


@kernel
def _places(share: float, sent: int, count: int) -> Ints:
    """Give the places in the stream of the next `count` records of poison."""
    places = np.empty(count, np.int64)
    for i in range(count):
        places[i] = sent + i + benign_before(share, sent + i + 1)
    return places
