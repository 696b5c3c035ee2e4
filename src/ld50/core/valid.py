"""Which records the attacker may send: the columns' types, narrowed by the threat."""

from collections import deque
from collections.abc import Iterator
from itertools import islice, product

import numpy as np

from ld50.core.arrays import Floats
from ld50.core.distinct import distinct_rows
from ld50.core.errors import InputError
from ld50.core.records import Records, Training
from ld50.core.threat import Threat


class ValidRecords:
    """The records that a threat allows: a box from `low` to `high`, whole in the `whole` columns.

    A category is valid if the training data holds it or, with no range check, the target does.
    So is a missing value: it is valid in the `gaps` columns, and the only one in `only_gaps`.
    `target` is one row, or a group's rows. A fixed column then keeps within the group's values.
    """

    def __init__(self, training: Training, threat: Threat, target: Floats) -> None:
        schema = self.schema = training.schema
        target = np.atleast_2d(target)
        self._training, self._target, self.duplicates = training, target, threat.duplicates
        low, high = (training.low, training.high) if threat.in_range else schema.limits
        low, high, self.whole = low.copy(), high.copy(), schema.whole.copy()
        self.whole[[schema.position(name) for name in threat.integers]] = True
        for name, (least, greatest) in threat.ranges.items():
            column = schema.position(name)
            if schema.categorical[column]:
                raise InputError(f'Column "{name}" holds categories, so it cannot have a range.')
            low[column] = max(low[column], -np.inf if least is None else least)
            high[column] = min(high[column], np.inf if greatest is None else greatest)
        self.low, self.high = self._inward(low, 1), self._inward(high, -1)
        self.categories = {
            column: seen if threat.in_range else np.union1d(seen, target[:, column])
            for column, seen in training.seen_categories.items()
        }
        missing = np.isnan(target)
        self.gaps = (training.missing_share > 0) | (missing.any(axis=0) & (not threat.in_range))
        self.only_gaps = (training.missing_share == 1) & threat.in_range
        for column in map(schema.position, threat.fixed):
            absent = missing[:, column]
            values = training.low[[column]] if absent.all() else target[~absent, column]
            self.low[column], self.high[column] = values.min(), values.max()
            self.gaps[column], self.only_gaps[column] = absent.any(), absent.all()
            self.whole[column] = schema.whole[column]
            if column in self.categories:
                self.categories[column] = np.unique(target[:, column])
        for column in np.flatnonzero(self.low > self.high).tolist():
            raise InputError(
                f'The threat leaves column "{schema.columns[column].name}" no valid value. '
                "Widen its range."
            )

    def under(self, threat: Threat) -> "ValidRecords":
        """Give the records that another threat allows.

        "In range" keeps its meaning, also for a detector inside a defence that learns fewer rows.
        """
        return ValidRecords(self._training, threat, self._target)

    def snap(self, rows: Floats) -> Floats:
        """Give the nearest valid record to each row, with any invalid category or gap replaced."""
        missing = np.isnan(rows)
        filled = np.where(missing, self._training.filling, rows) if missing.any() else rows
        snapped = np.clip(filled, self.low, self.high)
        snapped = self.schema.rounded(np.where(self.whole, np.round(snapped), snapped)) + 0.0
        for column, allowed in self.categories.items():
            codes = snapped[..., column]
            nearest = np.minimum(np.searchsorted(allowed, codes), len(allowed) - 1)
            snapped[..., column] = allowed[nearest]
        if self.gaps.any():
            snapped[(missing & self.gaps) | self.only_gaps] = np.nan
        return snapped

    def allows(self, poison: Records) -> bool:
        """Say whether the attacker may send this poison."""
        if not np.array_equal(self.snap(poison.rows), poison.rows, equal_nan=True):
            return False
        return self.duplicates or not len(poison) or not self._has_duplicates(poison)

    def records(self, rows: Floats, counts: np.ndarray | int = 1) -> Records | None:
        """Make valid poison as near as can be to `counts` copies of `rows`. None if there is none.

        Where duplicates are banned, each copy becomes a different, barely changed record.
        """
        poison = Records.of(self.schema, self.snap(rows), counts)
        if self.duplicates:
            return poison
        taken = {row.tobytes() for row in self._target + 0.0}
        variants: list[Floats] = []
        sources: dict[bytes, Iterator[Floats]] = {}
        for row, copies in zip(poison.rows, poison.counts, strict=True):
            source = sources.setdefault(row.tobytes(), self._unused_variants(row, taken))
            variants.extend(islice(source, int(copies)))
        return Records.of(self.schema, variants) if len(variants) == len(poison) else None

    def _has_duplicates(self, poison: Records) -> bool:
        rows = np.vstack([poison.rows, self._target])
        return bool(
            poison.counts.max() > 1
            or len(distinct_rows(rows)[0]) < len(rows)
            or self._training.may_contain(poison.rows).any()
        )

    def _unused_variants(self, row: Floats, taken: set[bytes]) -> Iterator[Floats]:
        """Give valid records that nobody has sent yet, nearest to `row` first."""
        moves = self._smallest_moves(row)
        start = (0,) * len(moves)
        queue, seen = deque([start]), {start}
        while queue:
            steps = queue.popleft()
            moved = row + np.array(steps) @ moves
            if (moved < self.low).any() or (moved > self.high).any():
                continue
            variant = self.snap(moved)
            if variant.tobytes() not in taken and not self._training.may_contain(variant[None])[0]:
                taken.add(variant.tobytes())
                yield variant
            for place, change in product(range(len(moves)), (1, -1)):
                further = (*steps[:place], steps[place] + change, *steps[place + 1 :])
                if further not in seen:
                    seen.add(further)
                    queue.append(further)

    def _smallest_moves(self, row: Floats) -> Floats:
        """Give a tiny step in each of the few columns where a step matters least."""
        spread = self._training.high - self._training.low
        size = np.abs(row) + np.where(spread > 0, spread, 1)
        precision = [self.schema.half_precision, self.schema.single_precision]
        # Large enough to survive any CSV parser, too small to matter to a detector.
        fine = np.select(precision, [2e-3, 3e-7], 1e-12) * size
        # A large whole number is not changed by adding 1.
        spacing = np.spacing(np.abs(row)) * np.select(precision, [2.0**42, 2.0**29], 1)
        steps = np.where(self.whole, np.maximum(2 * spacing, 1.0).round(), fine)
        free = np.flatnonzero((self.high > self.low) & ~self.schema.categorical & ~np.isnan(row))
        harm = steps[free] / np.maximum(spread[free], steps[free] * ~self.whole[free] + 1e-300)
        by_harm = np.argsort(harm, kind="stable")
        columns = free[by_harm[harm[by_harm] <= 8 * harm.min(initial=np.inf)][:4]]
        moves = np.zeros((len(columns), len(row)))
        moves[np.arange(len(columns)), columns] = steps[columns]
        return moves

    def _inward(self, limit: Floats, direction: int) -> Floats:
        """Move a limit inward to a value that the column's type can hold."""
        limit = np.where(self.whole, direction * np.ceil(direction * limit), limit)
        schema = self.schema
        for narrow, dtype in (schema.single_precision, "f4"), (schema.half_precision, "f2"):
            with np.errstate(over="ignore"):
                cast = limit[narrow].astype(dtype)
                outside = direction * (cast - limit[narrow]) < 0
                limit[narrow] = np.where(outside, np.nextafter(cast, direction * np.inf), cast)
        return limit
