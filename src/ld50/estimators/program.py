"""Any program as a detector, by a command that trains it and one that scores rows."""

import hashlib
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from ld50.core.arrays import Floats, Ints
from ld50.core.errors import InputError
from ld50.core.files import FilePath
from ld50.core.formatting import counted, printable
from ld50.core.recent import Recent
from ld50.core.scratch import private_folder
from ld50.data.csv_text import csv_header, csv_rows
from ld50.data.from_memory import count_of
from ld50.estimators.commands import Command, Words
from ld50.estimators.parameters import check_parameter, is_between
from ld50.estimators.quota import QuotaScorer
from ld50.estimators.wrappers import signs

_VERDICTS = {"0": 0, "1": 1, "0.0": 0, "1.0": 1, "false": 0, "true": 1}
_KEPT_ANSWERS = 4


@dataclass(frozen=True)
class CsvRows:
    """Rows as lines of CSV, and how many they are."""

    text: bytes
    count: int

    @classmethod
    def of(cls, table: Any) -> Self:
        return cls(csv_rows(table), count_of(table))


def _prints_scores(program: "Program") -> bool:
    return program.contamination is not None or program.threshold is not None


class Program(QuotaScorer):
    """A detector in any language, run by two commands, with no shell and within a time limit.

    In a command, `{data}` stands for a CSV file of rows, which also come on standard input;
    `{model}` for the path of the model; and `{seed}` for a whole number. The score command prints
    one line for each row: 1 if it is flagged and 0 if not, or else a score.

    Args:
        train_command: Writes a file or a folder at `{model}`. Without that field, what it prints
            is the model. A command is a text, split as a shell would, or a list of words.
        score_command: Reads `{model}`, and judges the rows.
        contamination: For a program that prints scores: flag this share of the training rows.
        threshold: Or flag the rows whose scores are beyond this.
        anomalous: Whether "high" or "low" scores are the anomalous ones.
        header: Whether the CSV begins with a line of column names.
        timeout: The seconds after which a command is ended, with all that it started.
        folder: Where the commands run. By default, the current folder.
        random_state: The value of `{seed}`. By default it is drawn at each fit.

    Attributes:
        files_: The model, as each file's content by its name. It is on disk only while a command
            runs, in a private temporary folder.
        seed_: The value of `{seed}`.
        offset_: The threshold. Rows whose `score_samples` is below it are flagged.
    """

    def __init__(
        self,
        train_command: Words,
        score_command: Words,
        contamination: float | None = None,
        *,
        threshold: float | None = None,
        anomalous: Literal["high", "low"] = "high",
        header: bool = True,
        timeout: float = 300,
        folder: FilePath | None = None,
        random_state: int | None = None,
    ) -> None:
        self.train_command = train_command
        self.score_command = score_command
        self.contamination = contamination
        self.threshold = threshold
        self.anomalous = anomalous
        self.header = header
        self.timeout = timeout
        self.folder = folder
        self.random_state = random_state

    @property
    def commands(self) -> tuple[Command, Command]:
        """The train and the score command, split into words."""
        return (
            Command.of("The train command", self.train_command, self.folder),
            Command.of("The score command", self.score_command, self.folder),
        )

    def fit(self, X: Any, y: Any = None) -> Self:
        """Run the train command, and set the threshold. `y` is ignored."""
        self._check_parameters()
        table, seed = self._table(X, reset=True), self.random_state
        is_number = isinstance(seed, int | np.integer)
        self.seed_ = seed if is_number else check_random_state(seed).randint(2**31)
        self._header = csv_header(table) if self.header else b""
        self._answers = Recent[Floats](_KEPT_ANSWERS)
        self.files_ = self._trained(rows := CsvRows.of(table))
        if self.contamination is None:
            self.offset_ = self._sign * (0.5 if self.threshold is None else float(self.threshold))
        else:
            self._set_threshold(rows)
        return self

    def predict(self, X: Any) -> Ints:
        """Give -1 for flagged rows and 1 for normal ones."""
        return signs(self._scores(X) < self.offset_)

    @available_if(_prints_scores)  # type: ignore[untyped-decorator]
    def score_samples(self, X: Any) -> Floats:
        """Give the program's scores, with the sign that makes higher more normal."""
        return self._scores(X).copy()

    @available_if(_prints_scores)  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Floats:
        """Give each row's score less the threshold: negative for flagged rows."""
        return self._scores(X) - self.offset_

    def identity(self) -> dict[str, Any]:
        """Give the parameters, with each file that a command names by its content, not its path."""
        train, score = (
            [_digest(command.files[w]) if w in command.files else w for w in command.words]
            for command in self.commands
        )
        unplaced = {"train_command": train, "score_command": score, "folder": "", "timeout": ""}
        return super().identity() | unplaced

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:  # noqa: N803
        """Name the program and its rule, but not its arguments, which may hold a secret."""
        try:
            command = self.commands[1]
        except InputError:
            return f"{type(self).__name__}(...)"
        name = next(iter(command.files.values()), Path(command.words[0])).name
        rule = {"contamination": self.contamination, "threshold": self.threshold}
        given = "".join(f", {key}={value}" for key, value in rule.items() if value is not None)
        return f"{type(self).__name__}(name={name!r}{given})"

    @property
    def _sign(self) -> float:
        return -1.0 if self.anomalous == "high" else 1.0

    def _check_parameters(self) -> None:
        if self.contamination is not None:
            self._check_contamination()
            check_parameter(self, "threshold", self.threshold is None, "None beside contamination")
        is_number = self.threshold is None or is_between(self.threshold, -np.inf)
        check_parameter(self, "threshold", is_number, "a finite number")
        ends = ("high", "low") if _prints_scores(self) else ("high",)
        expected = '"high", or with a contamination or threshold "low"'
        check_parameter(self, "anomalous", self.anomalous in ends, expected)
        check_parameter(self, "header", self.header in (True, False), "True or False")
        check_parameter(self, "timeout", is_between(self.timeout, 0), "a number of seconds")
        if "model" not in self.commands[1].fields:
            # A model at a fixed path would be overwritten by other fits while it is still in use.
            raise InputError("The score command must read the trained model. Put {model} in it.")

    def _trained(self, rows: CsvRows) -> dict[str, bytes]:
        """Run the train command, and read the model that it made."""
        command = self.commands[0]
        with self._running(command, rows, {}) as (printed, kept):
            if "model" in command.fields:
                paths = (path for path in sorted(kept.rglob("*")) if path.is_file())
                files = {path.relative_to(kept).as_posix(): path.read_bytes() for path in paths}
                fault = "wrote nothing at {model}."
            else:
                files = {"model": printed} if printed else {}
                fault = "made no model. Put {model} in it where it writes one, or let it print one."
        if not files:
            raise InputError(f"{command.name} {fault}")
        return files

    def _set_threshold(self, rows: CsvRows) -> None:
        self.offset_ = self._threshold_of(self._scored(rows))

    def _scores(self, X: Any) -> Floats:
        """Score the rows. A verdict and a margin of the same rows take one run."""
        rows = CsvRows.of(self._table(X))
        return self._answers.get(hashlib.sha256(rows.text).digest(), partial(self._scored, rows))

    def _scored(self, rows: CsvRows) -> Floats:
        """Run the score command."""
        with self._running(self.commands[1], rows, self.files_) as (printed, _):
            lines = printed.decode("utf-8-sig", "replace").strip().splitlines()
        if len(lines) != rows.count:
            is_header = self.header and len(lines) == rows.count + 1
            raise InputError(
                f"The score command printed {counted(len(lines), 'line')} for "
                f"{counted(rows.count, 'row')}. It must print one for each row, and nothing else."
                + " If it takes no line of column names, set header to false."
                * is_header
            )
        numbers = np.array([self._number(*line) for line in enumerate(lines, 1)], float)
        return np.asarray(self._sign * numbers)

    def _number(self, place: int, line: str) -> float:
        """Read a line. NaN is refused, since the user's own comparison may flag it or not."""
        if _prints_scores(self):
            with suppress(ValueError):
                if not math.isnan(score := float(line)):
                    return score
            fault = "is not a number."
        elif (verdict := line.strip().lower()) in _VERDICTS:
            return _VERDICTS[verdict]
        else:
            fault = (
                "is not 1 for flagged or 0 for normal. If it prints scores, give the program a "
                "threshold, or a contamination (the command's --false-alarms)."
            )
        raise InputError(f'The score command\'s line {place:,}, "{printable(line):.60}", {fault}')

    @contextmanager
    def _running(
        self, command: Command, rows: CsvRows, files: dict[str, bytes]
    ) -> Iterator[tuple[bytes, Path]]:
        """Run a command on rows and a model. Yield what it printed, and the model's folder."""
        with private_folder("ld50-program-") as scratch:
            data, kept = scratch / "data.csv", scratch / "kept"
            data.write_bytes(self._header + rows.text)
            kept.mkdir()
            for name, content in files.items():
                if not (path := kept / name).resolve().is_relative_to(kept.resolve()):
                    raise InputError(f"The model's file {name!r} lies outside its folder.")
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
            values = {"data": data, "model": kept / "model", "seed": self.seed_}
            yield command.run(values, data, scratch, self.timeout), kept


def _digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except PermissionError:  # a program may be run without being readable
        return path.name
