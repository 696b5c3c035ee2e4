"""Counting the fits of the user's detector, and limiting them and their time."""

import math
import time
from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

_current: ContextVar["Effort | None"] = ContextVar("effort", default=None)


class LimitReachedError(Exception):
    """A fit was refused, because the limit on fits or time is reached."""


class Effort:
    """The fits that some work has needed, and the limits on them and on its time.

    A fit counts once even if it came from a cache, so that no count depends on earlier work.

    >>> effort = Effort(max_fits=2)
    >>> with effort.counting():
    ...     for poison in "aba":
    ...         count_fit(poison)
    >>> effort.fits, effort.spent
    (2, True)
    """

    def __init__(self, max_fits: int | None = None, max_seconds: float | None = None) -> None:
        self.max_fits = math.inf if max_fits is None else max_fits
        self._deadline = time.monotonic() + (math.inf if max_seconds is None else max_seconds)
        self._keys: set[Hashable] = set()
        self._is_strict = False
        self.cut_short = False
        """Whether a limit stopped work that might have found more."""

    @property
    def fits(self) -> int:
        return len(self._keys)

    @property
    def fits_left(self) -> float:
        return self.max_fits - self.fits

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    @property
    def spent(self) -> bool:
        """Whether either limit is reached."""
        return self.fits >= self.max_fits or time.monotonic() > self._deadline

    @contextmanager
    def counting(self) -> Iterator[None]:
        """Count the fits made within the block here, and not in any enclosing effort."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    @contextmanager
    def enforced(self) -> Iterator[None]:
        """Raise LimitReachedError at a fit beyond the limits, for work that makes many at once."""
        self._is_strict = True
        try:
            yield
        finally:
            self._is_strict = False


def current_effort() -> Effort:
    """Give the effort that is counting now, or else a new one with no limits."""
    return _current.get() or Effort()


def uncounted() -> AbstractContextManager[None]:
    """Keep the fits of a block out of the current effort: those that many searches share."""
    return Effort().counting()


def count_fit(*key: Hashable) -> None:
    """Add a fit to the current effort. `key` tells it from other fits."""
    if (effort := _current.get()) is not None:
        if effort._is_strict and key not in effort._keys and effort.spent:
            effort.cut_short = True
            raise LimitReachedError
        effort._keys.add(key)
