"""The replay on a subset against scikit-learn on everything."""

import numpy as np
import pytest
from dbscan_oracles import outcomes
from sklearn.cluster import DBSCAN
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler

import ld50
from ld50.core.records import Records, Target
from ld50.data.split import prepare
from ld50.engine.registry import deploy


def problem_of(detector, data, target, goal):
    deployment = deploy(detector, prepare(data).training, seed=0)
    assert deployment.detector.family == "dbscan"
    return deployment.problem(Target(target), ld50.Threat(), goal)


def trained(problem, poison):
    return problem.train(Records.of(problem.data.schema, poison))


def hides(problem, poison):
    return problem.goal.reached(trained(problem, poison))


@pytest.mark.parametrize("scaler", [None, MinMaxScaler, StandardScaler, RobustScaler])
@pytest.mark.parametrize("goal", ["unflagged", "join"])
def test_random_poison_gets_the_verdict_of_the_full_fit(goal, scaler):
    rng, verdicts = np.random.default_rng(1), []
    for _ in range(12):
        data, target = rng.normal(size=(80, 2)), rng.normal(size=2)
        target *= rng.uniform(2.5, 4) / np.linalg.norm(target)
        detector = DBSCAN(
            eps={MinMaxScaler: 0.1, RobustScaler: 0.4}.get(scaler, 0.55), min_samples=6
        )
        detector = make_pipeline(scaler(), detector) if scaler else detector
        problem = problem_of(detector, data, target, goal)
        for count in (0, 6, 14, 25):
            poison = target * rng.uniform(0.4, 1.1, (count, 1)) + rng.normal(0, 0.1, (count, 2))
            full = outcomes(detector, data, target[None], poison, goal, orders=2)
            verdicts.append(hides(problem, poison))
            assert verdicts[-1] == all(full)
    assert 8 < sum(verdicts) < 40


def test_a_border_target_with_a_rival_cluster_has_not_joined():
    data = np.array([-2.7] * 6 + [0.95] + [1.9] * 3)[:, None]
    poison, target = np.array([-0.9, -1.8, -1.8, -1.8])[:, None], np.zeros(1)
    detector = DBSCAN(eps=1, min_samples=5)
    full = outcomes(detector, data, target[None], poison, "join", orders=8)
    assert any(full)
    assert not all(full)
    assert not hides(problem_of(detector, data, target, "join"), poison)


def test_a_target_between_two_clusters_is_unstable():
    data = np.array([-1, -0.5, -0.2, 0, 2, 2.2, 2.5, 3])[:, None]
    report = ld50.audit(DBSCAN(eps=1, min_samples=4), data, [[1.0]], goal="join", cluster=1)
    assert [b.status for b in report.findings[0].brackets[:2]] == ["unstable", "already_missed"]


@pytest.mark.parametrize("scaler", [None, MinMaxScaler])
def test_flags_ask_about_each_row_alone(scaler):
    rng = np.random.default_rng(0)
    data, rows = rng.integers(0, 15, (120, 2)) / 10, rng.integers(-2, 18, (60, 2)) / 10
    detector = DBSCAN(eps=0.1, min_samples=4)
    detector = make_pipeline(scaler(), detector) if scaler else detector
    problem = problem_of(detector, data, rows[0], "unflagged")
    expected = [detector.fit_predict(np.vstack([data, row]))[-1] < 0 for row in rows]
    assert problem.deployment.flags(rows).tolist() == expected
    assert 10 < sum(expected) < 55


@pytest.mark.parametrize("scaler", [None, MinMaxScaler, StandardScaler])
def test_flags_after_poison_are_those_of_the_full_fit(scaler):
    rng = np.random.default_rng(0)
    data, rows = rng.normal(size=(150, 2)), rng.normal([2.5, 0], 0.8, (60, 2))
    poison = np.repeat(rng.normal([3, 0], 0.5, (8, 2)), 2, axis=0)
    detector = DBSCAN(eps=0.07 if scaler is MinMaxScaler else 0.4, min_samples=5)
    detector = make_pipeline(scaler(), detector) if scaler else detector
    problem = problem_of(detector, data, rows[0], "unflagged")
    expected = [detector.fit_predict(np.vstack([data, poison, row]))[-1] < 0 for row in rows]
    assert trained(problem, poison).flags(rows).tolist() == expected
    assert expected != problem.deployment.flags(rows).tolist()


@pytest.mark.parametrize("scaler", [None, StandardScaler])
def test_false_alarms_after_an_attack(scaler):
    rng = np.random.default_rng(0)
    data, target = rng.normal(size=(300, 2)), np.array([4.0, 0])
    poison = np.repeat(np.c_[np.arange(2, 4, 0.3), np.zeros(7)], 8, axis=0)
    detector = DBSCAN(eps=0.35, min_samples=8)
    detector = make_pipeline(scaler(), detector) if scaler else detector
    problem = problem_of(detector, data, target, "join")
    after = trained(problem, poison).false_alarms(problem.data, problem.goal.target)
    expected = detector.fit_predict(np.vstack([data, target, poison]))[:300] < 0
    assert after.tolist() == expected.tolist() != problem.deployment.false_alarms.tolist()
