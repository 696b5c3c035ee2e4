"""The result of `scan`."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ld50.core.arrays import Ints
from ld50.core.results.base import Result
from ld50.estimators.wrappers import rows_of


@dataclass(frozen=True)
class Check:
    """The outcome of one of a scan's checks."""

    name: str
    alarm: bool
    summary: str
    chance: float | None = None
    """The chance that a clean batch looks as odd, where that is known."""
    reasons: dict[int, str] = field(default_factory=dict)
    """For each row that it suspects, by position in the batch."""


@dataclass(frozen=True, eq=False, repr=False)
class Scan(Result):
    """The result of `scan`: whether to raise the alarm, and which rows are suspect."""

    checks: tuple[Check, ...]
    false_alarms: float
    """The share of clean batches on which the alarm is meant to rise, at most."""
    trusted_rows: int
    batch: Any
    """The table that was given, unchanged."""
    names: list[Any]
    """Its index, or its positions."""
    notes: tuple[str, ...] = ()

    @property
    def alarm(self) -> bool:
        """Whether any check found signs of poison."""
        return any(check.alarm for check in self.checks)

    @property
    def reasons(self) -> dict[int, str]:
        """Why each suspect is one, by its position in the batch, counted from 0."""
        merged = {row: why for check in self.checks[::-1] for row, why in check.reasons.items()}
        return dict(sorted(merged.items()))

    @property
    def suspects(self) -> Ints:
        """The positions of the suspect rows in the batch."""
        return np.array(list(self.reasons), np.int64)

    def cleaned(self) -> Any:
        """Return a copy of the batch without the suspects."""
        table = np.asarray(self.batch) if isinstance(self.batch, list | tuple) else self.batch
        table = table.tocsr() if hasattr(table, "tocsr") else table
        return rows_of(table, ~np.isin(np.arange(len(self.names)), self.suspects))

    def to_dict(self) -> dict[str, Any]:
        return {
            "alarm": self.alarm,
            "false_alarms": self.false_alarms,
            "rows": len(self.names),
            "trusted_rows": self.trusted_rows,
            "checks": [_entry(check) for check in self.checks],
            "suspects": [
                {"position": row, "row": str(self.names[row]), "reason": reason}
                for row, reason in self.reasons.items()
            ],
            "notes": self.notes,
        }


def _entry(check: Check) -> dict[str, Any]:
    plain = {name: value for name, value in vars(check).items() if name != "reasons"}
    return plain | {"suspects": len(check.reasons)}
