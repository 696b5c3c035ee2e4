"""What every adapter needs in order to refit a user's detector many times."""

import hashlib

from ld50.core.records import Records


def poison_key(poison: Records) -> bytes:
    content = poison.rows.tobytes() + poison.counts.tobytes()
    return hashlib.blake2b(content, digest_size=16).digest()


def first_line(error: BaseException) -> str:
    """
    >>> first_line(ValueError("Input contains NaN.\\nSee the manual."))
    'ValueError: Input contains NaN.'
    """
    return ": ".join([type(error).__name__, *str(error).strip().splitlines()[:1]])[:200]
