"""What a detector family implements, and what the engine hands it.

A family proposes poison and proves bounds. Only the engine, by running the `Subject`, decides
that an attack works.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Protocol

import numpy as np

from ld50.core.arrays import Floats, Mask
from ld50.core.findings import Bound, Curve, Figure, Route
from ld50.core.recipe import Parameter
from ld50.core.records import Records, Training
from ld50.core.report import Mode, Refitting
from ld50.core.threat import GoalName, Threat
from ld50.core.valid import ValidRecords

Baseline = Literal["flagged", "already_missed", "unstable"]


@dataclass(frozen=True, eq=False)
class Question:
    """One target, one goal, one threat."""

    target: Floats
    position: int | None
    """Where the target is among the training rows, if it is one. It is never added again."""
    goal: GoalName
    cluster: int | None
    """For `join`: the clean cluster to reach, or None for any."""
    threat: Threat
    valid: ValidRecords
    seed: int

    def rng(self) -> np.random.Generator:
        """A fresh generator, so that no answer depends on which others were asked."""
        return np.random.default_rng(self.seed)


class Subject(ABC):
    """The user's real detector, with the training data. It never changes the user's object."""

    mode: Mode
    flags_cheaply: bool = True
    """False if `flags` needs a refit a row, so that candidates are examined only as needed."""
    differs_from_fitted: bool = False
    """Whether the user's object came fitted, with other verdicts than a refit gives."""

    @abstractmethod
    def hides(self, question: Question, poison: Records) -> bool:
        """Whether the real detector, trained with this poison, lets the target reach the goal."""

    @abstractmethod
    def flags(self, rows: Floats) -> Mask:
        """Which new rows are flagged with no poison, each asked about alone."""

    @abstractmethod
    def false_alarms(self, question: Question | None = None, poison: Records | None = None) -> Mask:
        """Which training rows are flagged: with no poison, or after an attack."""

    def baseline(self, question: Question) -> Baseline:
        nothing = Records.of(question.valid.schema, [])
        return "already_missed" if self.hides(question, nothing) else "flagged"

    def margin(self, question: Question, poison: Records) -> float | None:
        """How far the target's score is past the threshold, if there is one. It only guides.

        The unit is the threshold's own size, so that a tie can be told from a narrow win.
        """
        return None

    def foreseen_failure(self, question: Question, poison: Records) -> float | None:
        """The `margin`, if a cheaper model shows that the poison clearly fails.

        A search then skips the replay. No attack and no proof rests on it.
        """
        return None

    def repeat_rate(self, question: Question, poison: Records) -> float | None:
        """For a random detector, the share of other seeds on which the poison works."""
        return None

    def why_unflagged(self, question: Question) -> str:
        """The cause, if one is known, of a target that is already missed or unstable."""
        return ""


class Trial(Protocol):
    """The engine's side of one question."""

    question: Question
    best: Records | None
    """The smallest attack offered so far."""

    @property
    def limit(self) -> int:
        """The most records worth trying: one fewer than the best so far, else the budget."""

    @property
    def routes(self) -> tuple[Route, ...]:
        """Those offered so far, cheapest first."""

    @property
    def spent(self) -> bool:
        """Whether the user's limit on refits or time is reached. A search then stops."""

    def hides(self, poison: Records | None) -> bool:
        """Replay without recording. Invalid poison, and None, hide nothing.

        Nor does poison on which the detector raises: the next route offered is marked as crashed.
        Poison whose failure the subject foresees is not replayed.
        """

    def margin(self, poison: Records | None) -> float:
        """Replay for `Subject.margin`. Infinite where there is none."""

    def offer(self, route: str, poison: Records | None, note: str = "", searched: int = 0) -> bool:
        """Replay and record a route's result. None says it found nothing within `searched`."""


@dataclass(frozen=True)
class Remarks:
    figures: dict[str, Figure] = field(default_factory=dict)
    curves: dict[str, Curve] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Scene:
    """An attack in the space where the detector measures distance, for the picture."""

    kind: Literal["stacks", "walk"]
    """`path` is where the poison lies, or where the detector's centre goes."""
    data: Floats
    target: Floats
    path: Floats
    counts: Sequence[int]
    """Records at each point of `path`, or sent so far."""
    radius: float | None


class Case(ABC):
    """A family's work on one question whose target needs poison."""

    @abstractmethod
    def attack(self, trial: Trial) -> None:
        """Offer each route's best poison."""

    def prove(self, enough: int | None) -> Bound | None:
        """A lower bound, or None. It gives the same answer whether or not `attack` has run.

        `enough` is the best attack's size. It may only say when to stop refining.
        """
        return None

    def remarks(self, poison: Records | None) -> Remarks:
        return Remarks()

    def scene(self, poison: Records) -> Scene | None:
        return None


class Family(ABC):
    """A kind of detector, bound to one detector and its training data."""

    name: ClassVar[str]
    builders: ClassVar[Mapping[str, "Builder"]] = {}
    """The detectors of this family that the command knows by name."""
    goals: tuple[GoalName, ...] = ("unflagged",)
    subject: Subject
    notes: tuple[str, ...] = ()
    """For the whole report: what limits the dose, and what the audit cannot say."""
    libraries: tuple[str, ...] = ()
    """Packages beyond scikit-learn whose versions the report records."""
    scaling: Refitting | None = None
    """For preprocessing that is not in a scikit-learn Pipeline, and so cannot be read from one."""

    @abstractmethod
    def __init__(self, detector: Any, training: Training, seed: int) -> None: ...

    @classmethod
    @abstractmethod
    def handles(cls, detector: Any, training: Training) -> bool:
        """The first registered family that says yes gets the audit."""

    @abstractmethod
    def case(self, question: Question) -> Case: ...

    def alerts(self, threat: Threat) -> tuple[str, ...]:
        """Weaknesses, seen on the real detector, that lie outside the threat but undo its doses."""
        return ()

    def check(self, goal: GoalName, cluster: int | None, threat: Threat) -> None:  # noqa: B027
        """Raise an InputError, before any work, for a request that this family cannot serve."""


class Builder(Protocol):
    """Makes a built-in detector's last step."""

    def __call__(
        self, given: Mapping[str, Parameter], features: Floats, false_alarms: float, seed: int
    ) -> tuple[Any, dict[str, Parameter]]:
        """The unfitted estimator, and the parameters picked for the preprocessed `features`."""
