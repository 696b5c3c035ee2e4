"""What the attacker wants of a trained detector."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from ld50.core.arrays import Mask
from ld50.core.contract import Model
from ld50.core.groups import Group
from ld50.core.records import Target
from ld50.core.threat import GoalName

_FIRST_ASKED = 64
_SCORED, _SCORED_APART = 512, 8
"""A group's margin rests on at most so many of its rows."""


@dataclass(frozen=True, eq=False)
class Goal(ABC):
    """A state of the trained detector that the attacker wants for a target."""

    name: ClassVar[GoalName]
    target: Target

    @abstractmethod
    def reached(self, model: Model) -> bool:
        """Say whether the model gives the attacker what they want."""

    def margin(self, model: Model) -> float | None:
        """Say how far the model is from that, if it has scores. It only guides searches."""
        return model.margin(self.target)

    def abridged(self) -> Self:
        """Give a goal much like this one that is quicker to ask about, to rehearse attacks on."""
        return self


@dataclass(frozen=True, eq=False)
class Unflagged(Goal):
    """The target is no longer flagged."""

    name = "unflagged"

    def reached(self, model: Model) -> bool:
        return model.passes(self.target)


@dataclass(frozen=True, eq=False)
class Join(Goal):
    """The target shares a cluster with the core points of a clean cluster."""

    name = "join"
    cluster: int | None = None
    """The clean cluster to reach, or None for any."""

    def reached(self, model: Model) -> bool:
        return model.joins(self.target, self.cluster)


@dataclass(frozen=True, eq=False)
class GroupUnflagged(Goal):
    """A share of a group's rows is no longer flagged."""

    name: ClassVar[GoalName] = "unflagged"
    target: Group

    def reached(self, model: Model) -> bool:
        """Ask about the rows with the highest scores first, and stop once the answer is sure."""
        group = self.target
        to_hide, spare, start = group.needed, group.size - group.needed, 0
        block = max(_FIRST_ASKED, 2 * int(np.searchsorted(np.cumsum(group.counts), spare + 1)))
        while to_hide > 0 and spare >= 0:
            part = group.part(slice(start, start + (1 if self.asks_apart else block)))
            hidden = int(part.counts[self.hidden(model, part)].sum())
            to_hide, spare = to_hide - hidden, spare - (part.size - hidden)
            start, block = start + len(part.judged), len(group.judged)
        return to_hide <= 0

    def margin(self, model: Model) -> float | None:
        """Give the margin of the row that decides: the last that must be hidden."""
        group = self.target.abridged(_SCORED_APART if self.target.asked_apart else _SCORED)
        if not group.size or (margins := model.group_margins(group)) is None:
            return None
        order = np.argsort(margins)
        shares = np.cumsum(group.counts[order]) / group.size
        return float(margins[order[np.searchsorted(shares, group.hide * (1 - 1e-12))]])

    def abridged(self) -> Self:
        return replace(self, target=self.target.abridged(_SCORED))

    @property
    def asks_apart(self) -> bool:
        """Whether each row costs a question of its own."""
        return self.target.asked_apart

    def hidden(self, model: Model, part: Group) -> Mask:
        """Say which judged rows of some part of the group are as the attacker wants them."""
        return ~model.group_flags(part)


@dataclass(frozen=True, eq=False)
class GroupJoin(GroupUnflagged):
    """A share of a group's rows shares a cluster with the core points of a clean cluster."""

    name = "join"
    cluster: int | None = None

    @property
    def asks_apart(self) -> bool:
        return True

    def hidden(self, model: Model, part: Group) -> Mask:
        rows = (part.part(slice(place, place + 1)) for place in range(len(part.judged)))
        return np.array([model.joins(row, self.cluster) for row in rows], bool)


def goal_for(target: Target, name: GoalName = "unflagged", cluster: int | None = None) -> Goal:
    """Make the goal of this name for a record or a group. A group of one row is that record."""
    if isinstance(target, Group) and not len(target.all_rows) == target.size == 1:
        return GroupJoin(target, cluster) if name == "join" else GroupUnflagged(target)
    record = Target(target.row, target.name, target.position, target.label, target.in_training)
    record = record if isinstance(target, Group) else target
    return Join(record, cluster) if name == "join" else Unflagged(record)
