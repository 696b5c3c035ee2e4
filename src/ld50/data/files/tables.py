"""Read a file as a frame for an audit, or as one that agrees with a frame already read."""

import json
import unicodedata
import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ld50.core.errors import InputError
from ld50.core.files import FilePath
from ld50.core.source import CATEGORY_ORDER, ColumnKey, DropCause, ReadOptions, Source
from ld50.data.files import cell_patterns as patterns
from ld50.data.files import choose_columns as selection
from ld50.data.files.cell_patterns import quoted
from ld50.data.files.formats import load, read_raw
from ld50.data.files.header import unique_names
from ld50.data.files.parse_columns import ParsedColumn, RawColumn
from ld50.data.files.raw_table import TEXT, ReadRequest

_KINDS = {"i": "number", "u": "number", "f": "number", "M": "time"}
_DECLARED = {"float": np.dtype(float), "category": pd.CategoricalDtype()}


@dataclass(frozen=True, eq=False)
class FileTable:
    """A table that was read from a file, and what was left out of it."""

    frame: Any
    """The features and the label. The index numbers the file's rows of data from 1."""
    source: Source
    label: str | None
    left_out: dict[str, str]
    """Every other column, with the reason."""
    skipped: tuple[int, ...]
    """The rows that `skip_invalid` left out."""
    columns: tuple[str, ...] = ()
    """All of the file's columns, in its order."""
    expected: tuple[str, ...] = ()
    """The data's features, if this file was read beside the data."""
    dropped: dict[DropCause, list[Any]] = field(default_factory=dict)
    """The label of each row that was left out, or None where it has none, by cause."""

    @property
    def features(self) -> tuple[str, ...]:
        return tuple(name for name in self.frame.columns if name != self.label)


def read_table(path: FilePath, options: ReadOptions | None = None) -> FileTable:
    """Read a local file, whatever its format, as a frame for `ld50.audit`.

    Raises:
        InputError: For a file that is damaged or ambiguous, with the cause, place and mend.
    """
    options = options or ReadOptions()
    file = TableReader(path, options)
    label = next(iter(file.named("--label", options.label)), None)
    features = file.named("--features", *options.features)
    drop = file.named("--drop", *options.drop)
    time = file.named("--time", options.series.time if options.series else None)
    for both, clash in (
        ({label} & features.keys(), "--label and --features"),
        ({label} & drop.keys(), "--label and --drop"),
        (features.keys() & drop.keys(), "--features and --drop"),
    ):
        if both:
            raise InputError(f"Column {quoted(both.pop())} is named by both {clash}. Choose one.")
    left_out = {}
    for place, name in enumerate(file.names):
        column = file.column(name)
        reason = "dropped with --drop" if name in drop else None
        if not reason and name not in (label, *features, *time):
            reason = file.why_left_out(column, label is not None)
        is_time = reason == selection.A_TIMESTAMP or (not reason and column.kind == "time")
        is_time = name in time or (options.keep_times and is_time)
        if is_time and (column.kind != "number" or options.time_format):
            file.add(column, "time")
        elif is_time or not reason:
            file.add(column, file.types.get(name, "label" if name == label else column.kind))
        elif column.kind != "empty" or (file.raw.names and file.raw.names[place]):
            left_out[name] = reason
    if not file.parsed.keys() - {label}:
        reasons = "; ".join(f"{quoted(name)}: {why}" for name, why in list(left_out.items())[:5])
        raise InputError(
            f"{file.path} has no features{f' ({reasons})' if reasons else ''}. "
            "Choose some with --features, or check --delimiter."
        )
    return file.finish(label, left_out)


def read_tables(
    path: FilePath, targets: FilePath | None = None, options: ReadOptions | None = None
) -> tuple[FileTable, FileTable | None]:
    """Read the data and its targets. A fraction in a target makes that column float in both."""
    data = read_table(path, options)
    if targets is None:
        return data, None
    beside = read_beside(targets, data)
    widened = {
        name: np.float64
        for name in data.features
        if data.frame[name].dtype.kind in "iu" and (beside.frame[name].astype(float) % 1 > 0).any()
    }
    return replace(data, frame=data.frame.astype(widened)) if widened else data, beside


def read_beside(path: FilePath, data: FileTable) -> FileTable:
    """Read a file with the features of `data`, in their order and types, and its label if any.

    Columns are matched by name, or by position where either file has no names.
    """
    options = data.source.options
    file = TableReader(path, options.model_copy(update={"sheet": options.targets_sheet}), data)
    for name, like in data.frame.items():
        if name == data.label and name in file.places:
            file.add(file.column(name), "optional label")
        elif name != data.label:
            kind = _KINDS.get(like.dtype.kind, "text")
            kind = "boolean" if pd.api.types.infer_dtype(like) == "boolean" else kind
            file.add(file.column(name), file.types.get(name, kind), like)
    used = {file.places[name] for name in file.parsed}
    others = (name for place, name in enumerate(file.names) if place not in used)
    left_out = {name: data.left_out.get(name, "not a feature of the data") for name in others}
    return file.finish(data.label if data.label in file.parsed else None, left_out)


class TableReader:
    """An opened file. Add the columns to keep, and `finish` makes their table."""

    def __init__(self, path: FilePath, options: ReadOptions, data: FileTable | None = None) -> None:
        content = load(path, options.sheet)
        self.path, self.options, self.data = content.path, options, data
        self.expected = data.features if data else ()
        self.raw = read_raw(ReadRequest(self.path, options, self.expected), content.data)
        self.source = Source(path=self.path, sha256=content.sha256, options=options)
        self.names = unique_names(self.raw.names, len(self.raw.columns))
        self.parsed: dict[str, ParsedColumn] = {}
        self.dtypes: dict[str, Any] = {}
        self.places = {name: place for place, name in enumerate(self.names)}
        self.index = pd.RangeIndex(1, len(self.raw.starts) + 1)
        self.advice = ""
        if len(self.raw.broken) == len(self.index):
            raise self._refusal(0, len(self.index))
        if data is not None:
            self.places = self._matched(data)
        self.types = {n: options.types[k] for n, k in self.named("--type", *options.types).items()}
        self.fills = {n: options.fill[k] for n, k in self.named("--fill", *options.fill).items()}
        self.where = self.named("--where", *options.where)
        self._choose_rows()
        self.advice = selection.mixed_records(self.raw, self.names)

    def named(self, option: str, *keys: ColumnKey | None) -> dict[str, Any]:
        """Find the data's columns that an option gives. Returns each one's key, by its name."""
        names = self.data.columns if self.data else self.names
        given = (key for key in keys if key is not None)
        return {names[selection.locate(self.path, names, key, option)]: key for key in given}

    def column(self, name: str) -> RawColumn:
        """Hand a column over, so that its text is freed once it is parsed."""
        raw, place = self.raw, self.places[name]
        cells, raw.columns[place] = raw.columns[place], None
        dtype = raw.dtypes.get(place)
        if self.options.infer_types:
            dtype = TEXT if place in raw.categories else None
        column = RawColumn(name, cells, raw.decimal, self.options.thousands, dtype)
        if name in self.fills and column.kind in ("text", "boolean", "empty"):
            return column.replaced(patterns.NO_NUMBER, lambda _: str(self.fills[name]))
        return column

    def why_left_out(self, column: RawColumn, labelled: bool) -> str | None:
        """Give the reason for leaving out a column that --features does not name, if any."""
        name, place, header = column.name, self.places[column.name], self.raw.names
        written = header[place] if header and (header[place] or place == 0) else None
        reason = selection.why_not_feature(column, written, labelled)
        if self.options.features:
            return reason if reason == selection.A_TIMESTAMP else "not among --features"
        if name in self.where and column.present.sum() < 2:
            return "the same in every row, by --where"
        if not labelled and selection.looks_like_label(column, self.names, header is not None):
            raise InputError(
                f"{self.path}: column {quoted(name)} looks like a label. Declare it with --label "
                f"{name if name.isalnum() else quoted(name)}, leave it out with --drop, or list it "
                "in --features."
            )
        if name in self.types:
            return None
        if reason or place in self.raw.indexes:
            return reason or "a saved index"
        reason = selection.why_too_varied(column)
        if column.kind == "text" and place not in self.raw.categories and column.is_all_numbers():
            cause = f"{self.path}, column {quoted(name)}: these numbers are stored as text"
            mend = f"If they measure something, give --type {quoted(name + '=float')}"
            if reason:
                raise InputError(f"{cause}. {mend} or --infer-types. Otherwise give --drop.")
            _warn(f"{cause}, and read so. {mend}.")
        return reason

    def add(self, column: RawColumn, kind: str, like: Any = None) -> None:
        """Parse a column as this kind, and as the data's column `like` if that is given."""
        name, dtype = column.name, column.dtype if like is None else like.dtype
        if column.kind == "nested":
            raise InputError(
                f"{self.path}, column {quoted(name)}: lists and binary values cannot be features "
                "or labels. Save each value as a column of its own."
            )
        if kind.endswith("label"):
            parsed, dtype = column.labels(), None if column.kind == "time" else dtype
            # A target's label only describes it, so it may be missing.
            parsed = column.text(()) if kind != "label" and parsed.invalid.any() else parsed
        elif kind == "time" and (self.options.keep_times or self.options.series):
            parsed, dtype = column.times(self.options.time_format), None
        elif kind == "time" and dtype is not None and dtype.kind == "M":
            parsed = column.times(self.options.time_format)
        elif kind in ("number", "empty", "float", "integer"):
            parsed = column.integers() if kind == "integer" else column.numbers
        elif kind == "boolean":
            parsed = column.booleans()
        else:
            parsed = column.text(self._gaps(column, like))
        if name in self.fills and parsed.values.dtype.kind in "iuf":
            parsed = column.filled(parsed, str(self.fills[name]))
        if name in self.types:
            has_gaps = kind == "integer" and self.options.keep_missing and parsed.missing.any()
            dtype = pd.Int64Dtype() if has_gaps else _DECLARED.get(kind)
        self.parsed[name], self.dtypes[name] = parsed, dtype

    def finish(self, label: str | None, left_out: dict[str, str]) -> FileTable:
        """Make the table of the added columns, skipping its invalid rows or refusing the first."""
        invalid = self.raw.is_broken()
        for name, parsed in self.parsed.items():
            if parsed.unskippable is not None:
                raise self._refusal(parsed.unskippable, 1, name)
            if self.options.keep_missing and name != label:
                parsed.invalid = parsed.invalid & ~parsed.missing
            invalid |= parsed.invalid
        if invalid.any() and (invalid.all() or not self.options.skip_invalid):
            raise self._refusal(int(invalid.argmax()), int(invalid.sum()))
        if self.advice:
            _warn(f"{self.path}: {self.advice}")
        labels = np.full(invalid.sum(), None)
        if label is not None:
            unsure = (self.parsed[label].invalid | self.raw.is_broken())[invalid]
            labels = np.where(unsure, labels, np.asarray(self.parsed[label].values[invalid]))
        kept = ~invalid if invalid.any() else slice(None)
        columns: dict[str, Any] = {}
        orders: dict[str, list[str]] = {}
        for name in list(self.parsed):
            # Each column is freed as soon as its valid rows are copied.
            columns[name], order = self.parsed.pop(name).series(kept, self.dtypes[name])
            orders |= {name: order} if order and name != label else {}
        frame = pd.DataFrame(columns, copy=False)
        frame.index = self.index[kept]
        if orders:
            frame.attrs[CATEGORY_ORDER] = json.dumps(orders)
            self._warn_of_near_twins(orders)
        # Arrow's allocator would otherwise keep the parser's memory for the whole audit.
        pa.default_memory_pool().release_unused()
        skipped, names = tuple(self.index[invalid]), tuple(self.names)
        source = self.source.model_copy(update={"skipped": len(skipped)})
        dropped: dict[DropCause, list[Any]] = {"invalid": labels.tolist()}
        return FileTable(frame, source, label, left_out, skipped, names, self.expected, dropped)

    def _choose_rows(self) -> None:
        """Keep the rows that --where asks for. A file beside the data may lack its columns."""
        chosen = np.ones(len(self.index), dtype=bool)
        for name in self.where.keys() & self.places.keys():
            column = RawColumn(name, self.raw.columns[self.places[name]])
            wanted = self.options.where[self.where[name]]
            chosen &= selection.rows_with(self.path, column, wanted, self.data is None)
        if not chosen.any():
            raise InputError(f"{self.path} has no row that --where asks for.")
        # A row that could not be split into cells may be one of those asked for.
        if not (chosen := chosen | self.raw.is_broken()).all():
            self.raw, self.index = self.raw.take(np.flatnonzero(chosen)), self.index[chosen]
            self.source = self.source.model_copy(update={"unselected": int((~chosen).sum())})

    def _gaps(self, column: RawColumn, like: Any) -> set[str] | None:
        """List the words that mean a missing value in a text column. None means only nulls."""
        if column.name in self.types:
            return set()
        if self.options.keep_missing and column.dtype is not None:
            return None
        gaps = patterns.PANDAS_MISSING if self.options.keep_missing else {""}
        return gaps if like is None else gaps.difference(like.unique())

    def _matched(self, data: FileTable) -> dict[str, int]:
        """Find where each of the data's columns is in this file."""
        features = data.features
        if self.raw.names is not None:
            found = {name: selection.find_name(self.names, name) for name in data.columns}
            if not (lacking := [name for name in features if found.get(name) is None]):
                return {name: place for name, place in found.items() if place is not None}
            named = any(n != str(at) for at, n in enumerate(data.columns, 1) if n in features)
            if named or len(lacking) < len(features):
                raise InputError(
                    f"{self.path} lacks the data's column {quoted(lacking[0])}"
                    + (f" and {len(lacking) - 1} more" if lacking[1:] else "")
                    + ". Columns are matched by name: add it, or leave it out with --drop."
                )
        return self._matched_by_position(data)

    def _matched_by_position(self, data: FileTable) -> dict[str, int]:
        """Try the data's columns as saved and as used, each with and without the label."""
        saved = [name for name in data.columns if name in data.frame or name in data.left_out]
        forms = {
            tuple(name for name in form if with_label or name != data.label)
            for form in (data.columns, saved, data.frame.columns)
            for with_label in (True, False)
        }
        filled = len(self.names)
        while filled > 1 and RawColumn("", self.raw.columns[filled - 1]).kind == "empty":
            filled -= 1
        width = min((len(f) for f in forms if filled <= len(f) <= len(self.names)), default=filled)
        fitting = [form for form in forms if len(form) == width]
        readings = {tuple(map(form.index, data.features)) for form in fitting}
        if len(readings) == 1:
            # Where the forms differ in whether a column is the label, it is not taken for one.
            form = min(fitting, key=lambda form: data.label in form)
            return {name: place for place, name in enumerate(form)}
        problem = f"do not fit the data's {len(saved)}, of which {len(data.features)} are features"
        problem = "could be matched with the data's in two ways" if readings else problem
        raise InputError(
            f"{self.path}: its {width} columns {problem}. Give both files the same header."
        )

    def _refusal(self, row: int, count: int, name: str | None = None) -> InputError:
        """Explain the first invalid row, of `count` in all."""
        line, unit = self.raw.starts[row], self.raw.unit
        place = f"{self.path}, {unit} {line}"
        tally = f" {count:,} of {len(self.index):,} rows are invalid." if count > 1 else ""
        if row in self.raw.broken:
            mend = "Mend the row, or leave it out with --skip-invalid."
            return InputError(f"{place}: {self.raw.broken[row]}. {mend}{tally}")
        numbers = [n for n, parsed in self.parsed.items() if parsed.values.dtype.kind in "if"]
        failed = [n for n in dict.fromkeys([*numbers, *self.parsed]) if self.parsed[n].invalid[row]]
        name = name or failed[0]
        parsed, cause = self.parsed[name], self.parsed[name].explain(row)
        if parsed.missing[row] and self.advice:
            cause = f"the value is missing. {self.advice}"
        elif row < 3 and len(numbers) > 1 and set(numbers) <= set(failed):
            tally += f" Skip the {unit} if it holds units; give --header {line} if it holds names."
        elif parsed.missing[row]:
            others = [quoted(n) for n, p in self.parsed.items() if n != name and p.missing.any()]
            tally += f" Values are also missing in {', '.join(others[:8])}." if others else ""
        return InputError(f"{place}, column {quoted(name)}: {cause}{tally}")

    def _warn_of_near_twins(self, orders: dict[str, list[str]]) -> None:
        """Warn of tcp beside TCP. They stay two categories, as to a detector, but seldom should."""
        known = json.loads(self.data.frame.attrs.get(CATEGORY_ORDER, "{}")) if self.data else orders
        for name, words in orders.items():
            first = {_bare(word): word for word in known.get(name, ())}
            for word in sorted(set(words).difference(known.get(name, ()))) if self.data else words:
                if (twin := first.get(_bare(word), word)) != word:
                    _warn(
                        f"{self.path}, column {quoted(name)}: {quoted(word)} and {quoted(twin)} "
                        "count as different categories. If they are one, spell them alike."
                    )
                    break


def _bare(word: str) -> str:
    return unicodedata.normalize("NFKC", word).casefold().rstrip(".")


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=4)
