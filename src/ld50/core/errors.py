"""The one error that users are meant to see, and how any other is told."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class InputError(ValueError):
    """Bad data or settings. The message is one line: the cause, the place and the mend."""


def first_line(error: BaseException) -> str:
    """
    >>> first_line(ValueError("Input contains NaN.\\nSee the manual."))
    'ValueError: Input contains NaN.'
    """
    return ": ".join([type(error).__name__, *str(error).strip().splitlines()[:1]])[:200]


def deciding_name(estimator: Any) -> str:
    """Name the class of an estimator or, if it is a scikit-learn Pipeline, of its last step."""
    steps = getattr(estimator, "steps", None)
    is_pipeline = type(estimator).__name__ == "Pipeline" and isinstance(steps, list) and steps
    return deciding_name(estimator.steps[-1][1]) if is_pipeline else type(estimator).__name__


@contextmanager
def on_clean_data(estimator: Any) -> Iterator[None]:
    """Turn an error of the user's estimator into an InputError: there is no poison to blame."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = f"{deciding_name(estimator)} fails with no poison. {first_line(error)}"
        raise InputError(cause) from error
