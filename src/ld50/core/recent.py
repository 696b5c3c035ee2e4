"""A small cache that belongs to an object, where `functools.lru_cache` belongs to a function."""

from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class Recent(Generic[Value]):
    """A cache of the values used last. It is empty after pickling.

    >>> recent = Recent(2)
    >>> [recent.get(key, lambda: turn) for turn, key in enumerate("abacab")]
    [0, 1, 0, 3, 0, 5]
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._values: dict[Hashable, Value] = {}

    def get(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """Give the value for the key, calling `make` if it is not kept."""
        # Room is made first, because a value may be as large as the data.
        while key not in self._values and len(self._values) >= self._size:
            del self._values[next(iter(self._values))]
        self._values[key] = self._values.pop(key) if key in self._values else make()
        return self._values[key]

    def __contains__(self, key: Hashable) -> bool:
        return key in self._values

    def __getitem__(self, key: Hashable) -> Value:
        return self._values[key]

    def __reduce__(self) -> tuple[Any, ...]:
        return Recent, (self._size,)
