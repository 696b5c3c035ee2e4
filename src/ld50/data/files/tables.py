"""A file as a frame that is ready for an audit."""

from dataclasses import dataclass

import pyarrow as pa

from ld50.core.errors import InputError
from ld50.core.output import FilePath
from ld50.core.source import ReadOptions
from ld50.data.files.columns import Cells, Values
from ld50.data.files.names import locate
from ld50.data.files.opening import FileTable, OpenFile, check_flat, open_file, warn_of_twins
from ld50.data.files.patterns import quoted
from ld50.data.files.selection import is_time, looks_like_label, why_not_feature


def read_table(path: FilePath, options: ReadOptions | None = None) -> FileTable:
    """Read a local file, whatever its format, as a frame for `ld50.audit`.

    Raises:
        InputError: For a file that is damaged or ambiguous, with the cause, place and mend.
    """
    options = options or ReadOptions()
    file = open_file(path, options)
    choice = _Choice.of(file)
    columns: dict[str, Values] = {}
    left_out: dict[str, str] = {}
    for place, name in enumerate(file.names):
        cells = file.cells(place)
        reason = choice.why_left_out(file, place, cells)
        if reason is None or (options.keep_times and is_time(reason)):
            columns[name] = choice.convert(file, place, cells)
        elif cells.kind != "empty" or (file.grid.names and file.grid.names[place]):
            left_out[name] = reason
    label = None if choice.label is None else file.names[choice.label]
    if not columns.keys() - {label}:
        reasons = "; ".join(f"{quoted(name)}: {why}" for name, why in list(left_out.items())[:5])
        raise InputError(
            f"{file.source.path} has no features{f' ({reasons})' if reasons else ''}. "
            "Choose some with --features, or check --delimiter."
        )
    table = file.table(columns, label, left_out)
    warn_of_twins(table, table)
    # Arrow's allocator would otherwise keep the parser's memory for the whole audit.
    pa.default_memory_pool().release_unused()
    return table


@dataclass(frozen=True)
class _Choice:
    """The options that name columns, with each column as its position."""

    label: int | None
    features: set[int]
    drop: set[int]
    types: dict[int, str]

    @classmethod
    def of(cls, file: OpenFile) -> "_Choice":
        path, options = file.source.path, file.source.options
        choice = cls(
            None if options.label is None else locate(path, file.names, options.label, "--label"),
            {locate(path, file.names, key, "--features") for key in options.features},
            {locate(path, file.names, key, "--drop") for key in options.drop},
            {locate(path, file.names, key, "--type"): t for key, t in options.types.items()},
        )
        for both, clash in (
            ({choice.label} & choice.features, "--label and --features"),
            ({choice.label} & choice.drop, "--label and --drop"),
            (choice.features & choice.drop, "--features and --drop"),
        ):
            for place in both:
                name = quoted(file.names[place or 0])
                raise InputError(f"Column {name} is named by both {clash}. Choose one.")
        return choice

    def why_left_out(self, file: OpenFile, place: int, cells: Cells) -> str | None:
        if place == self.label or place in self.features:
            return None
        if place in self.drop:
            return "dropped with --drop"
        names = file.grid.names
        written = names[place] if names and (names[place] or place == 0) else None
        reason = why_not_feature(cells, written, self.label is not None)
        if self.features:
            return reason if is_time(reason) else "not among --features"
        if self.label is None and looks_like_label(cells, file.names, names is not None):
            name = cells.name if cells.name.isalnum() else quoted(cells.name)
            raise InputError(
                f"{file.source.path}: column {quoted(cells.name)} looks like a label. Declare it "
                f"with --label {name}, leave it out with --drop, or list it in --features."
            )
        if place in self.types:
            return None
        return reason or ("a saved index" if place in file.grid.indexes else None)

    def convert(self, file: OpenFile, place: int, cells: Cells) -> Values:
        check_flat(file, cells)
        if wanted := self.types.get(place):
            if wanted == "text":
                return cells.categories(allow_empty=True)
            return cells.integers() if wanted == "integer" else cells.floats()
        if place == self.label:
            return cells.labels()
        if cells.kind == "time" and file.source.options.keep_times:
            return cells.times()
        if cells.kind in ("number", "empty"):
            return cells.numbers
        return cells.booleans() if cells.kind == "boolean" else cells.categories()
