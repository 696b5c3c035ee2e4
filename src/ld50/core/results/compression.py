"""A matrix of floats as compact text, and back, bit for bit.

Each row's 64-bit patterns, as little-endian integers, have those of the row before subtracted.
The result is ordered by byte, then column, then row; compressed with zlib; and written in Base64.
Along a walk most cells change little or not at all, so most of these bytes are 0.
"""

import base64
import zlib

import numpy as np

from ld50.core.arrays import Floats

_BYTES = 8
_LEVEL = 4


def pack(rows: Floats) -> str:
    """Compress a matrix into text.

    >>> unpack(pack(np.array([[0.1, -2.0], [0.3, 1e300]])), (2, 2)).tolist()
    [[0.1, -2.0], [0.3, 1e+300]]
    """
    bits = np.array(rows.T, "<f8", order="C").view("<i8")
    bits[:, 1:] -= bits[:, :-1]
    planes, compressor = bits.view(np.uint8).reshape(-1, _BYTES).T, zlib.compressobj(_LEVEL)
    parts = [compressor.compress(plane.tobytes()) for plane in planes]
    return base64.b64encode(b"".join([*parts, compressor.flush()])).decode()


def unpack(text: str, shape: tuple[int, int]) -> Floats:
    """Restore a matrix of this shape. Raises ValueError if the text holds anything else."""
    bits, inflater = np.empty(shape, "<i8"), zlib.decompressobj()
    planes = bits.view(np.uint8).reshape(*shape, _BYTES).T
    try:
        rest = base64.b64decode(text, validate=True)
        for plane in planes:
            inflated = inflater.decompress(rest, plane.size)
            plane[:] = np.frombuffer(inflated, np.uint8).reshape(plane.shape)
            rest = inflater.unconsumed_tail
        intact = not inflater.decompress(rest, 1) and inflater.eof
    except (ValueError, zlib.error):
        intact = False
    if not intact:
        raise ValueError("the packed records do not match their counts and columns")
    return np.asarray(np.cumsum(bits, axis=0, out=bits).view("<f8"), np.float64)
