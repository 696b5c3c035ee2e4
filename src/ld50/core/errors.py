"""The one error that users are meant to see."""


class InputError(ValueError):
    """Bad data or settings. The message is one line: the cause, the place and the mend."""
