"""What the attacker wants of a trained detector."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from ld50.core.contract import Model
from ld50.core.records import Target
from ld50.core.threat import GoalName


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
