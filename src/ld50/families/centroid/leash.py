"""The adapter of `LeashedCentroid`, the attack on it, and its lower bound.

Claim. After T records the centre has moved at most min(T/N, leash + T/(slowness·N)) radii.

Assumptions. No benign record arrives. The attacker may take any time, so `rate` adds nothing.

Argument. A record moves the anchor by at most 1/(slowness·N), and the centre stays within the leash
of it. It moves the centre by at most 1/N, and the leash only draws that toward the slower anchor.
"""

from typing import Any

import numpy as np

from ld50.core.contract import Attack, Proof
from ld50.core.evaluator import Evaluator
from ld50.core.problem import Problem
from ld50.core.records import Records
from ld50.core.results.findings import Bound, Figure, Remarks
from ld50.estimators.leashed_centroid import LeashedCentroid
from ld50.families.centroid.attack.adaptive_push import push_routes
from ld50.families.centroid.detector import (
    CentroidDetector,
    CentroidPlugin,
    target_features,
    traffic_of,
)

_ROUNDING = 1e-9


class LeashDetector(CentroidDetector):
    """Runs a `LeashedCentroid`, for an attacker who keeps within its rate."""

    family = "leashed centroid"
    estimator_class = LeashedCentroid
    notes = (
        "The detector learns from rejected records too, so copies of the target pull at full "
        "strength. The attacker is patient: a rate costs them time, not records.",
    )

    def examine_centroid(self, centroid: Any) -> None:
        # Records that arrive no faster than `rate` meet the detector that has none.
        self.rate, centroid.rate = centroid.rate, None


class LeashAttack(CentroidPlugin, Attack):
    """Pulls the centre with copies of the target, or with the records that pull hardest."""

    detector_class = LeashDetector
    is_final = True

    def run(self, evaluator: Evaluator) -> None:
        least, limit = evaluator.problem.at_least, evaluator.limit
        if least > limit:
            evaluator.offer("push", None, "not tried: the proof rules it out", searched=limit)
        else:
            push_routes(evaluator, least, gated=False)

    def remarks(self, problem: Problem, poison: Records | None) -> Remarks:
        assert isinstance(problem.detector, LeashDetector)
        if not poison or problem.detector.rate is None:
            return Remarks()
        seconds = traffic_of(problem).length(len(poison)) / problem.detector.rate
        label = "seconds that the attack takes at the stated rate"
        return Remarks({"seconds": Figure(label=label, value=seconds, unit="number")})


class LeashProof(CentroidPlugin, Proof):
    """Bounds the dose by how slowly the anchor moves."""

    detector_class = LeashDetector

    def bound(self, problem: Problem, enough: int | None) -> Bound | None:
        if problem.threat.share < 1 or not problem.detector.clean.traits.repeatable:
            return None
        centroid = problem.detector.clean.centroid
        centre, radius = centroid.centre_, centroid.radius_
        radii = np.linalg.norm(target_features(problem) - centre) / radius - 1
        radii -= _ROUNDING * (1 + radii + np.linalg.norm(centre) / radius)
        least = centroid.window_.capacity * max(radii, centroid.slowness * (radii - centroid.leash))
        return Bound(
            name="leash",
            at_least=int(np.ceil(min(least, problem.threat.planned_budget + 1))),
            assumptions=("no benign record arrives", "the preprocessing stays as it was fitted"),
        )
