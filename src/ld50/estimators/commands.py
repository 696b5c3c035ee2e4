"""Running another program: with no shell, within a time limit, and leaving no process behind."""

import os
import re
import shlex
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, Self

from ld50.core.errors import InputError
from ld50.core.files import FilePath
from ld50.core.formatting import printable, sentence

Words = str | Sequence[FilePath]
"""A command as it is typed, or as its words."""

MOST_OUTPUT_BYTES = 2**29
_WATCH_SECONDS = 0.05
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*+\"""", re.DOTALL)
_FIELD = re.compile(r"\{(\w+)\}")


@dataclass(frozen=True)
class Command:
    """A program and its arguments, in which fields such as `{data}` are yet to be filled."""

    name: str
    """What messages call it."""
    words: tuple[str, ...]
    folder: Path
    """Where it runs."""

    @classmethod
    def of(cls, name: str, given: Words, folder: FilePath | None) -> Self:
        """Split a command as a shell would, and refuse what only a shell could run.

        >>> Command.of("The command", "awk -F, '{ print $1 > 3 }' {data}", None).words
        ('awk', '-F,', '{ print $1 > 3 }', '{data}')
        """
        try:
            words = shlex.split(given) if isinstance(given, str) else [os.fspath(w) for w in given]
        except (ValueError, TypeError) as error:
            raise InputError(f"{name} cannot be split into words: {error}.") from None
        if not words:
            raise InputError(f"{name} is empty.")
        if isinstance(given, str) and (mark := re.search("[|<>;&`]", _QUOTED.sub("", given))):
            raise InputError(
                f'{name} is run without a shell, so "{mark[0]}" would not work. Put it in a '
                "script, or quote it if it is part of an argument."
            )
        return cls(name, tuple(words), Path(folder or ""))

    @property
    def fields(self) -> set[str]:
        """The names between braces in its words."""
        return {field for word in self.words for field in _FIELD.findall(word)}

    @property
    def files(self) -> dict[str, Path]:
        """The files that it names, such as its script, by the word that names each."""
        paths = {word: self.folder / re.sub(r"^-[\w-]+=", "", word) for word in self.words}
        # Unlike Path.is_file, this does not raise on a word that is too long for a name.
        return {word: path for word, path in paths.items() if os.path.isfile(path)}  # noqa: PTH113

    def run(self, values: Mapping[str, object], stdin: Path, scratch: Path, limit: float) -> bytes:
        """Run it with the fields filled, and give its standard output.

        Its temporary files go in `scratch`. It is ended after `limit` seconds, and whatever it
        started is ended with it.
        """
        words = [_FIELD.sub(lambda m: str(values.get(m[1], m[0])), word) for word in self.words]
        environment = os.environ | dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(scratch))
        environment |= {f"LD50_{name.upper()}": str(value) for name, value in values.items()}
        ended = threading.Event()
        with (
            stdin.open("rb") as rows,
            TemporaryFile(dir=scratch) as output,
            TemporaryFile(dir=scratch) as errors,
            ThreadPoolExecutor(1) as thread,
        ):
            start: Callable[[], subprocess.Popen[Any]] = partial(
                subprocess.Popen,
                words,
                stdin=rows,
                stdout=output,
                stderr=errors,
                cwd=self.folder,
                env=environment,
                start_new_session=True,
            )
            try:
                # In this thread, a Ctrl-C just after the start would leave the process running.
                running = thread.submit(self._supervise, start, ended, limit, output, errors)
                while not running.done():
                    wait([running], _WATCH_SECONDS)  # with Polars loaded, no signal ends a wait
            finally:
                ended.set()
            if code := running.result():
                said = _last_line(errors).replace(str(scratch), "")
                raise InputError(sentence(f"{self.name} {_ending(code)}{said:.300}"))
            output.seek(0)
            return output.read()

    def _supervise(
        self,
        start: Callable[[], subprocess.Popen[bytes]],
        ended: threading.Event,
        limit: float,
        *outputs: IO[bytes],
    ) -> int:
        """Run the process until it ends, passes a limit or `ended` is set. Give its exit code."""
        try:
            process, deadline = start(), time.monotonic() + limit
        except OSError as error:
            cause = f"{printable(str(error.filename or self.words[0]))}: {error.strerror}"
            raise InputError(f"{self.name} cannot be started. {cause}.") from None
        try:
            threading.Thread(target=_set_at_exit, args=(process, ended), daemon=True).start()
            while not ended.wait(_WATCH_SECONDS):
                if time.monotonic() > deadline:
                    mend = "If it needs longer, raise its timeout."
                    raise InputError(f"{self.name} was ended after {limit:g} s. {mend}")
                if any(os.fstat(file.fileno()).st_size > MOST_OUTPUT_BYTES for file in outputs):
                    raise InputError(f"{self.name} printed more than {MOST_OUTPUT_BYTES:,} bytes.")
        finally:
            _end_group(process)
            code = process.wait()
        return code


def _set_at_exit(process: subprocess.Popen[bytes], ended: threading.Event) -> None:
    process.wait()  # with a timeout it would poll, and so add to the time of a quick program
    ended.set()


def _end_group(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):  # nothing of it is left
        if os.name == "posix":
            os.killpg(process.pid, signal.SIGKILL)
        else:
            process.kill()


def _ending(code: int) -> str:
    return f"ended with exit code {code}" if code > 0 else f"was ended by signal {-code}"


def _last_line(errors: IO[bytes]) -> str:
    """Give a colon and the last line that a program wrote to standard error, if it wrote any."""
    errors.seek(max(errors.seek(0, os.SEEK_END) - 4096, 0))
    lines = errors.read().decode(errors="replace").strip().splitlines()
    return f": {printable(lines[-1].strip())}" if lines else ""
