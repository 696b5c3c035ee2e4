"""Data, targets and poison with only some of their columns."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ld50.core.arrays import Floats
from ld50.core.groups import Group
from ld50.core.records import Records, Target, Training
from ld50.core.schema import Schema


@dataclass(frozen=True, eq=False)
class Projection:
    """Keeps the columns at these places, which then have this schema."""

    schema: Schema
    kept: tuple[int, ...]
    _made: dict[Training, Training] = field(default_factory=dict)

    @classmethod
    def of(cls, whole: Schema, kept: tuple[int, ...]) -> Self:
        """Keep some columns, in the same kind of table."""
        columns = tuple(whole.columns[place] for place in kept)
        return cls(Schema(container=whole.container, columns=columns, storage=whole.storage), kept)

    def rows(self, rows: Floats) -> Floats:
        return np.ascontiguousarray(rows[..., list(self.kept)])

    def training(self, data: Training) -> Training:
        """Project data. The result is kept, and with it all that it works out about its rows."""
        if data not in self._made:
            others = None if data.other_rows is None else self.rows(data.other_rows)
            self._made[data] = Training(self.schema, self.rows(data.rows), other_rows=others)
        return self._made[data]

    def records(self, records: Records) -> Records:
        return Records(self.schema, self.rows(records.rows), records.counts)

    def target(self, target: Target) -> Target:
        """Project a target, which becomes a new record even if it is a training row."""
        target = replace(target, row=self.rows(target.row), in_training=False)
        if isinstance(target, Group):
            rows = self.rows(target.all_rows)
            return replace(target, all_rows=rows, known_data=None, known_attacks=())
        return target
