"""A second file, of targets or of new records, read so that it agrees with the data."""

from dataclasses import replace
from typing import Any

import numpy as np

from ld50.core.errors import InputError
from ld50.core.output import FilePath
from ld50.core.source import ReadOptions
from ld50.data.files.columns import Cells, Values
from ld50.data.files.names import find_name
from ld50.data.files.opening import FileTable, OpenFile, check_flat, open_file, warn_of_twins
from ld50.data.files.patterns import quoted
from ld50.data.files.tables import read_table


def read_tables(
    path: FilePath, targets: FilePath | None = None, options: ReadOptions | None = None
) -> tuple[FileTable, FileTable | None]:
    """The data and its targets. A fraction in a target makes that column float in both."""
    data = read_table(path, options)
    if targets is None:
        return data, None
    beside = read_beside(targets, data)
    widened = {
        name: np.float64
        for name in _features(data)
        if (data.frame[name].dtype.kind, beside.frame[name].dtype.kind) == ("i", "f")
    }
    return replace(data, frame=data.frame.astype(widened)) if widened else data, beside


def read_beside(path: FilePath, data: FileTable) -> FileTable:
    """A file with the features of `data`, in their order and types, and its label if it has one.

    Columns are matched by name, or by position where either file has no names.
    """
    options = data.source.options
    features = _features(data)
    file = open_file(path, options.model_copy(update={"sheet": options.targets_sheet}), features)
    places = _places(file, data)
    columns: dict[str, Values] = {}
    for name in data.frame.columns:
        if name in places:
            cells = file.cells(places[name], name)
            check_flat(file, cells)
            is_label = name == data.label
            columns[name] = _label(cells) if is_label else _converted(cells, data.frame[name])
    used = {places[name] for name in columns}
    others = (name for place, name in enumerate(file.names) if place not in used)
    left_out = {name: data.left_out.get(name, "not a feature of the data") for name in others}
    table = file.table(columns, data.label if data.label in columns else None, left_out)
    warn_of_twins(table, data)
    return replace(table, expected=features)


def _features(data: FileTable) -> tuple[str, ...]:
    return tuple(name for name in data.frame.columns if name != data.label)


def _places(file: OpenFile, data: FileTable) -> dict[str, int]:
    """Where each of the data's columns is in the file."""
    features = _features(data)
    if file.grid.names is not None:
        found = {name: find_name(file.names, name) for name in data.frame.columns}
        missing = [name for name in features if found[name] is None]
        if not missing:
            return {name: place for name, place in found.items() if place is not None}
        data_has_names = any(
            n != str(place) for place, n in enumerate(data.columns, 1) if n in features
        )
        if data_has_names or len(missing) < len(features):
            raise InputError(
                f"{file.source.path} lacks the data's column {quoted(missing[0])}"
                + (f" and {len(missing) - 1} more" if missing[1:] else "")
                + ". Columns are matched by name: add it, or leave it out with --drop."
            )
    return _by_position(file, data)


def _by_position(file: OpenFile, data: FileTable) -> dict[str, int]:
    """The data's columns as saved or as used, each with or without the label."""
    saved = [name for name in data.columns if name in data.frame or name in data.left_out]
    forms = {
        tuple(name for name in form if with_label or name != data.label)
        for form in (data.columns, saved, data.frame.columns)
        for with_label in (True, False)
    }
    filled = len(file.names)
    while filled > 1 and Cells("", file.grid.columns[filled - 1]).kind == "empty":
        filled -= 1
    width = min(
        (len(form) for form in forms if filled <= len(form) <= len(file.names)), default=filled
    )
    fitting = [form for form in forms if len(form) == width]
    readings = {tuple(form.index(name) for name in _features(data)) for form in fitting}
    if len(readings) == 1:
        # Where the forms differ in whether a column is the label, it is not taken for one.
        form = min(fitting, key=lambda form: data.label in form)
        return {name: place for place, name in enumerate(form)}
    problem = (
        "could be matched with the data's in two ways"
        if readings
        else (f"do not fit the data's {len(saved)}, of which {len(_features(data))} are features")
    )
    raise InputError(
        f"{file.source.path}: its {width} columns {problem}. Give both files the same header."
    )


def _label(cells: Cells) -> Values:
    """A target's label only describes it, so it may be missing."""
    values = cells.labels()
    return cells.categories(allow_empty=True) if values.invalid.any() else values


def _converted(cells: Cells, like: Any) -> Values:
    kind = like.dtype.kind
    if kind == "i":
        whole = cells.integers()
        return whole if np.array_equal(whole.invalid, cells.numbers.invalid) else cells.floats()
    if kind in "fbM":
        return {"f": cells.floats, "b": cells.booleans, "M": cells.times}[kind]()
    return cells.categories(allow_empty="" in like.cat.categories)
