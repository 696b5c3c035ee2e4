"""Small loops that the kernels share. NumPy's own versions take seconds to compile."""

from ld50.core.arrays import Floats
from ld50.kernels.compiling import inner_kernel


@inner_kernel
def squared_norm(vector: Floats) -> float:
    total = 0.0
    for axis in range(len(vector)):
        total += vector[axis] ** 2
    return total


@inner_kernel
def squared_distance(points: Floats, row: int, other: Floats) -> float:
    total = 0.0
    for axis in range(len(other)):
        total += (points[row, axis] - other[axis]) ** 2
    return total


@inner_kernel
def copy_into(destination: Floats, source: Floats) -> None:
    for place in range(len(source)):
        destination[place] = source[place]


@inner_kernel
def count_below(ascending: Floats, value: float) -> int:
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ascending[middle] < value else (low, middle)
    return low
