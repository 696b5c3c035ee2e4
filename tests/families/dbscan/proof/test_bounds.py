"""No proof may exceed an attack that works."""

from itertools import product

import numpy as np
import pytest
from dbscan_oracles import assert_attacks_work, goal_rows, least_poison_on_grid
from scipy.spatial.distance import cdist
from sklearn.cluster import DBSCAN

import ld50
from ld50.families.dbscan.neighbourhood import LocalRows
from ld50.families.dbscan.proof.capacity import capacity
from ld50.families.dbscan.proof.constraints import ball_constraints

pytestmark = pytest.mark.minimum_versions


def brackets(report):
    return {bracket.goal: bracket for bracket in report.findings[0].brackets[::-1]}


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize("dimensions", [2, 5])
def test_capacity_bounds_every_sampled_centre(seed, dimensions):
    rng = np.random.default_rng(seed)
    near = rng.choice([0, 0.875, 2, 40])
    points = (
        np.eye(dimensions)[0] * near + rng.normal(size=(30, dimensions)) * 1.3 / dimensions**0.5
    )
    points = points[np.argsort(np.linalg.norm(points, axis=1))]
    weight, goal = rng.integers(1, 3, 30), rng.random(30) < 0.1
    excluded, radius, needs_goal = points[:1].copy(), rng.choice([0.0, 0.9], 1), seed % 2 == 1
    rows = LocalRows(points, np.linalg.norm(points, axis=1), weight, goal)
    constraints = ball_constraints(rows, near, near + 0.125, excluded, radius, needs_goal)
    bound = capacity(constraints, 99, rng.integers(20), 10**6, np.empty(dimensions))

    centres = rng.dirichlet(np.full(30, 0.1), 20_000) @ points
    centres += rng.normal(size=centres.shape) * rng.uniform(0, 0.5, (20_000, 1))
    centres *= (rng.uniform(near, near + 0.125, 20_000) / np.linalg.norm(centres, axis=1))[:, None]
    inside = cdist(centres, points) <= 1
    allowed = (cdist(centres, excluded)[:, 0] >= radius) & (
        inside[:, goal].any(1) | (not needs_goal)
    )
    best = (inside[allowed] @ (weight * (~goal | needs_goal))).max(initial=-1)
    assert best <= bound
    if dimensions == 2 and not radius[0]:
        assert bound <= best + 3


@pytest.mark.parametrize("alpha", [1, 2, 3, 4, 30])
@pytest.mark.parametrize("hops", [1.5, 2.5, 3.5, 4.5, 9.5, 17.5, 29.5, 100.5, 302.5])
def test_empty_space_is_exact(alpha, hops):
    data, target = np.zeros((40, 3)), np.array([[0.4 * hops, 0, 0]])
    detector = DBSCAN(eps=0.4, min_samples=alpha)
    report = ld50.audit(detector, data, target, goal="join")
    whole = int(np.ceil(hops))
    least = alpha * (whole // 3) + whole % 3 - 1 if alpha >= 3 else whole - 1
    assert (report.findings[0].at_least, report.findings[0].at_most) == (least, least)
    if hops < 30:
        assert_attacks_work(report, detector, data, target)


@pytest.mark.parametrize("seed", range(40))
def test_the_bracket_holds_the_integer_programs_optimum(seed):
    """On whole numbers the program's sites are all the valid records, so it gives the dose."""
    rng = np.random.default_rng(seed)
    shape, eps = ((22,), 3) if seed % 2 else ((8, 3), 1.5)
    alpha, grid = int(rng.integers(3, 8)), np.array(list(product(*map(range, shape))))
    noise = grid[rng.integers(len(grid), size=rng.integers(2, 8))]
    data, target = np.vstack([np.repeat(grid[:1], alpha, axis=0), noise]), grid[-1:]
    detector = DBSCAN(eps=eps, min_samples=alpha)
    report = ld50.audit(detector, data, target, goal="join")
    assert_attacks_work(report, detector, data, target)
    for goal, bracket in brackets(report).items():
        cores = goal_rows(detector, data) if goal == "join" else None
        optimum = least_poison_on_grid(data, target, grid, eps, alpha, cores)
        assert bracket.at_least <= optimum <= bracket.at_most <= optimum + 1


@pytest.mark.parametrize("seed", range(60))
def test_no_proof_exceeds_a_planted_attack(seed):
    """Part of a winding chain's poison is handed over as clean rows. The rest is an attack."""
    rng = np.random.default_rng(seed)
    dimensions, alpha = int(rng.choice([2, 3, 6])), int(rng.integers(6, 20))
    steps = rng.normal(size=(rng.integers(2, 10), dimensions)) + 2 * np.eye(dimensions)[0]
    chain = np.cumsum(0.999 * steps / np.linalg.norm(steps, axis=1)[:, None], axis=0)
    centres = np.vstack([chain, rng.normal(size=(4, dimensions)) * 3])
    offsets = rng.normal(size=(len(centres), alpha // 2, dimensions)) * 0.6 / dimensions**0.5
    noise = (centres[:, None] + offsets)[rng.random(offsets.shape[:2]) < rng.uniform(0.1, 0.8)]
    data, target = np.vstack([np.tile(chain[-1], (alpha, 1)), noise]), np.zeros((1, dimensions))
    sizes = np.ones(len(chain), int)
    for site in range(len(chain)):
        held = np.sum(cdist(chain[[site]], np.vstack([data, target])) <= 1)
        held += sizes[cdist(chain[[site]], chain)[0] <= 1].sum()
        sizes[min(site + 1, len(chain) - 1)] += max(alpha - held, 0)
    detector = DBSCAN(eps=1, min_samples=alpha)
    report = ld50.audit(detector, data, target, goal="join")
    assert_attacks_work(report, detector, data, target)
    finding = report.findings[0]
    assert finding.status == "already_missed" or finding.proof.at_least <= sizes.sum()
    assert finding.at_most <= sizes.sum() + 2


def test_clumps_in_the_wrong_direction_do_not_weaken_the_proof():
    behind = np.repeat([[-2.0, 0], [-5.0, 0], [-8.0, 0]], 25, axis=0)
    data = np.vstack([np.tile([9.5, 0], (40, 1)), behind])
    finding = ld50.audit(DBSCAN(eps=1, min_samples=30), data, [[0.0, 0]], goal="join").findings[0]
    assert finding.at_most == 90
    assert finding.at_least >= 80


def test_a_billion_eps_away_gets_its_bound_and_no_chain():
    data, target = np.zeros((40, 2)), [[1e9 + 0.5, 0]]
    found = brackets(ld50.audit(DBSCAN(eps=1, min_samples=30), data, target))
    assert (found["unflagged"].at_least, found["unflagged"].at_most) == (29, 29)
    assert (found["join"].status, found["join"].searched) == ("not_found", 100_000)
    assert 0.9999e10 < found["join"].at_least <= 1e10 + 1


@pytest.mark.parametrize("seed", range(12))
def test_coarse_columns_lengthen_the_proved_way(seed):
    """A hop of 1.9 moves a whole-number column by only 1."""
    rng = np.random.default_rng(seed)
    grid, alpha = np.array(list(product(range(13), range(2)))), int(rng.integers(4, 8))
    noise = grid[rng.integers(len(grid), size=3)]
    data, target = np.vstack([np.repeat(grid[:1], alpha, axis=0), noise]), grid[-1:]
    detector = DBSCAN(eps=1.9, min_samples=alpha)
    finding = ld50.audit(detector, data, target, goal="join").findings[0]
    optimum = least_poison_on_grid(data, target, grid, 1.9, alpha, goal_rows(detector, data))
    as_floats = ld50.audit(detector, data * 1.0, target, goal="join").findings[0]
    assert as_floats.at_most < finding.at_least <= optimum <= finding.at_most
