import numpy as np
import pandas as pd
import pytest
from refitting import Sigmas, blob, evaluator_of, stacked
from sklearn.cluster import DBSCAN

import ld50
from ld50.engine.prepare import plan_audit
from ld50.routes.few_columns import MOST_CHANGES, odd_columns, offer_one_column


class Weighted:
    def fit_flags(self, rows):
        return DBSCAN(1.0, min_samples=12).fit(rows[:, :2], sample_weight=rows[:, 2]).labels_ < 0


@pytest.mark.parametrize(("most", "dose"), [(None, 1), (4, 3), (1, 11)])
def test_a_raised_weight_does_the_work_of_many_copies(most, dose):
    data, target = np.c_[blob(60, 2) / 3, np.ones(60)], np.array([[9.0, 9.0, 1.0]])
    threat = ld50.Threat(ranges={"2": (1, most)})
    finding = ld50.audit(Weighted(), data, target, threat=threat).findings[0]
    assert finding.at_most == dose
    assert not Weighted().fit_flags(stacked(data, finding.poison, target))[-1]


def test_a_wide_table_gets_few_changes_and_its_count_is_among_them():
    data, target = np.c_[blob(40, 99), np.ones(40)], np.r_[np.full(99, 5.0), 1][None]
    evaluator, _, rule = evaluator_of(lambda poison: False, data, target)
    offer_one_column(evaluator)
    assert len(rule.asked) == MOST_CHANGES
    evaluator, _, _ = evaluator_of(lambda poison: poison.rows[0, -1] > 5, data, target)
    offer_one_column(evaluator)
    assert len(evaluator.best) == 1


def test_the_telltale_columns_are_those_that_the_detector_minds():
    target = np.array([0.5, 9.0, 2.5, -7.0, 0.0])
    plan = plan_audit(Sigmas(), blob(columns=5), target[None])
    problem = plan.solver.problem(plan.targets[0])
    assert sorted(odd_columns(problem, problem.data.rows[0])) == [1, 3]


class RareAmongHosts:
    """Flags a service that fewer than five hosts use."""

    def fit_flags(self, table):
        return (table.groupby("service")["host"].transform("nunique") < 5).to_numpy()


def test_normal_rows_take_the_category_that_gives_the_target_away():
    hosts = np.random.default_rng(0).choice([f"h{n}" for n in range(40)], 120)
    data = pd.DataFrame({"host": hosts, "service": ["web", "mail"] * 60})
    target = pd.DataFrame({"host": hosts[:1], "service": ["telnet"]})
    finding = ld50.audit(RareAmongHosts(), data, target).findings[0]
    assert finding.at_most == 4
    assert not RareAmongHosts().fit_flags(stacked(data, finding.poison, target))[-1]


class SigmasByKind:
    """Flags a size that is far from the mean of the rows with the same kind."""

    def fit(self, rows):
        self.rows = rows

    def flags(self, rows):
        peers = [self.rows[self.rows[:, 1] == kind, 0] for kind in rows[:, 1]]
        sizes = zip(rows[:, 0], peers, strict=True)
        return np.array([not len(own) or abs(s - own.mean()) > 4 * own.std() for s, own in sizes])


def test_the_target_moves_in_its_odd_column_and_keeps_the_others():
    data = np.c_[blob(150, 1), np.arange(150) % 3]
    data, target = stacked(data, [[60, 0]]), np.array([[20.0, 2.0]])
    finding = ld50.audit(SigmasByKind(), data, target, threat=ld50.Threat(in_range=True)).findings[
        0
    ]
    real = SigmasByKind()
    real.fit(stacked(data, finding.poison))
    assert finding.at_most == 1
    assert not real.flags(target)[0]
