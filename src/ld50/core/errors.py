"""The one error that users are meant to see, and how any other is told."""


class InputError(ValueError):
    """Bad data or settings. The message is one line: the cause, the place and the mend."""


def first_line(error: BaseException) -> str:
    """
    >>> first_line(ValueError("Input contains NaN.\\nSee the manual."))
    'ValueError: Input contains NaN.'
    """
    return ": ".join([type(error).__name__, *str(error).strip().splitlines()[:1]])[:200]
