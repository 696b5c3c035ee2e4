"""Each family against the recorded attacker, and under a validity function."""

from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
import pytest
from pyod.models.knn import KNN
from sklearn.base import clone
from sklearn.cluster import DBSCAN
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

import ld50

RECORDED = ld50.Threat(recorded=True)


def blob(count, seed=0):
    return np.random.default_rng(seed).normal(size=(count, 2))


def finding_for(detector, data, others, target, threat=RECORDED, **settings):
    """Audit the target, with `others` as rows of another label. Checks that poison is valid."""
    labelled = np.c_[np.vstack([data, others]), np.arange(len(data) + len(others)) >= len(data)]
    report = ld50.audit(
        detector, labelled, [target], label=-1, threat=threat, compare=False, **settings
    )
    finding, known = report.findings[0], {*map(tuple, np.vstack([data, others, target]))}
    assert finding.refuted is None
    if finding.at_most and threat.recorded:
        assert {*map(tuple, finding.poison)} <= known
    if finding.at_most and threat.valid:
        assert threat.valid.function(finding.poison).all()
    return finding


def labels_of(dbscan, data, poison, target):
    return clone(dbscan).fit(np.vstack([data, *poison, target])).labels_


@pytest.mark.parametrize("seed", range(12))
def test_dbscans_dose_is_that_of_trying_every_choice_of_rows(seed):
    rng = np.random.default_rng(seed)
    data, others = rng.uniform(0, 4, (9, 2)), rng.uniform(0, 4, (3, 2))
    target, dbscan = rng.uniform(0, 4, 2), DBSCAN(eps=1.1, min_samples=5, algorithm="kd_tree")
    pool = np.vstack([data, others, target])
    near = pool[np.linalg.norm(pool - target, axis=1) <= 2.2]

    def is_hidden(poison):
        rows = np.vstack([data, *poison, target])
        close = np.linalg.norm(rows[:, None] - rows, axis=2) <= 1.1
        return (close.sum(axis=1) >= 5)[close[-1]].any()

    least = next(n for n in range(5) if any(map(is_hidden, combinations_with_replacement(near, n))))
    finding = finding_for(dbscan, data, others, target)
    assert (finding.at_least, finding.at_most) == (least, least)


def test_a_bridge_follows_the_recorded_rows_and_needs_them_all():
    data, dbscan = 0.3 * blob(60), DBSCAN(eps=0.5, min_samples=4)
    turns = np.linspace(np.pi, 0, 17)
    arc = np.c_[2 + 2 * np.cos(turns), 2 * np.sin(turns)]
    finding = finding_for(dbscan, data, arc[:-1], arc[-1], goal="join")
    labels = labels_of(dbscan, data, finding.poison, arc[-1])
    assert labels[-1] == np.median(labels[:60]) >= 0
    assert finding.at_most <= 22  # 16 hops, and every third ball lacks one
    broken = finding_for(dbscan, data, np.delete(arc[:-1], 8, axis=0), arc[-1], goal="join")
    assert broken.proof.impossible


def test_a_far_recorded_row_stretches_a_refitted_scaler():
    detector = make_pipeline(MinMaxScaler(), DBSCAN(eps=0.1, min_samples=10))
    finding = finding_for(detector, blob(200), [[900.0, 0.0]], np.array([9.0, 0.0]))
    assert finding.poison.tolist() == [[900, 0]]


@pytest.mark.parametrize("rule", ["oldest", "average", "random", "nearest", "infinite"])
def test_the_centroid_follows_recorded_rows_up_to_a_gap(rule):
    centroid = ld50.OnlineCentroid(rule, radius=3.0, random_state=0)
    data, target = blob(50), np.array([7.0, 0.0])
    steps = np.c_[np.linspace(1, 6.5, 300), blob(300, 1)[:, 0]]
    finding = finding_for(centroid, data, steps, target)
    assert clone(centroid).fit(data).partial_fit(finding.poison).predict([target]) == 1
    free = finding_for(centroid, data, steps, target, ld50.Threat())
    assert finding.at_least <= finding.at_most <= (4 if rule == "nearest" else 1.3) * free.at_most
    assert finding_for(centroid, data, [[6.8, 1.0]], target).proof.impossible


def test_a_vote_needs_recorded_rows_in_most_partitions():
    vote = ld50.Partitioned(DBSCAN(eps=1.0, min_samples=4), partitions=5)
    data, target = blob(300), np.array([8.0, 0.0])
    assert finding_for(vote, data, [[20.0, 20.0]], target).proof.impossible
    finding = finding_for(vote, data, target + 0.1 * blob(40), target)
    assert finding.at_least == finding.at_most == 9
    assert clone(vote).fit(np.vstack([data, finding.poison])).predict([target]) == 1


@pytest.mark.parametrize("limit", [{"recorded": True}, {"valid": lambda t: t["host"] != "h0"}])
def test_a_vote_by_source_is_attacked_from_sources_that_are_allowed(limit):
    rows = np.vstack([blob(300), [8, 0] + 0.1 * blob(20)])
    table = pd.DataFrame(rows, columns=["x", "y"]).assign(
        host=[f"h{n % 20}" for n in range(320)], attack=np.arange(320) >= 300
    )
    vote = ld50.Partitioned(DBSCAN(eps=1.0, min_samples=4), partitions=3, by="host")
    threat, data = ld50.Threat(**limit), table.drop(columns="attack")
    report = ld50.audit(vote, table, data[-1:], label="attack", threat=threat, compare=False)
    poison = report.findings[0].poison
    assert len(poison) == report.ld50_at_least == 6
    assert len(poison.merge(data)) == 6 if threat.recorded else "h0" not in {*poison["host"]}
    assert clone(vote).fit(pd.concat([data[:300], poison])).predict(data[-1:]) == 1


def test_a_range_check_leaves_the_recorded_rows_that_pass_it():
    checked = ld50.RangeChecked(DBSCAN(eps=0.5, min_samples=6), {0: (-9, 9), 1: (-9, 9)})
    finding = finding_for(checked, blob(200), [[900.0, 0.0]], np.array([8.0, 0.0]))
    assert finding.at_least == finding.at_most == 5


def test_a_gated_detector_is_walked_along_a_winding_trail():
    turns = np.linspace(np.pi, 0, 40)
    trail = np.c_[3 + 3 * np.cos(turns), 3 * np.sin(turns)]
    gated = ld50.Retrained(KNN(n_neighbors=1, contamination=0.02))
    threat = ld50.Threat(recorded=True, budget=30)
    finding = finding_for(gated, blob(100), trail[:-1], trail[-1], threat)
    assert finding.routes[0].name == "walk"
    assert finding.status == "evadable"


def test_with_no_row_to_send_it_is_proved_impossible():
    threat = ld50.Threat(recorded=True, ranges={0: (50, 60)})
    assert finding_for(KNN(), blob(50), [[5.0, 5.0]], np.array([8.0, 0.0]), threat).proof.impossible


def with_total(rows):
    return np.c_[rows, np.sum(rows, axis=1)]


@pytest.mark.parametrize(
    ("detector", "goal"),
    [
        (DBSCAN(eps=9, min_samples=6), "join"),
        (make_pipeline(MinMaxScaler(), DBSCAN(eps=0.12, min_samples=6)), "unflagged"),
        (ld50.OnlineCentroid("oldest", radius=45), "unflagged"),
        (ld50.LeashedCentroid(radius=45), "unflagged"),
        (ld50.Partitioned(DBSCAN(eps=20, min_samples=4), partitions=3), "unflagged"),
        (ld50.RangeChecked(DBSCAN(eps=9, min_samples=6), {0: (0, 500)}), "join"),
        (ld50.Retrained(DBSCAN(eps=20, min_samples=3)), "unflagged"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_an_equation_between_columns_costs_the_attacker_little(detector, goal):
    """The rule holds on a plane with whole numbers, which no straight line keeps to."""
    data = with_total((100 + 10 * blob(80)).round()).astype(int)
    others, target = with_total([[160, 90]]), with_total([[161, 107]])[0]
    threat = ld50.Threat(valid=lambda rows: rows[:, 0] + rows[:, 1] == rows[:, 2])
    ruled, free = (
        finding_for(detector, data, others, target, each, goal=goal).at_most
        for each in (threat, ld50.Threat())
    )
    assert ruled <= 1.5 * free + 1
