"""Telling equal rows from different ones, in linear time."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from ld50.core.arrays import Floats, Ints


def row_hashes(rows: Floats) -> NDArray[np.uint64]:
    """Hash each row to 64 bits, the same on every machine."""
    multipliers = _multipliers(rows.shape[1])
    hashes = np.empty(len(rows), np.uint64)
    block = max(1, 2**15 // rows.shape[1])  # stays in the processor's cache
    for start in range(0, len(rows), block):
        bits = _bits(rows[start : start + block])
        bits ^= bits >> np.uint64(32)
        bits *= multipliers
        bits ^= bits >> np.uint64(29)
        hashes[start : start + block] = bits @ multipliers
    return hashes


def _bits(rows: Floats) -> NDArray[np.uint64]:
    """Copy the rows so that equal values, and all missing ones, have the same bits."""
    values = rows + 0.0  # turns -0 into 0
    values[np.isnan(values)] = np.nan
    return values.view(np.uint64)


@lru_cache(maxsize=8)
def _multipliers(count: int) -> NDArray[np.uint64]:
    return np.random.PCG64(0).random_raw(count) | np.uint64(1)


def distinct_rows(rows: Floats) -> tuple[Ints, Ints]:
    """Give the first position of each distinct row, in order, and each row's number among those."""
    hashes = row_hashes(np.ascontiguousarray(rows))
    ordered = np.sort(hashes)  # several times faster than a hash table
    if (ordered[1:] != ordered[:-1]).all():
        return np.arange(len(rows)), np.arange(len(rows))
    import pandas as pd

    groups = pd.factorize(hashes)[0]
    first = np.flatnonzero(np.diff(np.maximum.accumulate(groups), prepend=-1))
    repeats = np.flatnonzero(first[groups] != np.arange(len(rows)))
    for block in np.array_split(repeats, 1 + rows.size // 2**18):
        if not np.array_equal(_bits(rows[block]), _bits(rows[first[groups[block]]])):
            # Two rows share a hash.
            _, first, groups = np.unique(
                _bits(rows), axis=0, return_index=True, return_inverse=True
            )
            order = np.argsort(first)
            return first[order], np.argsort(order)[groups]
    return first, groups
