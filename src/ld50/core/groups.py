"""A group of records that the attacker wants hidden together: an incident, or a class."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ld50.core.arrays import Floats, Ints
from ld50.core.distinct import distinct_rows
from ld50.core.records import Records, Target, Training
from ld50.core.schema import Cell, Schema

_MOST_IN_TURN = 2048
_GOLDEN_RATIO = (5**0.5 - 1) / 2


@dataclass(frozen=True, eq=False, kw_only=True)
class Group(Target):
    """Records of which the attacker wants a share hidden. `row` is a typical one.

    Only the `judged` rows count, and the attacker plans on those. A detector that is fitted on its
    targets gets all the rows, since they arrive together.
    """

    all_rows: Floats
    positions: Ints
    """Of all the rows, in the table that they came from."""
    examined: Ints
    """The places of the rows that the detector was asked about: all, or a random sample."""
    judged: Ints
    """Places among all the rows: usually the distinct flagged ones, the highest score first."""
    counts: Ints
    """How many rows each judged one stands for."""
    hide: float
    """The share of the judged rows to hide."""
    key: Cell | None = None
    """The value that its rows share in the column or the sequence of groups."""
    may_be_sampled: bool = False
    """Whether a sample may stand for it, where it is large and each row is asked apart."""
    asked_apart: bool = False
    """Whether each row costs a question of its own, so that few should be asked."""
    known_data: Training | None = None
    """The data with only the recorded rows that the attacker has seen, if they lack some."""
    known_attacks: tuple[tuple[str, Records], ...] = ()
    """Poison that is worth trying first, each with the name of its route."""

    @classmethod
    def of(cls, rows: Floats, positions: Ints, hide: float, **fields: Any) -> Self:
        """Make a group in which every row is judged."""
        places = np.arange(len(rows))
        return cls(
            rows[0],
            position=int(positions[0]),
            all_rows=rows,
            positions=positions,
            examined=places,
            judged=places,
            counts=np.ones(len(rows), np.int64),
            hide=hide,
            **fields,
        )

    @cached_property
    def rows(self) -> Floats:
        """The judged rows."""
        return self.all_rows[self.judged]

    @property
    def size(self) -> int:
        """How many rows the judged ones stand for."""
        return int(self.counts.sum())

    @property
    def needed(self) -> int:
        """How many of them must be hidden."""
        return math.ceil(self.hide * self.size * (1 - 1e-12))

    def added(self, schema: Schema) -> Records:
        return Records.of(schema, self.all_rows, int(not self.in_training))

    @property
    def places_in_fit(self) -> Ints:
        """The judged rows' indices among the rows of the data, the poison and what it adds."""
        return self.positions[self.judged] if self.in_training else self.judged - len(self.all_rows)

    @property
    def place_in_fit(self) -> int:
        return int(self.places_in_fit[0])

    def part(self, places: Ints | slice) -> Self:
        """Give the group with only these of its judged rows."""
        judged = self.judged[places]
        row = self.all_rows[judged[0]] if len(judged) == 1 else self.row
        return replace(self, row=row, judged=judged, counts=self.counts[places])

    def judging(self, places: Ints) -> Self:
        """Give the group with the distinct rows at these places among all as its judged ones."""
        first, kinds = distinct_rows(self.all_rows[places])
        return replace(self, judged=places[first], counts=np.bincount(kinds))

    def easiest(self) -> Self:
        """Give the group with only as many of its last judged rows as must be hidden."""
        spared = np.searchsorted(np.cumsum(self.counts), self.size - self.needed, "right")
        return self.part(slice(int(spared), None))

    def spread(self, most: int) -> Ints:
        """Draw up to so many judged rows' places, evenly from the highest score to the lowest."""
        count = min(most, self.size)
        ranks = (np.arange(count) + 0.5) * self.size / max(count, 1)
        return np.searchsorted(np.cumsum(self.counts), ranks)

    def abridged(self, most: int) -> Self:
        """Give the group with at most so many judged rows, which stand evenly for them all."""
        if len(self.judged) <= most:
            return self
        places, counts = np.unique(self.spread(most), return_counts=True)
        return replace(self.part(places), counts=counts)

    @cached_property
    def in_turn(self) -> Floats:
        """The judged rows, so ordered that the first few always resemble the whole."""
        places = self.spread(_MOST_IN_TURN)
        ranks = (0.5 + _GOLDEN_RATIO * np.arange(len(places))) % 1
        return self.rows[places[np.argsort(np.argsort(ranks))] if len(self.rows) > 1 else [0]]
