"""A column's cells as numbers, categories or times, with the cells that are none of these.

A column is one of numbers when half of its cells, or half of its distinct values, read as numbers
to a person. Its other cells are then faults, so no stray word can turn it into categories.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ld50.core.arrays import Mask
from ld50.data.files import patterns
from ld50.data.files.casts import is_number, parsed_numbers, parsed_times, widened, with_point
from ld50.data.files.patterns import looks, matching, quoted
from ld50.data.files.words import Words, words_of

_SKIP = "Leave the column out with --drop, or such rows with --skip-invalid."


@dataclass(eq=False)
class Values:
    cells: Any
    """For a frame. An invalid row holds a filler."""
    invalid: Mask
    explain: Callable[[int], str]
    """The cause and the mend for an invalid row."""
    misspelt: int | None = None
    """A row whose number is merely written another way. To skip those would bias the data."""

    def __post_init__(self) -> None:
        if not self.invalid.any():
            # The explanation would keep the column's text in memory.
            self.explain = str


@dataclass(frozen=True, eq=False)
class Cells:
    """One column of a grid."""

    name: str
    column: Any
    decimal: str = "."
    thousands: str | None = None
    declared_text: bool = False

    @cached_property
    def words(self) -> Words:
        return words_of(self.column)

    @cached_property
    def kind(self) -> str:
        """One of: number, boolean, text, time, address, empty, nested."""
        types, dtype = pa.types, self.column.type
        dtype = dtype.value_type if types.is_dictionary(dtype) else dtype
        if types.is_temporal(dtype) and not types.is_duration(dtype):
            return "time"
        is_text = dtype in (pa.string(), pa.large_string(), pa.string_view())
        if not (is_text or is_number(dtype) or types.is_boolean(dtype) or types.is_null(dtype)):
            return "nested"
        if self.column.null_count == len(self.column):
            return "empty"
        if not self.declared_text and self._plain_numbers is not None:
            return "number" if not np.isnan(self._plain_numbers[0]).all() else "empty"
        if not self.declared_text and not self.words.present.any():
            return "empty"
        return self._kind_of_words()

    def _kind_of_words(self) -> str:
        words = self.words
        for kind, pattern in (("address", patterns.ADDRESS), ("time", patterns.TIMESTAMP)):
            if words.mostly_like(pattern):
                return kind
        if self.declared_text:
            return "text"
        if words.mostly_like(patterns.NUMERIC) or self._has_one_unit():
            return "number"
        return "boolean" if words.mostly_like(patterns.BOOLEAN) else "text"

    def _has_one_unit(self) -> bool:
        """Such as "3 packets" and "17 packets", but not "200 OK" and "404 Not Found"."""
        found = matching(self.words.distinct, patterns.WITH_WORD)
        units = pc.replace_substring_regex(self.words.distinct.filter(found), r"^\S+|s$", "")
        return found.sum() > 1 and len(units.unique()) == 1 and self.words.mostly(found)

    @cached_property
    def _plain_numbers(self) -> tuple[Any, Mask] | None:
        """The numbers and the nulls, where the column is typed or Arrow can parse all of it."""
        column = self.column
        if column.type == pa.string() and (self.decimal, self.thousands) == (".", None):
            column = parsed_numbers(column)
        if not is_number(column.type):
            return None
        nulls = np.asarray(column.is_null()) if column.null_count else np.zeros(len(column), bool)
        if pa.types.is_duration(column.type):
            return np.asarray(column) / np.timedelta64(1, "s"), nulls
        if pa.types.is_decimal(column.type):
            # By way of text, which rounds correctly.
            column = parsed_numbers(column.cast(pa.string()))
        return widened(column), nulls

    @cached_property
    def numbers(self) -> Values:
        if self._plain_numbers is None:
            return self._numbers_from_words()
        numbers, nulls = self._plain_numbers
        invalid = nulls | ~np.isfinite(numbers) if numbers.dtype.kind == "f" else nulls

        def explain(row: int) -> str:
            written = str(numbers[row]).replace("inf", "Infinity").replace("nan", "NaN")
            return self._not_a_number("" if nulls[row] else written)

        return Values(numbers, invalid, explain)

    def _numbers_from_words(self) -> Values:
        words = self.words
        plain = with_point(words.distinct, self.decimal, self.thousands)
        valid = matching(plain, patterns.NUMBER)
        cells = pc.utf8_ltrim(pc.if_else(valid, plain, "0"), "+")
        try:
            numbers = cells.cast(pa.int64()).to_numpy()
        except pa.ArrowInvalid:
            numbers = cells.cast(pa.float64()).to_numpy()
        dressed = ~valid & matching(words.distinct, patterns.NUMERIC)
        dressed = (dressed & ~matching(words.distinct, patterns.INFINITE))[words.codes]
        return Values(
            numbers[words.codes],
            ~(valid & np.isfinite(numbers))[words.codes],
            lambda row: self._not_a_number(words.at(row)),
            int(dressed.argmax()) if dressed.any() else None,
        )

    @property
    def _as_text(self) -> str:
        return f"--type {quoted(self.name + '=text')}"

    @property
    def _skip_or_text(self) -> str:
        return f"Leave such rows out with --skip-invalid, or make it a category: {self._as_text}."

    def _not_a_number(self, cell: str) -> str:
        if looks(cell, patterns.MISSING):
            return f"the value is missing{f' ({cell})' if cell else ''}. {_SKIP}"
        if looks(cell, patterns.INFINITE) or (
            looks(cell, patterns.NUMBER) and np.isinf(float(cell))
        ):
            return f"{cell} is not a finite number. {_SKIP}"
        if not looks(cell, patterns.NUMERIC):
            return f"{quoted(cell)} is not a number, in a column of numbers. {self._skip_or_text}"
        if looks(cell, r"[+-]?[0-9]+([,.'\s][0-9]+)+(e[+-]?[0-9]+)?"):
            return (
                f"{quoted(cell)} is not a number with the decimal mark {quoted(self.decimal)}. "
                f"Name the marks with --decimal and --thousands, or give {self._as_text}."
            )
        return (
            f"{quoted(cell)} is not a plain number. Save it like -1234.5, or give {self._as_text}."
        )

    def integers(self) -> Values:
        values = self.numbers
        if values.cells.dtype.kind == "i":
            return values
        whole = (values.cells == np.round(values.cells)) & (np.abs(values.cells) < 2.0**63)

        def explain(row: int) -> str:
            if values.invalid[row]:
                return values.explain(row)
            return f"{values.cells[row]} is not a 64-bit integer. Change --type."

        cells = np.where(whole, values.cells, 0).astype(np.int64)
        return Values(cells, values.invalid | ~whole, explain, values.misspelt)

    def floats(self) -> Values:
        values = self.numbers
        cells = values.cells.astype(np.float64, copy=False)
        return Values(cells, values.invalid, values.explain, values.misspelt)

    def booleans(self) -> Values:
        words = self.words
        true, false = (
            matching(words.distinct, r"true|1(\.0)?"),
            matching(words.distinct, r"false|0(\.0)?"),
        )
        return Values(
            true[words.codes],
            ~(true | false)[words.codes],
            lambda row: f"{quoted(words.at(row))} is neither true nor false. {self._skip_or_text}",
        )

    def categories(self, allow_empty: bool = False) -> Values:
        words = self.words
        order = pc.sort_indices(words.distinct).to_numpy()
        cells = pd.Categorical.from_codes(
            np.argsort(order).astype(np.int32)[words.codes], words.distinct.take(order).to_pylist()
        )
        return Values(
            cells,
            (matching(words.distinct, "") & (not allow_empty))[words.codes],
            lambda row: f"the value is missing. {self._skip_or_text}",
        )

    def times(self) -> Values:
        """In UTC where the file names a zone."""
        words = self.words
        times, ambiguous = parsed_times(words.distinct.to_pylist(), words.present)
        return Values(
            times[words.codes],
            (np.isnat(times) | ambiguous)[words.codes],
            lambda row: (
                f"{quoted(words.at(row))} is not a date that can be read only one way. "
                "Write dates like 2024-01-31 13:00:00."
            ),
            int(ambiguous[words.codes].argmax()) if ambiguous.any() else None,
        )

    def labels(self) -> Values:
        """Labels are numbers or booleans only if none of them is another word."""
        if self.kind not in ("boolean", "number"):
            return self.categories()
        values = self.booleans() if self.kind == "boolean" else self.numbers
        invalid = values.invalid
        has_words = invalid.any() and (invalid & self.words.present[self.words.codes]).any()
        return self.categories() if has_words else values
