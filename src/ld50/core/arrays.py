"""Array types, even samples, and the one way that ld50 compiles a hot loop."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

Element = TypeVar("Element", bound=np.generic)
Function = TypeVar("Function", bound=Callable[..., Any])


# Sums may be reordered for SIMD. Infinities and NaN keep their meaning.
_REORDERED = {"reassoc", "contract", "nsz"}


def thinned(rows: NDArray[Element], most: int) -> NDArray[Element]:
    """At most so many rows, evenly spread. It is a view.

    >>> thinned(np.arange(10), 4)
    array([0, 3, 6, 9])
    """
    return rows[:: 1 + len(rows) // most]


def spread_of(rows: Floats, spread: Floats | None = None) -> Floats:
    """Each column's standard deviation, or the `spread` given; 1 where that is only rounding.

    >>> spread_of(np.array([[0.1, 0.0], [0.1, 4.0]] * 3))
    array([1., 2.])
    """
    spread = rows.std(axis=0) if spread is None else spread
    return np.where(spread > 1e-12 * np.abs(rows[0]), spread, 1.0)


def kernel(function: Function) -> Function:
    """Compile with Numba on first call. Sums keep their order, so results are reproducible."""
    return _compiled(function, fastmath=False)


def vector_kernel(function: Function) -> Function:
    """Like `kernel`, but sums may be reordered. For code that keeps a margin."""
    return _compiled(function, fastmath=_REORDERED)


def inner_kernel(function: Function) -> Function:
    """A part of a `vector_kernel` that makes and returns no array.

    Without reference counts and wrappers it runs faster, and compiles in a fraction of the time.
    """
    from numba.extending import register_jitable

    options = {"error_model": "numpy", "_nrt": False, "forceinline": True}
    return cast(Function, register_jitable(fastmath=_REORDERED, **options)(function))


def _compiled(function: Function, fastmath: bool | set[str]) -> Function:
    from ld50.kernels.compiling import compiled

    # `_nrt` is stated, or a kernel first compiled for an inner one would inherit its ban on arrays.
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": True}
    return cast(Function, compiled(function, fastmath=fastmath, **options))
