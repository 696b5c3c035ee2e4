"""A group's dose and its curve, against refits by the libraries' own calls."""

import itertools
import math

import numpy as np
import pytest
from pyod.models.ecod import ECOD
from pyod.models.knn import KNN
from refitting import FAR, Sigmas, blob, stacked
from sklearn.base import clone
from sklearn.cluster import DBSCAN
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ld50
from ld50.core.goals import goal_for
from ld50.core.groups import Group
from ld50.core.records import Records
from ld50.engine.groups.finding import halves
from ld50.engine.prepare import plan_audit

DATA = blob(200)
CLUMP = FAR + 0.25 * blob(12, seed=1)
RING = 5 * np.array([[np.cos(turn), np.sin(turn), 0] for turn in np.arange(6)])
BOX = ld50.Threat(ranges=dict.fromkeys(range(3), (-7, 7)))
RECORDED = ld50.Threat(recorded=True)
RANGES = dict.fromkeys(range(3), (-6, 6))


def one_group(detector, rows, hide=0.9, data=DATA, threat=BOX, **settings):
    settings = {"compare": False, "workers": 1, **settings}
    groups = ["attack"] * len(rows)
    report = ld50.audit(detector, data, rows, groups=groups, hide=hide, threat=threat, **settings)
    (finding,) = report.findings
    return finding


def flagged(detector, poison, rows, data=DATA):
    """A detector with no `predict` is fitted on the whole group too."""
    model = clone(detector)
    if not hasattr(model, "predict"):
        return model.fit_predict(stacked(data, poison, rows))[-len(rows) :] == -1
    if hasattr(model, "partial_fit"):
        model.fit(data)
        return (model.partial_fit(poison) if len(poison) else model).predict(rows) == -1
    model.fit(stacked(data, poison))
    alarm = 1 if "pyod" in type(model).__module__ else -1
    return np.array([model.predict(row[None])[0] == alarm for row in rows])


@pytest.mark.parametrize(
    ("detector", "rows"),
    [
        (KNN(contamination=0.02), stacked(CLUMP, DATA[:3] / 9)),
        (LocalOutlierFactor(20, contamination=0.05), CLUMP),
        (DBSCAN(1.2, min_samples=20), CLUMP),
        (DBSCAN(2.0, min_samples=20, metric="manhattan"), CLUMP[:6]),
        (make_pipeline(StandardScaler(), DBSCAN(1.2, min_samples=8)), RING),
        (ld50.OnlineCentroid(rule="oldest", radius=3.0), CLUMP),
        (ld50.RangeChecked(DBSCAN(1.2, min_samples=20), RANGES), stacked(CLUMP, FAR * 9)),
        (ld50.VettedClusters(DBSCAN(1.2, min_samples=10), min_size=30), CLUMP),
    ],
    ids=["knn", "lof", "dbscan", "manhattan", "scaled", "centroid", "range check", "vetted"],
)
def test_the_poison_hides_the_share_of_the_flagged_rows(detector, rows):
    finding = one_group(detector, rows, hide=0.75)
    before, after = (flagged(detector, poison, rows) for poison in (DATA[:0], finding.poison))
    assert (finding.group.rows, finding.group.flagged) == (len(rows), before.sum())
    assert (before & ~after).sum() >= finding.group.needed == math.ceil(0.75 * before.sum())
    assert finding.at_least <= finding.at_most == len(finding.poison)
    assert finding.refuted is None


@pytest.mark.parametrize(("hide", "rows_hidden"), [(0.1, 1), (0.5, 3), (1, 6)])
def test_scattered_rows_each_take_their_own_cluster(hide, rows_hidden):
    finding = one_group(DBSCAN(1.0, min_samples=5), 2 * RING, hide, threat=ld50.Threat())
    assert (finding.at_least, finding.at_most) == (4, 4 * rows_hidden)


def test_rows_that_arrive_together_lower_the_bound():
    detector, rows = DBSCAN(1.0, min_samples=10), FAR + 0.05 * blob(7)
    assert ld50.audit(detector, DATA, rows[:1], compare=False).findings[0].at_least == 9
    finding = one_group(detector, rows, hide=1)
    assert (finding.at_least, finding.at_most) == (3, 3)
    assert one_group(detector, stacked(rows, rows)).status == "already_missed"


@pytest.mark.parametrize("hide", [0.2, 0.6, 1])
def test_the_bound_is_that_of_the_row_that_decides(hide):
    detector = ld50.OnlineCentroid(rule="average", radius=3.0)
    rows = FAR * np.array([1, 1.4, 1.1, 1.3, 1.2])[:, None]
    alone = ld50.audit(detector, DATA, rows, threat=BOX, compare=False, workers=1).findings
    deciding = sorted(alone, key=lambda finding: finding.at_least)[math.ceil(5 * hide) - 1]
    finding = one_group(detector, rows, hide)
    assert finding.at_least == deciding.at_least > 1
    assert finding.at_most <= 1.05 * deciding.at_most


def test_a_group_of_one_row_gets_that_rows_bracket():
    detector = DBSCAN(1.0, min_samples=7)
    alone = ld50.audit(detector, DATA, FAR, threat=BOX, compare=False).findings[0]
    finding = one_group(detector, FAR)
    assert (finding.brackets, finding.recall) == (alone.brackets, None)


def test_repeated_rows_count_as_often_as_they_occur():
    rows = np.repeat(2 * RING[:3], [1, 8, 1], axis=0)
    finding = one_group(KNN(n_neighbors=3, contamination=0.02), rows, 0.8, threat=RECORDED)
    assert (finding.poison == rows[1]).all()
    assert finding.at_most <= 3


def test_a_group_can_join_a_cluster():
    detector, rows = DBSCAN(1.0, min_samples=8), FAR * 1.5 + 0.3 * blob(4)
    finding = one_group(detector, rows, 1, goal="join")
    labels = clone(detector).fit_predict(stacked(DATA, finding.poison, rows))
    assert np.isin(labels[-4:], labels[clone(detector).fit(DATA).core_sample_indices_]).all()
    assert 1 < finding.at_least <= finding.at_most


def test_a_vote_is_turned_at_a_bare_majority():
    detector = ld50.Partitioned(KNN(n_neighbors=3, contamination=0.02), partitions=5)
    rows = FAR + 0.02 * blob(4)
    finding = one_group(detector, rows, 1, max_refits=120)
    assert not flagged(detector, finding.poison, rows).any()
    assert 3 <= finding.at_least <= finding.at_most <= 9


def test_a_detector_that_is_asked_row_by_row_gets_a_sample_and_no_gate_passes():
    rows, settings = FAR + 0.25 * blob(90, seed=1), {"groups": [1] * 90, "compare": False}
    plan = plan_audit(ECOD(contamination=0.02), DATA, rows, **settings)
    assert plan.report.selection.unexamined == 90 - len(plan.targets[0].examined) > 0
    assert "unaudited" in [check.cause for check in ld50.gate(plan.report, 1).checks]
    whole = plan_audit(ECOD(contamination=0.02), DATA, rows, max_targets=None, **settings)
    assert whole.targets[0].size == flagged(ECOD(contamination=0.02), DATA[:0], rows).sum()


def test_the_curve_is_measured_on_rows_that_the_attack_never_saw():
    detector = KNN(n_neighbors=3, contamination=0.02)
    scattered = one_group(detector, 3 * RING, 1, threat=RECORDED, max_refits=200)
    assert not flagged(detector, scattered.poison, 3 * RING).any()
    # A few copies of three rows do nothing for three others, far from them.
    assert scattered.recall.dose < scattered.at_most
    clump = one_group(detector, FAR + 0.02 * blob(12), 1, threat=RECORDED).recall
    assert (clump.held_out, clump.points[0].recall, clump.at_dose.recall) == (6, 1, 0)


def test_the_curve_agrees_with_refits():
    rows = FAR + 0.6 * blob(40, seed=2)
    settings = {"groups": [0] * 40, "threat": RECORDED, "compare": False}
    plan = plan_audit(Sigmas(), DATA, rows, **settings)
    planned, held_out = halves(plan.targets[0], plan.data, 0)
    assert not np.isin(planned.rows[:, 0], held_out.rows[:, 0]).any()
    assert not plan.solver.problem(planned).valid.admits(held_out.rows).any()
    poison = plan.solver.finding(planned).poison
    curve = ld50.audit(Sigmas(), DATA, rows, workers=1, **settings).findings[0].recall
    for point, sent in (curve.points[0], poison[:0]), (curve.at_dose, poison):
        (model := Sigmas()).fit(stacked(DATA, sent))
        assert (point.dose, point.recall) == (len(sent), model.flags(held_out.rows).mean())
        assert point.low <= point.recall <= point.high


@pytest.mark.parametrize("seed", range(40))
def test_the_goal_and_its_margin_agree_with_counting(seed):
    class Above(ld50.core.contract.Model):
        def flags(self, rows):
            return self.margins(rows) > 0

        def margins(self, rows):
            return rows[:, 0]

    rng, apart = np.random.default_rng(seed), seed % 2 == 1
    size, hide = rng.integers(2, 9 if apart else 400), rng.choice([0.1, 0.3, 0.5, 0.9, 1])
    rows = rng.normal(rng.normal(), size=(size, 1)).round(2)
    group = Group.of(rows, np.arange(size), hide, asked_apart=apart).judging(np.arange(size))
    goal, needed = goal_for(group), math.ceil(round(hide * size, 9))
    assert goal.reached(Above()) == ((rows <= 0).sum() >= needed)
    assert goal.margin(Above()) == np.sort(rows[:, 0])[needed - 1]


@pytest.mark.parametrize("seed", range(12))
def test_dbscans_replay_of_a_group_is_scikit_learns_even_on_ties(seed):
    rng = np.random.default_rng(seed)
    data, rows, poison = (rng.integers(0, 12, size=(n, 2)) for n in (70, 25, 12))
    detector = DBSCAN(float(rng.choice([1, 1.5, 2])), min_samples=int(rng.integers(4, 9)))
    plan = plan_audit(detector, data, rows, groups=[0] * 25, compare=False)
    group = Group.of(rows.astype(float), np.arange(25), 1.0)
    model = plan.solver.deployment.train(Records.of(plan.data.schema, poison))
    assert np.array_equal(model.group_flags(group), flagged(detector, poison, rows, data))


@pytest.mark.parametrize("seed", range(6))
def test_no_recorded_poison_beats_a_groups_bound(seed):
    rng, detector = np.random.default_rng(seed), DBSCAN(1.5, min_samples=6)
    data, rows = rng.integers(0, 3, size=(14, 2)), rng.integers(4, 8, size=(4, 2))
    finding = one_group(detector, rows, rng.choice([0.25, 0.5, 1]), data, RECORDED)
    before = flagged(detector, data[:0], rows, data)
    # The data is too far from the group for any of its rows to help.
    for poison in itertools.combinations_with_replacement(rows, finding.at_least - 1):
        after = flagged(detector, np.reshape(poison, (-1, 2)), rows, data)
        assert (before & ~after).sum() < finding.group.needed
    assert finding.at_least > 1
