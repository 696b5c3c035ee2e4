"""NumPy's .npy and .npz, and MATLAB's .mat. Nothing is ever unpickled."""

import io
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from ld50.core.errors import InputError
from ld50.data.files.content import parsing, pick
from ld50.data.files.limits import check_shape
from ld50.data.files.names import unique_names
from ld50.data.files.raw import Grid, Request, numbered

Shape = tuple[int, ...]


def read_npy(request: Request, data: bytes) -> Grid:
    with parsing(request.path, "a NumPy array"):
        _check(request.path, _npy_shape(request.path, io.BytesIO(data)))
        return _grid(request, np.load(io.BytesIO(data), allow_pickle=False))


def read_npz(request: Request, data: bytes) -> Grid:
    with (
        parsing(request.path, "NumPy arrays"),
        np.load(io.BytesIO(data), allow_pickle=False) as file,
    ):
        shapes = {name: _npy_shape(None, file.zip.open(f"{name}.npy")) for name in file.files}

        def load(name: str) -> Any:
            _npy_shape(request.path, file.zip.open(f"{name}.npy"))
            return file[name]

        return _bundle(request, shapes, load)


def read_mat(request: Request, data: bytes) -> Grid:
    from scipy.io import loadmat, whosmat
    from scipy.sparse import issparse

    if data.startswith(b"MATLAB 7.3"):
        raise InputError(f"{request.path} is a MATLAB 7.3 file. Save it with -v7, or as CSV.")

    def load(name: str) -> Any:
        array = loadmat(io.BytesIO(data), variable_names=[name])[name]
        return array.toarray() if issparse(array) else array

    with parsing(request.path, "a MATLAB file"):
        return _bundle(request, {name: shape for name, shape, _ in whosmat(io.BytesIO(data))}, load)


def _npy_shape(path: str | None, stream: Any) -> Shape:
    """With a path, an array that only unpickling could load is refused."""
    major, _ = np.lib.format.read_magic(stream)
    formats = np.lib.format
    read = formats.read_array_header_1_0 if major == 1 else formats.read_array_header_2_0
    shape, _, dtype = read(stream)
    if path and dtype.hasobject:
        raise InputError(
            f"{path} holds pickled objects, which could run code. Save numbers or text instead."
        )
    return shape


def _bundle(request: Request, shapes: Mapping[str, Shape], load: Callable[[str], Any]) -> Grid:
    """One matrix, with each vector of the same length as a further column under its own name."""
    names = list(shapes)
    matrices = [name for name in names if not _is_vector(shapes[name])]
    likely = [name for name in names if name in ("X", "x") and len(shapes[name]) == 2]
    vectors = [name for name in names if _is_vector(shapes[name]) and shapes[name]]
    if matrices or likely or request.options.sheet or not vectors:
        main = pick(request.path, "array", names, likely or matrices, request.options.sheet)
        _check(request.path, shapes[main])
        grid = _grid(request, load(main))
        # Beside X_train, y_train is a column but y_test is not, even if it is as long.
        _, _, part = main.partition("_")
        vectors = [name for name in vectors if name != main and name.endswith(part)]
        rows = len(grid.starts)
    else:
        grid, rows = numbered(None, []), max(math.prod(shapes[name]) for name in vectors)
        check_shape(request.path, rows, len(vectors))
    beside = [name for name in vectors if math.prod(shapes[name]) == rows]
    if not beside:
        return grid
    columns = [_column(request.path, load(name).ravel()) for name in beside]
    return numbered(unique_names(grid.names, len(grid.columns)) + beside, grid.columns + columns)


def _is_vector(shape: Shape) -> bool:
    return len(shape) < 2 or (len(shape) == 2 and 1 in shape)


def _check(path: str, shape: Shape) -> None:
    if len(shape) not in (1, 2):
        raise InputError(f"{path} holds an array of shape {shape}. Reshape it to rows × columns.")
    check_shape(path, shape[0], math.prod(shape[1:]))


def _grid(request: Request, array: Any) -> Grid:
    if fields := array.dtype.names:
        return numbered(list(fields), [_column(request.path, array[f].ravel()) for f in fields])
    if array.ndim == 1:
        is_one_record = len(array) == len(request.expected)
        array = array[None, :] if is_one_record else array[:, None]
    return numbered(None, [_column(request.path, cells) for cells in array.T])


def _column(path: str, cells: Any) -> Any:
    if cells.dtype.kind not in "biufUSM":
        raise InputError(f"{path} holds {cells.dtype} values. Save real numbers or text.")
    dtype = {"f": np.float64, "S": np.str_}.get(cells.dtype.kind, cells.dtype.newbyteorder("="))
    return pa.chunked_array([pa.array(np.ascontiguousarray(cells, dtype=dtype))])
