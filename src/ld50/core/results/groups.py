"""What a report says of a group of records, beyond its dose."""

from pydantic import Field

from ld50.core.base_models import Stored
from ld50.core.results.stored_records import StoredRecords
from ld50.core.schema import Cell


class GroupInfo(Stored):
    """The rows of one group, and how many of them the poison must hide."""

    name: Cell | None
    """None for a row that has no group, and so stands alone."""
    rows: int
    examined: int
    """The rows that the detector was asked about: all, or a sample if each takes a pass."""
    flagged: int
    """Those of them that it flags with no poison."""
    needed: int
    """The flagged rows that must be hidden."""
    records: StoredRecords | None = None
    """The rows themselves, if they were given as targets."""
    positions: tuple[int, ...] = ()
    """Their positions among the targets."""

    @property
    def recall(self) -> float:
        """The share of the rows that are flagged with no poison."""
        return self.flagged / max(self.examined, 1)


class RecallPoint(Stored):
    """The share of the held-out rows that are still flagged after `dose` records."""

    dose: int
    recall: float
    low: float
    high: float
    """A 95% interval for the sampling of those rows, widened to hold each retrain's recall."""


class RecallCurve(Stored):
    """Recall against poison, on one half of a group, for an attack planned on the other half."""

    held_out: int
    """The rows behind each recall, flagged or not."""
    route: str
    dose: int | None
    """The records that reached the goal on the planned half. None if no attack did."""
    retrains: int
    """The fits behind each recall: several, with other seeds, for a random detector."""
    points: tuple[RecallPoint, ...] = Field(min_length=2)
    """By dose, from 0."""

    @property
    def at_dose(self) -> RecallPoint:
        """The point for the planned attack, or else for the most records that were tried."""
        return next((point for point in self.points if point.dose == self.dose), self.points[-1])
