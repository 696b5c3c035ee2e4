"""A detector that is another program, given by its two commands."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from ld50.cli.options.groups import option
from ld50.core.errors import InputError

if TYPE_CHECKING:
    from ld50 import Program

PROGRAM = "Another program as the detector (run without a shell)"
_PARAMETERS = ("threshold", "anomalous", "header", "timeout", "random_state")


@dataclass(frozen=True, kw_only=True)
class ProgramOptions:
    """The commands as they were typed."""

    train_command: Annotated[
        str | None,
        option(
            PROGRAM,
            "Trains on the CSV file {data}, and writes {model}. It may use {seed}.",
            metavar="COMMAND",
        ),
    ] = None
    score_command: Annotated[
        str | None,
        option(
            PROGRAM,
            "Reads {model}, and prints a line for each row of {data}: 1 if flagged and 0 if not; "
            "or, with --false-alarms or -p threshold=X, a score. -p timeout=SECONDS limits each "
            "command.",
            metavar="COMMAND",
        ),
    ] = None
    command_folder: Annotated[
        Path | None,
        option(PROGRAM, "Where they run. By default, the current folder.", metavar="FOLDER"),
    ] = None

    def __bool__(self) -> bool:
        return self != ProgramOptions()

    @property
    def files(self) -> list[Path]:
        """The scripts and other files that the commands name."""
        commands = self.program({}, None).commands if self else ()
        return [path for command in commands for path in command.files.values()]

    def program(self, parameters: dict[str, Any], false_alarms: float | None) -> "Program":
        """Build the detector, with the parameters of -p."""
        from ld50 import Program
        from ld50.core.recipe import check_parameter_names

        if self.train_command is None or self.score_command is None:
            raise InputError("A program needs both --train-command and --score-command.")
        check_parameter_names("A program", parameters, _PARAMETERS)
        if false_alarms and "threshold" in parameters:
            raise InputError("Give a program --false-alarms or -p threshold, not both.")
        commands = self.train_command, self.score_command
        return Program(*commands, false_alarms, folder=self.command_folder, **parameters)
