"""Changing records by as little as can be, so that they hash into a chosen partition."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from ld50.core.arrays import Floats, Ints
from ld50.core.distinct import distinct_rows
from ld50.core.problem import Problem
from ld50.core.records import Records
from ld50.core.row_pool import RowPool
from ld50.core.valid import ValidRecords
from ld50.families.votes.detector import VoteDetector

_MOST_TRIES = 16
"""Times the partitions, for each record: so many all miss once in 9 million times."""


class HashTargeting:
    """Finds, near any record, a valid one that hashes into a chosen partition."""

    def __init__(
        self, problem: Problem, partition_of: Callable[[Floats], Ints], partitions: int
    ) -> None:
        self._may_repeat = problem.threat.duplicates
        self._partition_of, self._partitions = partition_of, partitions
        self._known: dict[tuple[bytes, int], tuple[Floats, Ints]] = {}
        assert isinstance(problem.detector, VoteDetector)
        self._problem, self._detector, self.by = problem, problem.detector, problem.detector.by

    def aimed_at(self, part: int, poison: Records) -> Records | None:
        """Change each record to reach this partition. None if the threat leaves too little room."""
        if self._problem.threat.recorded:
            return self._recorded_in(part, poison)
        if self.by is not None:
            return self._sent_by(part, poison, self.by)
        aimed: list[Floats] = []
        for row in poison.rows:
            taken = set() if self._may_repeat else {other.tobytes() for other in aimed}
            if (hit := self._nearest(row, part, taken)) is None:
                return None
            aimed.append(hit)
        return Records.of(poison.schema, aimed, poison.counts)

    def _recorded_in(self, part: int, poison: Records) -> Records | None:
        """Give the nearest recorded rows of this partition. A voter's own are some of those."""
        valid, view = self._detector.valid_in(part, self._problem.valid), self._detector.view
        if len(poison.schema.columns) == len(valid.low) or valid.recorded is None:
            return valid.records(poison.rows, poison.counts)
        features = view.rows(valid.recorded)
        places = distinct_rows(features)[0][RowPool(view.schema, features).places_of(poison.rows)]
        return valid.records(valid.recorded[places], poison.counts)

    def _sent_by(self, part: int, poison: Records, by: int) -> Records | None:
        """Give the records, which may lack the column `by`, a value in it of this partition."""
        values, parts = self._senders
        if part not in parts:
            return None
        schema, rows = self._problem.data.schema, poison.rows
        features = np.delete(rows, by, axis=1) if rows.shape[1] == len(schema.columns) else rows
        return Records(schema, np.insert(features, by, values[parts == part][-1], 1), poison.counts)

    @cached_property
    def _senders(self) -> tuple[Floats, Ints]:
        """The valid values of the column `by`, or for numbers the data's; and their partitions."""
        problem, by = self._problem, self.by
        assert by is not None
        values = problem.valid.categories.get(by, np.unique(problem.data.rows[:, by]))
        rows = np.tile(problem.target, (len(values), 1))
        rows[:, by] = values
        rows = problem.valid.clip(rows)
        if problem.threat.valid and (admitted := problem.valid.admits(rows)).any():
            rows = rows[admitted]
        return rows[:, by], self._partition_of(rows)

    @cached_property
    def _distinct(self) -> ValidRecords:
        return self._problem.narrowed(duplicates=False).valid

    def _nearest(self, row: Floats, part: int, taken: set[bytes]) -> Floats | None:
        """Give the row's nearest variant that is in the partition and is not taken."""
        count = 2 * self._partitions
        while count <= 2 * (_MOST_TRIES + len(taken)) * self._partitions:
            variants, parts = self._variants(row, count)
            for variant in variants[parts == part]:
                if variant.tobytes() not in taken:
                    return np.asarray(variant)
            count *= 2
        return None

    def _variants(self, row: Floats, count: int) -> tuple[Floats, Ints]:
        """Give the row and up to `count` valid records, nearest first, and their partitions."""
        key = row.tobytes(), count
        if key not in self._known:
            while (found := self._distinct.records(row, count)) is None:
                count = count * 3 // 4
            variants = np.vstack([row, found.rows])
            self._known[key] = variants, self._partition_of(variants)
        return self._known[key]
