"""Parse a column's cells as numbers, booleans, text or times, and explain the cells that fail.

A column is one of numbers when half of its cells, or half of its distinct values, look like
numbers. Its other cells are then errors, so no stray word can turn it into text.
"""

import unicodedata
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ld50.core.arrays import Ints, Mask
from ld50.core.errors import InputError
from ld50.data.files import cell_patterns as patterns
from ld50.data.files.cell_patterns import looks, matching, quoted
from ld50.data.files.dates import parse_dates

MOST_CELL_BYTES = 131_072
_SKIP = "Leave the column out with --drop, or such rows with --skip-invalid."


@dataclass(eq=False)
class ParsedColumn:
    """A column's values, and the rows that have none."""

    values: Any
    """An array, or a Categorical for text. An invalid row holds a filler."""
    invalid: Mask
    missing: Mask
    """Those of the invalid rows that are empty or marked as missing."""
    explain: Callable[[int], str]
    """Gives the cause and the mend for an invalid row."""
    unskippable: int | None = None
    """A row whose value is merely written another way. To skip such rows would bias the data."""

    def __post_init__(self) -> None:
        if not self.invalid.any():
            self.explain = str  # the explanation would keep the column's text in memory

    def series(self, rows: Mask | slice, dtype: Any) -> tuple[Any, list[str]]:
        """Return these rows as pandas would hold them, and the categories if they are text."""
        values, missing = self.values[rows], self.missing[rows]
        if isinstance(values, pd.Categorical):
            values[missing] = np.nan
            used = np.bincount(values.codes[~missing], minlength=len(values.categories)) > 0
            if isinstance(dtype, pd.CategoricalDtype):
                order = values.categories[used | (values.categories != "")].tolist()
                order = sorted(values.categories[used]) if dtype.categories is None else order
                return pd.Series(values.set_categories(order, ordered=dtype.ordered)), order
            is_string = isinstance(dtype, pd.StringDtype | pd.ArrowDtype) and dtype.kind in "OU"
            words = values.categories.astype(dtype) if is_string else values.categories
            series = pd.Series(words.array.take(values.codes, allow_fill=True), dtype=words.dtype)
            return series, sorted(values.categories[used].tolist())
        series = pd.Series(values, copy=False)
        if dtype is not None and dtype.kind == "M":
            series = series.dt.tz_localize("UTC").dt.tz_convert(getattr(dtype, "tz", None))
            return series.astype(dtype), []
        if dtype is not None and dtype.kind in "biuf" and dtype != values.dtype:
            with np.errstate(all="ignore"):
                cast = values.astype(getattr(dtype, "numpy_dtype", dtype))
            if dtype.kind == "f" or ((cast == values) | missing).all():
                series = pd.Series(cast, dtype=dtype, copy=False)
        return series.mask(missing) if missing.any() else series, []


@dataclass(frozen=True, eq=False)
class RawColumn:
    """One Arrow column of a file. Text is judged once for each distinct value."""

    name: str
    cells: Any
    decimal: str = "."
    thousands: str | None = None
    dtype: Any = None
    """The pandas type that the file states, if any."""

    @cached_property
    def _encoded(self) -> tuple[Any, Any]:
        cells = self.cells
        if not pa.types.is_dictionary(cells.type):
            cells = pc.dictionary_encode(cells.cast(pa.large_string()))
        encoded = cells.unify_dictionaries().combine_chunks()
        words, codes = encoded.dictionary.cast(pa.large_string()), encoded.indices
        if codes.null_count:
            codes = codes.cast(pa.int32()).fill_null(len(words))
            words = pa.concat_arrays([words, pa.nulls(1, words.type)])
        words = pc.utf8_trim_whitespace(words.fill_null(""))
        if not pc.all(pc.string_is_ascii(words)).as_py():
            words = pa.array([unicodedata.normalize("NFC", w) for w in words.tolist()], words.type)
        merged = pc.dictionary_encode(words)
        return merged.dictionary, merged.indices.to_numpy()[codes.to_numpy()]

    @property
    def distinct(self) -> Any:
        """The distinct values as Arrow text, without spaces around them. A null is ""."""
        return self._encoded[0]

    @property
    def codes(self) -> Any:
        """Each row's position in `distinct`."""
        return self._encoded[1]

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.codes, minlength=len(self.distinct))

    @cached_property
    def present(self) -> Mask:
        """Which of the distinct values occur, and do not stand for a missing value."""
        return np.asarray(~self.like(patterns.MISSING) & (self.counts > 0))

    def like(self, pattern: str) -> Mask:
        """Tell which of the distinct values match a pattern."""
        return matching(self.distinct, pattern)

    def at(self, row: int) -> str:
        return str(self.distinct[int(self.codes[row])].as_py())

    def replaced(self, pattern: str, new: Callable[[str], str]) -> Self:
        """Return the column with the values that match a pattern rewritten."""
        if not (found := self.like(pattern)).any():
            return self
        words = pa.array(map(new, self.distinct.filter(found).tolist()), self.distinct.type)
        words = pc.replace_with_mask(self.distinct, pa.array(found), words)
        return replace(self, cells=pa.chunked_array([words.take(self.codes)]))

    @cached_property
    def kind(self) -> str:
        """One of: number, boolean, text, time, address, empty, nested."""
        types, stored = pa.types, self.cells.type
        stored = stored.value_type if types.is_dictionary(stored) else stored
        stated = None if self.dtype is None else self.dtype.kind
        if stated == "M" or (types.is_temporal(stored) and not types.is_duration(stored)):
            return "time"
        if not (_is_number(stored) or stored in (pa.string(), pa.large_string(), pa.bool_())):
            return "empty" if types.is_null(stored) else "nested"
        if self.cells.null_count == len(self.cells):
            return "empty"
        is_text = stated in ("O", "U")
        if not is_text and self._plain_numbers is not None:
            return "empty" if np.isnan(self._plain_numbers[0]).all() else "number"
        if not (self.counts[~self.like("")] if is_text else self.present).any():
            return "empty"
        if stated in ("i", "u", "f"):
            return "number"
        for kind, pattern in (("address", patterns.ADDRESS), ("time", patterns.TIMESTAMP)):
            if self._mostly(self.like(pattern)):
                return kind
        if not is_text and (self._mostly(self.like(patterns.NUMERIC)) or self._has_one_unit()):
            return "number"
        return "boolean" if not is_text and self._mostly(self.like("true|false")) else "text"

    def _mostly(self, found: Mask) -> bool:
        """Tell whether `found` holds for half of the cells, or of the values, that are present."""
        found = found & self.present
        return bool(found.any()) and bool(
            2 * found.sum() >= self.present.sum()
            or 2 * self.counts[found].sum() >= self.counts[self.present].sum()
        )

    def is_all_numbers(self) -> bool:
        return bool(self.present.any() and self.like(patterns.NUMBER)[self.present].all())

    def _has_one_unit(self) -> bool:
        """Recognise "3 packets" and "17 packets", but not "200 OK" and "404 Not Found"."""
        found = self.like(patterns.WITH_WORD)
        units = pc.replace_substring_regex(self.distinct.filter(found), r"^\S+|s$", "")
        return found.sum() > 1 and len(units.unique()) == 1 and self._mostly(found)

    @cached_property
    def _plain_numbers(self) -> tuple[Any, Mask] | None:
        """The numbers and the nulls, where the column is typed or Arrow can parse all of it."""
        cells = self.cells
        if pa.types.is_decimal(cells.type):
            cells = _cast_to_numbers(cells.cast(pa.string()))  # text rounds correctly
        elif cells.type == pa.string() and (self.decimal, self.thousands) == (".", None):
            cells = _cast_to_numbers(cells)
        if not _is_number(cells.type):
            return None
        nulls = np.asarray(cells.is_null()) if cells.null_count else np.zeros(len(cells), bool)
        if pa.types.is_duration(cells.type):
            return np.asarray(cells) / np.timedelta64(1, "s"), nulls
        kind = pa.int64() if pa.types.is_integer(cells.type) else pa.float64()
        if cells.type == pa.uint64() and (pc.max(cells).as_py() or 0) >= 2**63:
            kind = pa.float64() if self.dtype is None else cells.type
        cells = cells.cast(kind, safe=False)
        cells = cells.fill_null(0) if cells.null_count else cells
        whole = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
        # Arrow's own view would be read-only, and a copy would double the memory.
        view = np.frombuffer(
            whole.buffers()[1], kind.to_pandas_dtype(), len(whole), whole.offset * 8
        )
        return np.require(view, requirements="W"), nulls

    @cached_property
    def numbers(self) -> ParsedColumn:
        """The cells as integers if all are written so, and otherwise as floats."""
        if self._plain_numbers is None:
            return self._numbers_from_text()
        numbers, nulls = self._plain_numbers

        def explain(row: int) -> str:
            written = str(numbers[row]).replace("inf", "Infinity").replace("nan", "NaN")
            return self._not_a_number("" if nulls[row] else written)

        invalid = nulls | ~np.isfinite(numbers)
        missing = nulls | np.isnan(numbers) if invalid.any() else invalid
        return ParsedColumn(numbers, invalid, missing, explain)

    def _numbers_from_text(self) -> ParsedColumn:
        plain = _with_decimal_point(self.distinct, self.decimal, self.thousands)
        valid = matching(plain, patterns.NUMBER)
        cells = pc.utf8_ltrim(pc.if_else(valid, plain, "0"), "+")
        try:
            numbers = cells.cast(pa.int64()).to_numpy()
        except pa.ArrowInvalid:
            numbers = cells.cast(pa.float64()).to_numpy()
        other_form = ~valid & self.like(patterns.NUMERIC) & ~self.like(patterns.INFINITE)
        other_form = other_form[self.codes]
        return ParsedColumn(
            numbers[self.codes],
            ~(valid & np.isfinite(numbers))[self.codes],
            self.like(patterns.NO_NUMBER)[self.codes],
            lambda row: self._not_a_number(self.at(row)),
            int(other_form.argmax()) if other_form.any() else None,
        )

    def _option(self, flag: str, value: str) -> str:
        return f"{flag} {quoted(f'{self.name}={value}')}"

    def _is_missing(self, cell: str) -> str:
        return (
            f"the value is missing{f' ({cell})' if cell else ''}. Fill it in with "
            f"{self._option('--fill', 'VALUE')}, or leave the column out with --drop, or such rows "
            "with --skip-invalid."
        )

    def _not_a_number(self, cell: str) -> str:
        as_text = self._option("--type", "text")
        if looks(cell, patterns.NO_NUMBER):
            return self._is_missing(cell)
        if looks(cell, patterns.INFINITE) or (
            looks(cell, patterns.NUMBER) and np.isinf(float(cell))
        ):
            return f"{cell} is not a finite number. {_SKIP}"
        if looks(cell, patterns.HEXADECIMAL):
            return f"{cell} is hexadecimal. Give {self._option('--type', 'integer')} or {as_text}."
        if not looks(cell, patterns.NUMERIC):
            return self._is_other(cell, "not a number, in a column of numbers")
        if looks(cell, r"[+-]?[0-9]+([,.'\s][0-9]+)+(e[+-]?[0-9]+)?"):
            return (
                f"{quoted(cell)} is not a number with the decimal mark {quoted(self.decimal)}. "
                f"Name the marks with --decimal and --thousands, or give {as_text}."
            )
        return f"{quoted(cell)} is not a plain number. Save it like -1234.5, or give {as_text}."

    def _is_other(self, cell: str, what: str) -> str:
        return (
            f"{quoted(cell)} is {what}. Leave such rows out with --skip-invalid, or make it a "
            f"category: {self._option('--type', 'text')}."
        )

    def integers(self) -> ParsedColumn:
        """Parse whole numbers, which may be hexadecimal."""
        column = self
        if self._plain_numbers is None:
            column = self.replaced(patterns.HEXADECIMAL, lambda cell: str(int(cell, 16)))
        parsed = column.numbers
        if parsed.values.dtype.kind == "i":
            return parsed
        whole = (parsed.values == np.round(parsed.values)) & (np.abs(parsed.values) < 2.0**63)

        def explain(row: int) -> str:
            if parsed.invalid[row]:
                return parsed.explain(row)
            return f"{parsed.values[row]} is not a 64-bit integer. Change --type."

        values = np.where(whole, parsed.values, 0).astype(np.int64)
        return replace(parsed, values=values, invalid=parsed.invalid | ~whole, explain=explain)

    def filled(self, parsed: ParsedColumn, fill: str) -> ParsedColumn:
        """Put a number in place of each missing one."""
        if not looks(fill, patterns.NUMBER) or np.isinf(number := pd.to_numeric(fill)):
            raise InputError(f"{self._option('--fill', fill)}: give a number, like 0 or -1.5.")
        values = np.where(parsed.missing, number, parsed.values)
        invalid = parsed.invalid & ~parsed.missing
        return replace(parsed, values=values, invalid=invalid, missing=np.zeros_like(invalid))

    def booleans(self) -> ParsedColumn:
        true, false = self.like(r"true|1(\.0)?"), self.like(r"false|0(\.0)?")
        missing = self.like(patterns.NO_NUMBER)[self.codes]

        def explain(row: int) -> str:
            cell = self.at(row)
            if missing[row]:
                return self._is_missing(cell)
            return self._is_other(cell, "neither true nor false")

        return ParsedColumn(true[self.codes], ~(true | false)[self.codes], missing, explain)

    def text(self, gaps: Collection[str] | None = ("",)) -> ParsedColumn:
        """Parse text. The values in `gaps` are missing, or with None only the nulls are."""
        values = pd.Categorical.from_codes(self.codes, self.distinct.tolist())
        if gaps is None:
            missing = np.asarray(self.cells.is_null())
        else:
            missing = values.categories.isin(gaps)[self.codes]
        too_long = (pc.binary_length(self.distinct).to_numpy() > MOST_CELL_BYTES)[self.codes]

        def explain(row: int) -> str:
            if too_long[row]:
                return f"the cell is longer than the limit of {MOST_CELL_BYTES:,} bytes. {_SKIP}"
            return self._is_missing(self.at(row))

        return ParsedColumn(values, missing | too_long, missing, explain)

    def times(self, time_format: str | None) -> ParsedColumn:
        """Parse dates and times, into UTC where the file names a zone."""
        cells = pd.Series(self.distinct.tolist(), dtype=object).where(self.present, "")
        is_stored = pa.types.is_temporal(self.cells.type)
        times, ambiguous = parse_dates(cells, None if is_stored else time_format)
        ambiguous = ambiguous[self.codes]

        def explain(row: int) -> str:
            problem = "can be read as more than one date" if ambiguous[row] else "is not a date"
            if time_format:
                return f"{quoted(self.at(row))} is not a date like {quoted(time_format)}."
            return (
                f"{quoted(self.at(row))} {problem}. Give the form with --time-format, such as "
                '"%d/%m/%Y %H:%M", or write dates like 2024-01-31 13:00:00.'
            )

        invalid = np.isnat(times)[self.codes] | ambiguous
        first = int(ambiguous.argmax()) if ambiguous.any() else None
        return ParsedColumn(times[self.codes], invalid, np.zeros_like(invalid), explain, first)

    def labels(self) -> ParsedColumn:
        """Parse labels: as numbers or booleans if none is another word, and otherwise as text."""
        if self.kind not in ("boolean", "number"):
            return self.text()
        parsed = self.booleans() if self.kind == "boolean" else self.numbers
        has_words = parsed.invalid.any() and (parsed.invalid & self.present[self.codes]).any()
        return self.text() if has_words else parsed


def _is_number(stored: Any) -> bool:
    types = pa.types
    tests = (types.is_integer, types.is_floating, types.is_decimal, types.is_duration)
    return any(test(stored) for test in tests)


def _cast_to_numbers(cells: Any) -> Any:
    """Cast text to numbers if all of it is, or else return it. Arrow rounds floats correctly."""
    first = cells[:100].drop_null()
    if not matching(first, patterns.NUMBER).all():
        return cells
    with suppress(pa.ArrowInvalid):
        integers = cells.cast(pa.int64())
        # Arrow wraps 0xffffffffffffffff around to -1.
        has_negatives = (pc.min(integers).as_py() or 0) < 0
        return cells if has_negatives and matching(cells, "0x.*").any() else integers
    # Whole numbers that Arrow refuses, such as +1, must not become floats here.
    if matching(first, patterns.WHOLE).all() and matching(cells.drop_null(), patterns.WHOLE).all():
        return cells
    with suppress(pa.ArrowInvalid):
        floats = cells.cast(pa.float64())
        return floats if pc.all(pc.is_finite(floats)).as_py() else cells
    return cells


def _with_decimal_point(cells: Any, decimal: str, thousands: str | None) -> Any:
    """Rewrite numbers like 1234.5. Marks go only where they stand in threes: 1,5 is never 15."""
    if thousands:
        marks = {" ": patterns.SPACES, "'": patterns.APOSTROPHES}.get(thousands, thousands)
        mark = f"[{marks}]"
        grouped = matching(cells, rf"[+-]?[1-9][0-9]{{0,2}}({mark}[0-9]{{3}})+([{decimal}][0-9]*)?")
        cells = pc.if_else(grouped, pc.replace_substring_regex(cells, mark, ""), cells)
    if decimal == ",":
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
    return cells
