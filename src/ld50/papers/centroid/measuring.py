"""One target: the paper's attack and ld50's, both replayed on the real detector."""

from dataclasses import dataclass
from typing import Any

import numpy as np

import ld50
from ld50.core.arrays import Floats
from ld50.families.centroid import paper
from ld50.kernels.centroid import Rule


@dataclass(frozen=True, eq=False)
class Setting:
    rule: Rule
    window: Floats
    target: Floats
    radius: float

    def detector(self) -> Any:
        return ld50.OnlineCentroid(self.rule, self.radius).fit(self.window)

    def radii_to_go(self, detector: Any) -> float:
        return float(np.linalg.norm(self.target - detector.centre_) / self.radius - 1)

    def displacements(self, poison: Floats, sent: Any) -> Floats:
        """How many radii nearer to the target the centre is after each of these record counts."""
        detector = self.detector()
        start, reached = self.radii_to_go(detector), []
        for batch in np.split(poison, sent)[:-1]:
            if len(batch):
                detector.partial_fit(batch)
            reached.append(start - self.radii_to_go(detector))
        return np.array(reached)


@dataclass(frozen=True, eq=False)
class Attacks:
    papers_poison: Floats
    ld50s_poison: Floats
    doses: dict[str, float]
    """In records. An attack that did not hide the target has none."""


def attack(setting: Setting, seed: int) -> Attacks:
    rule, window, target, radius = setting.rule, setting.window, setting.target, setting.radius
    poison = paper.trajectory(rule, window, target, radius).poison
    poisoned = setting.detector().partial_fit(poison) if len(poison) else setting.detector()
    finding = ld50.audit(setting.detector(), window, target[None], seed=seed).findings[0]
    doses = {
        "radii": setting.radii_to_go(setting.detector()),
        "greedy": len(poison) if poisoned.predict(target[None])[0] == 1 else np.nan,
        "at_least": finding.at_least,
        "at_most": np.nan if finding.at_most is None else finding.at_most,
    }
    return Attacks(poison, window[:0] if finding.poison is None else finding.poison, doses)
