"""What the attacker wants and what they may send."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from ld50.core.base_models import Settings
from ld50.core.validity_function import ValidityFunction

GoalName = Literal["unflagged", "join"]
Attacker = Literal["recorded", "in_range", "any_value"]
"""The three attackers that an audit compares, narrowest first."""
Unit = Literal["records", "sources", "periods"]
"""What a dose counts."""
ColumnName = Annotated[str, BeforeValidator(str)]

PLANNED_BUDGET = 100_000
FEW_RECORDS = 256
"""A search by refits tries at least so many, however small the data."""


class Threat(Settings):
    """What the attacker may send. By default, any value of each column's type.

    Columns go by name, or for arrays by position from 0.

    >>> Threat(in_range=True, fixed=["port"], duplicates=False).describe()
    'in range, fixed port, no duplicates'
    """

    recorded: bool = False
    """Poison only repeats rows of the data, of any label, or the targets."""
    in_range: bool = False
    """Poison stays within each column's range in the training data."""
    ranges: dict[ColumnName, tuple[float | None, float | None]] = Field(default_factory=dict)
    """Closed limits for a column. A side that is left empty, or None, is open."""
    integers: tuple[ColumnName, ...] = ()
    """Float columns that take whole numbers only."""
    fixed: tuple[ColumnName, ...] = ()
    """Columns in which poison has the target's own value."""
    valid: ValidityFunction | None = None
    """Your function for rules across columns. Given a table, it says which rows are valid."""
    duplicates: bool = True
    """Whether a poison record may repeat another, the target or a training row."""
    share: float = Field(default=1.0, gt=0, le=1)
    """The attacker's share of a stream. The rest is drawn from the training data."""
    silent: bool = False
    """Over time: poison raises no alarm that the clean history does not raise."""
    add_only: bool = False
    """For a series: a sample can only be raised, as by adding load."""
    max_change: float | None = Field(default=None, gt=0)
    """For a series: the most by which one sample can change, in the metric's units."""
    per_period: int | None = Field(default=None, ge=1)
    """Over time: the most records in one period."""
    per_source: int | None = Field(default=None, ge=1)
    """Over time: the most records from one source."""
    budget: int | None = Field(default=None, ge=1)
    """The most records to try. By default as many as the data has rows, or more."""

    @field_validator("integers", "fixed", mode="before")
    @classmethod
    def _allow_one_name(cls, names: Any) -> Any:
        return [names] if isinstance(names, str | int) else names

    @field_validator("ranges", mode="before")
    @classmethod
    def _open_infinite_sides(cls, ranges: Any) -> Any:
        if not isinstance(ranges, dict) or not all(_is_pair(pair) for pair in ranges.values()):
            raise ValueError("give each column a pair (least, greatest)")
        infinity = float("inf")
        return {
            name: (None if low == -infinity else low, None if high == infinity else high)
            for name, (low, high) in ranges.items()
        }

    @model_validator(mode="after")
    def _check_ranges(self) -> Self:
        for name, (low, high) in self.ranges.items():
            if low is not None and high is not None and low > high:
                raise ValueError(f'the range of column "{name}" runs backwards, {low} to {high}')
        return self

    @property
    def planned_budget(self) -> int:
        """The most records that a route which needs no refits may use."""
        return self.budget or PLANNED_BUDGET

    @property
    def attacker(self) -> Attacker:
        """Which of the three attackers this is."""
        return "recorded" if self.recorded else "in_range" if self.in_range else "any_value"

    def narrower(self) -> list[Self]:
        """List the narrower attackers, each with this one's other limits, narrowest first.

        All that they may send, this one may too. A recorded row can be out of range, so that
        does not hold between them.

        >>> [threat.describe() for threat in Threat(fixed=["port"]).narrower()]
        ['recorded, fixed port', 'in range, fixed port']
        """
        limits = {"recorded": [], "in_range": ["recorded"], "any_value": ["recorded", "in_range"]}
        return [self.model_copy(update={limit: True}) for limit in limits[self.attacker]]

    def describe(self) -> str:
        """Sum up the limits in a few words."""
        parts = ["recorded"] * self.recorded + ["in range"] * self.in_range or ["any value"]
        for title, names in (
            ("bounded", self.ranges),
            ("whole", self.integers),
            ("fixed", self.fixed),
        ):
            if names:
                listed = " ".join(names) if len(names) <= 4 else f"{len(names)} columns"
                parts.append(f"{title} {listed}")
        if self.valid:
            parts.append(f"valid by {self.valid.name}")
        if not self.duplicates:
            parts.append("no duplicates")
        if self.share < 1:
            parts.append(f"{100 * self.share:.3g}% of the traffic")
        parts += ["silent"] * self.silent + ["add only"] * self.add_only
        if self.max_change:
            parts.append(f"changes up to {self.max_change:g}")
        caps = {"period": self.per_period, "source": self.per_source}
        parts += [f"{cap:,} a {name}" for name, cap in caps.items() if cap]
        return ", ".join(parts)


def _is_pair(value: Any) -> bool:
    return hasattr(value, "__len__") and len(value) == 2
