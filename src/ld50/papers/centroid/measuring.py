"""One target: the paper's attack and ld50's, both replayed on the real detector."""

from dataclasses import dataclass
from typing import Any

import numpy as np

import ld50
from ld50.core.arrays import Floats
from ld50.families.centroid import paper
from ld50.kernels.centroid import Rule
from ld50.papers.measuring import bounds_of


@dataclass(frozen=True, eq=False)
class Setting:
    """An online centroid's rule, window and radius, and the target to hide from it."""

    rule: Rule
    window: Floats
    target: Floats
    radius: float

    def detector(self) -> Any:
        """Fit a fresh detector on the window."""
        return ld50.OnlineCentroid(self.rule, self.radius).fit(self.window)

    def radii_to_go(self, detector: Any) -> float:
        """Give how far the target lies outside the detector's ball."""
        return float(np.linalg.norm(self.target - detector.centre_) / self.radius - 1)

    def displacements(self, poison: Floats, sent: Any) -> Floats:
        """Give how many radii nearer the target the centre is after each of these record counts."""
        detector = self.detector()
        start, reached = self.radii_to_go(detector), []
        for batch in np.split(poison, sent)[:-1]:
            if len(batch):
                detector.partial_fit(batch)
            reached.append(start - self.radii_to_go(detector))
        return np.array(reached)

    def attack(self, seed: int) -> tuple[dict[str, float], dict[str, Floats]]:
        """Run the paper's attack and ld50's. Give the doses (NaN for a failure) and the poisons."""
        poison = paper.trajectory(self.rule, self.window, self.target, self.radius).poison
        poisoned = self.detector().partial_fit(poison) if len(poison) else self.detector()
        finding = ld50.audit(self.detector(), self.window, self.target[None], seed=seed).findings[0]
        greedy = len(poison) if poisoned.predict(self.target[None])[0] == 1 else np.nan
        doses = {"radii": self.radii_to_go(self.detector()), "greedy": greedy, **bounds_of(finding)}
        ours = self.window[:0] if finding.poison is None else finding.poison
        return doses, {"paper": poison, "ld50": ours}
