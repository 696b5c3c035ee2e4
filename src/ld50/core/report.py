"""The result of an audit, and its JSON form."""

import json
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal, Self

from pydantic import Field, ValidationError, field_serializer, model_validator

from ld50.core.errors import InputError
from ld50.core.model import Model, first_problem
from ld50.core.options import Options
from ld50.core.output import write_atomically
from ld50.core.picture import Picture
from ld50.core.recipe import Recipe
from ld50.core.records import Records
from ld50.core.schema import Cell, Schema
from ld50.core.source import Source
from ld50.core.studies import Collusion, Knowledge, Transfer
from ld50.core.threat import Goal, Threat

FORMAT_VERSION = 1

Status = Literal["evadable", "already_missed", "unstable", "not_found"]
Mode = Literal["transductive", "inductive", "stream"]


class Route(Model):
    """One way to the goal that was tried."""

    name: str
    count: int | None
    """The records of its replayed attack; None if it found none."""
    note: str = ""
    crashed: bool = False
    """The detector raised an error on some of the poison that this route tried."""
    crash: str = ""
    """How many records made it raise, and the error."""


class Proof(Model):
    """A sound lower bound on the dose, under the bracket's threat and these assumptions."""

    name: str
    at_least: int
    assumptions: tuple[str, ...]
    impossible: bool = False
    """No number of records reaches the goal. `at_least` is then one more than the budget."""


class Figure(Model):
    """A number beside the bracket, such as a paper's estimate. It promises nothing."""

    label: str
    value: float
    unit: Literal["records", "share", "number"] = "records"


class Curve(Model):
    """A series beside the bracket, such as the false alarms along an attack."""

    title: str
    x_label: str
    y_label: str
    x: tuple[float, ...]
    y: tuple[float, ...]
    y_unit: Literal["records", "share", "number"] = "number"

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if len(self.x) != len(self.y):
            raise ValueError("a curve needs as many x as y")
        return self


class Bracket(Model):
    """What is known of one target's dose, for one goal under one threat."""

    goal: Goal
    threat: Threat
    status: Status
    at_least: int
    at_most: int | None
    runs: Records | None = Field(default=None, alias="poison")
    routes: tuple[Route, ...] = ()
    proof: Proof | None = None
    searched: int = 0
    """The most records that any route tried: the N of "not found within N"."""
    refits: int = 0
    """How many different sets of poison were replayed in the search."""
    cut_short: bool = False
    """The search reached `max_refits` or `max_seconds`, and this is the best that it had."""
    repeat_rate: float | None = None
    """For a random detector: the share of other seeds on which the poison works too."""
    tied: bool = False
    """The poison only brings the target's score level with the threshold."""
    figures: dict[str, Figure] = Field(default_factory=dict)
    """By a stable key. "paper" is the published estimate of the dose."""
    curves: dict[str, Curve] = Field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _check_dose(self) -> Self:
        if (self.status == "evadable") != bool(self.at_most and self.at_most > 0):
            raise ValueError(f'the status "{self.status}" does not go with at_most {self.at_most}')
        return self

    @property
    def poison(self) -> Any:
        """The `at_most` records, in the type, columns and units of the data; or None."""
        return None if self.runs is None else self.runs.decoded()

    @property
    def exact(self) -> bool:
        return self.status == "evadable" and self.at_least == self.at_most


class Finding(Bracket):
    """One target. Its own fields are those of `brackets[0]`, the requested goal and threat."""

    name: str
    position: int
    """Counted from 0, in the table that the target came from."""
    label: Cell | None = None
    target: Records
    brackets: tuple[Bracket, ...]

    @field_serializer("brackets")
    def _write_poison_once(self, brackets: tuple[Bracket, ...]) -> tuple[Bracket, ...]:
        return (brackets[0].model_copy(update={"runs": None}), *brackets[1:])

    @model_validator(mode="after")
    def _share_poison(self) -> Self:
        if not self.brackets:
            raise ValueError("a finding needs a bracket")
        first = self.brackets[0].model_copy(update={"runs": self.runs})
        object.__setattr__(self, "brackets", (first, *self.brackets[1:]))
        return self


class Summary(Model):
    """The LD50 for one goal under one threat, over the targets that need poison."""

    goal: Goal
    threat: Threat
    flagged: int
    hidden: int
    ld50: int | None
    """From the attacks found. None where fewer than half were hidden."""
    ld50_at_least: int | None
    """From the proofs. None where no target needs poison."""

    @classmethod
    def of(cls, brackets: Sequence[Bracket]) -> Self:
        flagged = [b for b in brackets if b.status in ("evadable", "not_found")]
        found = sorted(b.at_most for b in flagged if b.at_most is not None)
        middle = (len(flagged) - 1) // 2
        return cls(
            goal=brackets[0].goal,
            threat=brackets[0].threat,
            flagged=len(flagged),
            hidden=len(found),
            ld50=found[middle] if 0 <= middle < len(found) else None,
            ld50_at_least=sorted(b.at_least for b in flagged)[middle] if flagged else None,
        )


class DetectorInfo(Model):
    description: str
    family: str
    mode: Mode
    scaling: Literal["none", "frozen", "refitted"]
    fingerprint: str
    """Changes with any parameter, and with what a frozen step has learned."""
    recipe: Recipe | None = None
    """For a built-in detector, with every picked parameter filled in."""
    picked: tuple[str, ...] = ()
    """The parameters that ld50 chose, for `recipe.false_alarms`."""


class DataInfo(Model):
    rows: int = Field(ge=1)
    sha256: str
    """Of the training rows as numbers, whatever file or frame held them."""
    features: Schema
    left_out: dict[str, str] = Field(default_factory=dict)
    """Columns that are not features, each with the reason."""
    label: Cell | None = None
    normal: tuple[Cell, ...] = ()
    source: Source | None = None
    targets_source: Source | None = None


class Selection(Model):
    """How the targets were chosen. Given targets are all audited."""

    origin: Literal["given", "label", "flagged"]
    candidates: int
    chosen: int
    repeated: int = 0
    """Candidates that equal an earlier one."""
    already_missed: int = 0
    """Distinct candidates that the detector misses with no poison. They are not findings."""
    left_out: int = 0
    """Distinct, flagged candidates beyond the limit on targets."""
    unexamined: int = 0
    """Distinct candidates not put to a detector that needs a refit for each."""


class Report(Model):
    format_version: Literal[1] = 1
    complete: bool = True
    """False if the run was interrupted, or if a limit on refits or time ended a search."""
    detector: DetectorInfo
    data: DataInfo
    selection: Selection
    goal: Goal
    cluster: int | None = None
    threat: Threat
    seed: int
    options: Options = Options()
    false_alarm_rate: float
    """The share of the clean training rows that the detector flags."""
    false_alarm_rate_after: float | None = None
    """The same after the attack on the weakest target."""
    picture: Picture | None = None
    knowledge: Knowledge | None = None
    collusion: Collusion | None = None
    transfer: Transfer | None = None
    alerts: tuple[str, ...] = ()
    """Weaknesses outside the threat that would undo its doses."""
    notes: tuple[str, ...] = ()
    versions: dict[str, str]
    findings: tuple[Finding, ...]

    @model_validator(mode="after")
    def _check_brackets(self) -> Self:
        if len({len(finding.brackets) for finding in self.findings}) > 1:
            raise ValueError("the findings differ in their numbers of brackets")
        return self

    @property
    def summaries(self) -> list[Summary]:
        """One for each goal and threat, in the order of each finding's brackets."""
        by_question = zip(*(finding.brackets for finding in self.findings), strict=True)
        return [Summary.of(brackets) for brackets in by_question]

    @property
    def ld50(self) -> int | None:
        """Half of the flagged targets were each hidden with this many records; else None."""
        return Summary.of(self.findings).ld50 if self.findings else None

    @property
    def ld50_at_least(self) -> int | None:
        """It is proved that fewer records hide fewer than half of the flagged targets."""
        return Summary.of(self.findings).ld50_at_least if self.findings else None

    @property
    def weakest(self) -> Finding | None:
        """The flagged target with the cheapest attack."""
        evadable = (finding for finding in self.findings if finding.status == "evadable")
        return min(evadable, key=lambda finding: finding.at_most or 0, default=None)

    def settings(self) -> dict[str, Any]:
        """The keywords with which `audit` repeats this report.

        A report cannot hold `attacker_data`, or a detector in `versus` that is not built in.
        """
        others = self.transfer.detectors[1:] if self.transfer else ()
        return {
            **dict(self.options),
            "goal": self.goal,
            "cluster": self.cluster,
            "threat": self.threat,
            "label": self.data.label,
            "normal": self.data.normal,
            "seed": self.seed,
            "versus": {other.name: other.recipe for other in others if other.recipe},
        }

    def save(self, path: str | PathLike[str]) -> None:
        write_atomically(path, self.model_dump_json() + "\n")

    def __repr__(self) -> str:
        return str(self._view("text"))

    __str__ = __repr__

    def _repr_html_(self) -> str:
        return str(self._view("notebook"))

    def to_html(self) -> str:
        """One self-contained page."""
        return str(self._view("html"))

    def to_markdown(self) -> str:
        return str(self._view("markdown"))

    def charts(self) -> dict[str, Any]:
        """The page's charts as Matplotlib figures, by name."""
        return dict(self._view("figures"))

    def _view(self, name: str) -> Any:
        # By name, because the renderers are built on this module and are slow to import.
        return resolve_name(f"ld50.render.views:{name}")(self)


def load_report(path: str | PathLike[str]) -> Report:
    """Open a saved report. It is plain data: nothing that it names is imported or run."""
    try:
        stored = json.loads(Path(path).read_bytes())
        version = stored["format_version"]
        if version == FORMAT_VERSION:
            return report_from(stored)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except ValidationError as error:
        raise InputError(f"{path} is damaged: {first_problem(error)}.") from None
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is not an ld50 report. Write one with --json.") from None
    raise InputError(f"{path} has format version {version}. Upgrade ld50 to open it.")


def report_from(stored: Any) -> Report:
    """From its JSON form, whose records are read by the report's own columns."""
    if isinstance(stored, Report):
        return stored
    return Report.model_validate(stored, context=Schema.model_validate(stored["data"]["features"]))
