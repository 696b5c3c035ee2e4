"""An attack along a history: its size in each unit, and what happens in each period."""

from pydantic import Field

from ld50.core.base_models import Stored


class Step(Stored):
    """One period of an attack."""

    start: str
    sent: int
    """The records of poison."""
    flagged: int
    """Those of them that raise an alarm."""
    new_alarms: int
    """Alarms on real rows that the clean history does not raise."""
    hidden: bool
    """Whether the target would pass if it struck in this period."""
    margin: float | None
    """Its margin then, if the detector has scores."""


class Timeline(Stored):
    """An attack from its first poison, through the strike, until the target is flagged again."""

    records: int
    sources: int | None
    """None if the history has no column of sources."""
    periods: int
    """Those in which poison is sent."""
    steps: tuple[Step, ...] = Field(min_length=1)
    strike: int = Field(ge=0)
    """The place among the steps of the period in which the target strikes, or a group ends."""

    @property
    def alarms(self) -> int:
        """The alarms that the attack causes before the strike, on poison or on real rows."""
        return sum(step.flagged + step.new_alarms for step in self.steps[: self.strike])

    @property
    def stays_hidden(self) -> int:
        """The periods after the strike in which the target would still pass, as far as replayed."""
        return sum(step.hidden for step in self.steps[self.strike + 1 :])
