"""An audit stops refining a proof at the best attack's size, which would hide a false one."""

import numpy as np
from sklearn.cluster import DBSCAN

from ld50.engine.prepare import plan_audit


def clumps_on_the_way(rng, alpha):
    """A cluster, and noise rows in tempting clumps between it and the targets."""
    width = rng.choice([2, 3, 5])
    way, rows = np.eye(width)[0] * rng.choice([5, 9, 20]), [rng.normal(size=(300, width)) * 0.4]
    for _ in range(rng.integers(2, 14)):
        centre = way * rng.uniform(0.2, 1.1) + rng.normal(size=width) * rng.choice([0.3, 1.2])
        spread = rng.choice([0, 0.1, 0.4])
        rows.append(centre + rng.normal(size=(rng.integers(1, alpha), width)) * spread)
    return np.vstack(rows), way * rng.uniform(0.6, 1, (3, 1)) + rng.normal(size=(3, width))


def test_asked_for_more_than_an_attack_costs_the_proof_does_not_get_there():
    raised = 0
    for seed in range(12):
        rng = np.random.default_rng(seed)
        alpha = int(rng.choice([4, 8, 15, 30]))
        data, targets = clumps_on_the_way(rng, alpha)
        plan = plan_audit(DBSCAN(1, min_samples=alpha), data, targets, goal="join", compare=False)
        for target in plan.targets:
            if at_most := plan.solver.finding(target).at_most:
                problem = plan.solver.problem(target, "join", plan.report.threat)
                refined = problem.bound(at_most + 5).at_least
                assert refined <= at_most
                raised += refined > problem.bound(None).at_least
    assert raised >= 3
