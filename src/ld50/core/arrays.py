"""Array types, and the one way that ld50 compiles a hot loop."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile with Numba on first call. Sums keep their order, so results are reproducible."""
    from numba import njit

    return cast(Function, njit(cache=True, nogil=True, error_model="numpy")(function))


def vector_kernel(function: Function) -> Function:
    """Like `kernel`, but sums may be reordered for SIMD. For code that keeps a margin."""
    from numba import njit

    relaxed = {"reassoc", "contract", "nsz"}
    compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath=relaxed)(function)
    return cast(Function, compiled)
