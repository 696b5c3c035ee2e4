"""The error for bad input, and how other errors are worded for users."""

from collections import UserDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

Spelling = Callable[[str, str], str]
"""Writes an option, given its name and its value, which may be empty."""

GIVE_A_RULE = (
    "If it has a score but no rule for outliers, wrap it in ld50.Thresholded (in the command, give "
    "--false-alarms). Or write a class with fit(rows), and flags(rows) that is True for outliers."
)


def as_keyword(option: str, value: str) -> str:
    """Write an option as a Python keyword.

    >>> as_keyword("types", '"port=text"')
    'types={"port": "text"}'
    >>> as_keyword("types", '"up{job=api}=float"')
    'types={"up{job=api}": "float"}'
    """
    if value and option in ("fill", "types", "where"):
        column, _, given = value.partition("=") if option == "where" else value.rpartition("=")
        value = f'{{{column}": "{given}}}'
    return f"{option}={value}" if value else option


class InputError(ValueError):
    """Bad data or settings. The message is one line: the place, the cause and the mend.

    `mend` is a format string. A field is filled from `details` if it is there, and otherwise
    names an option, with its value after a colon. Users' text goes in `details`, never in `mend`.

    >>> error = InputError("It is empty.", place="a.xlsx", mend="Try {sheet:{last}}.", last=2)
    >>> str(error)
    'a.xlsx: It is empty. Try sheet=2.'
    >>> error.worded(lambda option, value: f"/{option} {value}")
    'a.xlsx: It is empty. Try /sheet 2.'
    """

    def __init__(self, cause: str, *, place: str = "", mend: str = "", **details: object) -> None:
        super().__init__(cause)
        self.cause, self.place, self.mend, self.details = cause, place, mend, details

    def worded(self, spelling: Spelling) -> str:
        """Return the message, with options written as the user gives them."""
        opening = f"{self.place}: {self.cause}" if self.place else self.cause
        return f"{opening} {with_options(self.mend, spelling, **self.details)}".rstrip()

    def __str__(self) -> str:
        return self.worded(as_keyword)


class InputWarning(InputError, UserWarning):  # noqa: N818
    """A doubt about the input that does not stop the work. It is worded like the error."""


def with_options(text: str, spelling: Spelling, /, **details: object) -> str:
    """Fill in a format string. Each field that is not in `details` names an option."""

    class Fields(UserDict[str, object]):
        def __missing__(self, option: str) -> object:
            return _Option(option, spelling)

    return text.format_map(Fields(details))


@dataclass(frozen=True)
class _Option:
    name: str
    spelling: Spelling

    def __format__(self, value: str) -> str:
        return self.spelling(self.name, value)


def first_line(error: BaseException) -> str:
    """Give an error's type and the first line of its message.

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
