"""Column names as a user can type them."""

import unicodedata
from collections.abc import Sequence
from difflib import get_close_matches

from ld50.core.errors import InputError
from ld50.core.source import ColumnKey
from ld50.data.files.patterns import WHOLE, looks, quoted


def tidy(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).split())


def folded(name: str) -> str:
    return tidy(name).casefold()


def unique_names(written: Sequence[str] | None, width: int) -> list[str]:
    """An unnamed column is called by its position, and a repeated name gets .1 as in pandas."""
    given = [tidy(name) for name in written or [""] * width]
    reserved = set(given)
    names: dict[str, None] = {}
    for position, name in enumerate(given, 1):
        unique, copies = name or str(position), 0
        while unique in names or (unique != name and unique in reserved):
            copies += 1
            unique = f"{name or position}.{copies}"
        names[unique] = None
    return list(names)


def find_name(names: Sequence[str], name: str) -> int | None:
    """Case counts only where it tells two columns apart."""
    if tidy(name) in names:
        return names.index(tidy(name))
    alike = [place for place, other in enumerate(names) if other.casefold() == folded(name)]
    return alike[0] if len(alike) == 1 else None


def locate(path: str, names: Sequence[str], key: ColumnKey, option: str) -> int:
    if isinstance(key, str) and (place := find_name(names, key)) is not None:
        return place
    if not looks(str(key).strip(), WHOLE):
        close = get_close_matches(str(key), names, n=1)
        hint = f"The columns begin {', '.join(map(quoted, names[:8]))}."
        hint = f"Did you mean {quoted(close[0])}?" if close else hint
        raise InputError(f"{path} has no column {quoted(key)} ({option}). {hint}")
    if not 1 <= int(key) <= len(names):
        raise InputError(
            f"{path} has no column {key} ({option}). Positions run from 1 to {len(names)}."
        )
    return int(key) - 1
