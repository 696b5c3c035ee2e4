"""Loading a saved model. Only a file that the user names as the detector is ever loaded."""

import re
import sys
from pathlib import Path
from typing import Any

from ld50.core.errors import InputError, first_line
from ld50.core.formatting import listed, printable, sentence

_SAVED = re.compile(r".+\.(?:skops|(?:joblib|pkl|pickle)(?:\.(?:z|gz|bz2|xz|lzma|lz4))?)", re.I)


def is_saved_model(name: str) -> bool:
    """Say whether a detector's name is that of a joblib, pickle or skops file.

    >>> [is_saved_model(name) for name in ("model.joblib.gz", "model.skops", "lof")]
    [True, True, False]
    """
    return bool(_SAVED.fullmatch(name))


def load_saved(path: Path, parameters: dict[str, Any]) -> Any:
    """Load the model. The only parameter is `trust`, the types that skops may build."""
    is_skops = path.suffix.lower() == ".skops"
    if unknown := sorted(set(parameters) - ({"trust"} if is_skops else set())):
        raise InputError(f"{path} is a saved model, so it takes no -p {unknown[0]}.")
    if not path.is_file():
        raise InputError(f"-d {path}: there is no such file.")
    trusted = re.findall(r"[\w.<>]+", str(parameters.get("trust", "")))
    if trusted or not is_skops:
        sys.path.append(str(path.resolve().parent))  # for the user's own classes
    try:
        return _from_skops(path, trusted) if is_skops else _from_pickle(path)
    except (InputError, MemoryError):
        raise
    except (Exception, SystemExit) as error:  # loading runs the code that the file names
        lacks_code = isinstance(error, ImportError | AttributeError)
        mend = (
            "Its classes must be installed, in the versions that saved it, or lie beside it."
            if lacks_code
            else f"Is it whole, and written by {'skops.io' if is_skops else 'joblib'}.dump?"
        )
        cause = sentence(printable(first_line(error)))
        raise InputError(f"{path} cannot be loaded. {cause} {mend}") from None


def _from_pickle(path: Path) -> Any:
    import joblib

    return joblib.load(path)


def _from_skops(path: Path, trusted: list[str]) -> Any:
    try:
        import skops.io
    except ModuleNotFoundError:
        raise InputError(f"Reading {path} needs skops. Install ld50[skops].") from None

    content = path.read_bytes()  # once, so that what is checked is what is loaded
    needed = skops.io.get_untrusted_types(data=content)
    if untrusted := [name for name in needed if name not in trusted]:
        # The file chose these names, and the user may paste them into a shell.
        plain = [name for name in needed if re.fullmatch(r"[\w.]+", name, re.ASCII)]
        raise InputError(
            f"{path} holds types that skops does not trust: {printable(listed(untrusted, 20))}. "
            f"They may run code. If you trust them, add -p trust={','.join(plain) or 'TYPES'}"
        )
    return skops.io.loads(content, trusted=needed)
