"""Read Parquet, Feather, NumPy's .npy and .npz, and MATLAB's .mat. Nothing is ever unpickled.

A few bytes of these formats can stand for gigabytes, so each is measured before it is expanded.
"""

import io
import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ld50.core.errors import InputError
from ld50.data.files import raw_table
from ld50.data.files.header import unique_names
from ld50.data.files.raw_table import InputFile, RawTable, check_bytes, check_shape, parsing, pick

Shape = tuple[int, ...]
_ZSTD_FRAME, _LZ4_FRAME = 0xFD2FB528, 0x184D2204
_TYPES_AS_IN_PANDAS = r"u?int|(half)?float|double|bool|(large_)?string|timestamp|dictionary"


def read_parquet(file: InputFile) -> RawTable:
    """Read Parquet. Text is read as dictionaries, so that a repeated cell is held only once."""
    from pyarrow.parquet import ParquetFile

    with parsing(file.path, "Parquet"):
        opened = ParquetFile(pa.BufferReader(file.data))
        about, groups = opened.metadata, range(opened.num_row_groups)
        check_shape(file.path, about.num_rows, about.num_columns)
        size, text, delta, rows = 0, set(), set(), max(about.num_rows, 1)
        for group in map(about.row_group, groups):
            for place, leaf in enumerate(opened.schema):
                chunk = group.column(place)
                width = max(8, leaf.length) + 8 * leaf.max_repetition_level
                size += max(chunk.total_uncompressed_size, chunk.num_values * width)
                text |= {place} if leaf.physical_type == "BYTE_ARRAY" else set()
                if any(name.startswith("DELTA_") for name in chunk.encodings) and place in text:
                    # Arrow makes no dictionary of these, so few rows are expanded at a time.
                    delta.add(place)
                    rows = min(rows, raw_table.MOST_BYTES // 4 // (group.total_byte_size + 1) + 1)
        check_bytes(file.path, size)
        reader = ParquetFile(pa.BufferReader(file.data), read_dictionary=sorted(text - delta))
        batches = (batch for group in groups for batch in reader.iter_batches(rows, [group]))
        return _from_arrow(file.path, batches, reader.schema_arrow, opened.schema_arrow)


def read_feather(file: InputFile) -> RawTable:
    """Read Feather. Each compressed buffer starts with its full size, which Arrow does not tell."""
    words = np.frombuffer(file.data, "<u4", len(file.data) // 8 * 2)
    frames = np.flatnonzero((words[2::2] == _ZSTD_FRAME) | (words[2::2] == _LZ4_FRAME))
    sizes = words.view("<u8")[frames]
    check_bytes(file.path, int(sizes[sizes < 2**44].sum()))
    with parsing(file.path, "Feather"):
        opened = pa.ipc.open_file(pa.BufferReader(file.data))
        batches = map(opened.get_batch, range(opened.num_record_batches))
        return _from_arrow(file.path, batches, opened.schema, opened.schema)


def _from_arrow(path: str, batches: Iterable[Any], schema: Any, stored: Any) -> RawTable:
    """Gather Arrow's batches, with the types that pandas gives to the `stored` schema."""
    kept, rows, size = [], 0, 0
    for batch in batches:
        check_shape(path, rows := rows + len(batch), len(schema))
        batch.validate(full=True)
        check_bytes(path, size := size + sum(map(_expanded_bytes, batch.columns)))
        kept.append(batch)
    whole, empty = _flat(pa.Table.from_batches(kept, schema)), _flat(stored.empty_table())
    table = RawTable.numbered(whole.column_names, list(whole.columns))
    indexes = (stored.pandas_metadata or {}).get("index_columns", [])
    for place, column in enumerate(empty.schema):
        if column.type == pa.string_view():
            table.columns[place] = whole[place].cast(pa.large_string())
        if pa.types.is_dictionary(column.type):
            table.categories.add(place)
        if column.name in indexes:
            table.indexes.add(place)
        elif re.match(_TYPES_AS_IN_PANDAS, str(column.type)):
            table.dtypes[place] = empty.select([place]).to_pandas().dtypes.iloc[0]
    return table


def _flat(table: Any) -> Any:
    """Turn nested fields into columns with dotted names."""
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return table


def _expanded_bytes(array: Any) -> int:
    """Measure an array as if each row held its own copy of its text."""
    if pa.types.is_struct(array.type):
        return sum(map(_expanded_bytes, array.flatten()))
    if pa.types.is_nested(array.type) and hasattr(array, "values"):  # a list or a map
        return len(array) + _expanded_bytes(array.values)
    if array.type == pa.string_view():
        return int(np.frombuffer(array.buffers()[1], "<u4")[::4].sum())
    if pa.types.is_dictionary(array.type) and not pa.types.is_primitive(array.type.value_type):
        lengths = pc.binary_length(array.dictionary).take(array.indices)
        return int(array.nbytes + (pc.sum(lengths).as_py() or 0))
    return max(int(array.nbytes), len(array))


def read_npy(file: InputFile) -> RawTable:
    """Read one NumPy array."""
    with parsing(file.path, "a NumPy array"):
        _check_matrix(file.path, _npy_header(io.BytesIO(file.data))[0])
        return _from_array(file, _load_npy(file.path, io.BytesIO(file.data)))


def read_npz(file: InputFile) -> RawTable:
    """Read a matrix, and the vectors beside it, from an archive of NumPy arrays."""
    with parsing(file.path, "NumPy arrays"), np.load(io.BytesIO(file.data)) as opened:
        streams = {name: opened.zip.open(f"{name}.npy") for name in opened.files}
        shapes = {name: _npy_header(stream)[0] for name, stream in streams.items()}
        return _from_arrays(file, shapes, lambda name: _load_npy(file.path, streams[name]))


def read_mat(file: InputFile) -> RawTable:
    """Read a matrix, and the vectors beside it, from a MATLAB file."""
    from scipy.io import loadmat, whosmat
    from scipy.sparse import issparse

    if file.data.startswith(b"MATLAB 7.3"):
        raise InputError(f"{file.path} is a MATLAB 7.3 file. Save it with -v7, or as CSV.")

    def load(name: str) -> Any:
        if kinds[name] in ("cell", "struct", "object"):
            raise InputError(f"{file.path}: {name!r} is a {kinds[name]}. Save a plain matrix.")
        sizes.append(8 * math.prod(shapes[name]))
        check_bytes(file.path, sum(sizes))
        array = loadmat(io.BytesIO(file.data), variable_names=[name])[name]
        return array.toarray() if issparse(array) else array

    with parsing(file.path, "a MATLAB file"):
        found, sizes = whosmat(io.BytesIO(file.data)), list[int]()
        shapes, kinds = {name: shape for name, shape, _ in found}, {n: k for n, _, k in found}
        return _from_arrays(file, shapes, load)


def _npy_header(stream: Any) -> tuple[Shape, Any]:
    stream.seek(0)
    formats = np.lib.format
    major, _ = formats.read_magic(stream)
    read = formats.read_array_header_1_0 if major == 1 else formats.read_array_header_2_0
    shape, _, dtype = read(stream)
    return shape, dtype


def _load_npy(path: str, stream: Any) -> Any:
    shape, dtype = _npy_header(stream)
    if dtype.hasobject:
        raise InputError(
            f"{path} holds pickled objects, which could run code. Save numbers or text instead."
        )
    check_bytes(path, math.prod(shape) * (dtype.itemsize or 8))
    stream.seek(0)
    return np.lib.format.read_array(stream, allow_pickle=False)


def _from_arrays(
    file: InputFile, shapes: Mapping[str, Shape], load: Callable[[str], Any]
) -> RawTable:
    """Read one matrix, and each vector of the same length as a further column."""
    path, names = file.path, list(shapes)
    matrices = [name for name in names if len(shapes[name]) > 2 or min(_padded(shapes[name])) != 1]
    likely = [name for name in names if name in ("X", "x") and len(shapes[name]) == 2]
    vectors = [name for name in names if name not in matrices and shapes[name]]
    if matrices or likely or file.options.sheet or not vectors:
        main = pick(file, "array", names, likely or matrices)
        _check_matrix(path, shapes[main])
        table = _from_array(file, load(main))
        # Beside X_train, y_train is a column but y_test is not, even if it is as long.
        _, _, part = main.partition("_")
        vectors = [name for name in vectors if name != main and name.endswith(part)]
        rows = len(table.starts)
    else:
        table, rows = RawTable.numbered(None, []), max(math.prod(shapes[n]) for n in vectors)
    if not (beside := [name for name in vectors if math.prod(shapes[name]) == rows]):
        return table
    check_shape(path, rows, len(table.columns) + len(beside))
    names = unique_names(table.names, len(table.columns)) + beside
    return _from_vectors(path, names, [*table.columns, *(load(name).ravel() for name in beside)])


def _padded(shape: Shape) -> Shape:
    return (*shape, 1, 1)[:2]


def _check_matrix(path: str, shape: Shape) -> None:
    if len(shape) not in (1, 2):
        raise InputError(f"{path} holds an array of shape {shape}. Reshape it to rows × columns.")
    check_shape(path, *_padded(shape))


def _from_array(file: InputFile, array: Any) -> RawTable:
    if fields := array.dtype.names:
        if any(array[name].size != array.size for name in fields):
            raise InputError(f"{file.path} has a field of several values. Give each its own.")
        return _from_vectors(file.path, list(fields), [array[name].ravel() for name in fields])
    if array.ndim == 1:
        is_one_record = len(array) == len(file.expected)
        array = array[None, :] if is_one_record else array[:, None]
    return _from_vectors(file.path, None, array.T)


def _from_vectors(path: str, names: list[str] | None, vectors: Iterable[Any]) -> RawTable:
    columns, dtypes = [], {}
    for place, cells in enumerate(map(np.asarray, vectors)):
        if cells.dtype.kind not in "biufUSMO":
            raise InputError(f"{path} holds {cells.dtype} values. Save real numbers or text.")
        dtype = cells.dtype.newbyteorder("=")
        if dtype.kind == "f":
            dtype = np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
        if dtype.kind in "iuf":
            dtypes[place] = dtype
        cells = np.ascontiguousarray(cells, dtype=np.str_ if dtype.kind == "S" else dtype)
        columns.append(pa.chunked_array([pa.array(cells)]))
    return replace(RawTable.numbered(names, columns), dtypes=dtypes)
