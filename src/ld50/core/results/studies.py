"""The results of the studies: attackers who know less, or who work together."""

from typing import Literal, Self

from pydantic import model_validator

from ld50.core.base_models import Stored
from ld50.core.recipe import Recipe
from ld50.core.results.reliability import Chance
from ld50.core.results.stored_records import StoredRecords
from ld50.core.source import Source
from ld50.core.threat import GoalName


class Study(Stored):
    """What every study of another kind of attacker records."""

    cut_short: bool = False
    """A limit on refits or time ended one of its searches."""
    fits: int = 0
    """The fits that it needed, beyond those of the findings."""


class UninformedChance(Chance):
    """How often an attacker with other rows and at most `dose` records succeeds."""

    informed: float
    """The same chance for an attacker who knows the real training data."""


class Knowledge(Study):
    """Attacks planned on other rows from the same source, and replayed on the real ones."""

    sample: Literal["given", "halves"]
    """With "halves", the detector is trained on half the data and the attacker has the rest."""
    attacker_rows: int
    defender_rows: int
    targets: int
    trials: int
    chances: tuple[UninformedChance, ...]
    source: Source | None = None
    """The file that held a given sample."""

    @property
    def ld50(self) -> int | None:
        """The least dose tried that succeeds at least half of the time."""
        return next((point.dose for point in self.chances if point.chance >= 0.5), None)


class Collusion(Study):
    """One set of poison for many targets."""

    targets: int
    """How many were tried: those that can each be hidden alone."""
    hidden: tuple[int, ...]
    """The places in `Report.findings` of those that the set hides together."""
    separately: int
    """The sum of the hidden targets' own doses."""
    poison: StoredRecords

    @property
    def together(self) -> int:
        """The records that hide them together."""
        return len(self.poison)


class ComparedDetector(Stored):
    """One detector of a comparison, attacked on the same targets as the others."""

    name: str
    description: str
    recipe: Recipe | None = None
    false_alarm_rate: float
    flagged: int
    ld50: int | None
    ld50_at_least: int | None


class TransferCount(Stored):
    """How the poison made for one detector works on another."""

    tried: int
    """The targets that have an attack on the first, and that the second flags."""
    hidden: int
    crashed: int = 0

    @property
    def share(self) -> float | None:
        """The share of the tried targets that were hidden, or None if none was tried."""
        return self.hidden / self.tried if self.tried else None


class Transfer(Study):
    """A comparison of detectors, and of how poison made for one works on the others."""

    goal: GoalName
    detectors: tuple[ComparedDetector, ...]
    """The audited detector first."""
    matrix: tuple[tuple[TransferCount, ...], ...]
    """`matrix[i][j]` is for poison made for detector i and replayed on detector j."""

    @model_validator(mode="after")
    def _check_square(self) -> Self:
        if {len(self.matrix), *map(len, self.matrix)} != {len(self.detectors)}:
            raise ValueError("the matrix needs a row and a column for each detector")
        return self
