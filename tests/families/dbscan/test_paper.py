import math

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.cluster import DBSCAN

from ld50 import InputError
from ld50.families.dbscan import paper


@pytest.mark.parametrize("seed", range(40))
def test_algorithm_1_joins_the_cluster_with_theorem_1s_records(seed):
    rng = np.random.default_rng(seed)
    width, min_samples, eps = rng.integers(1, 5), int(rng.integers(2, 12)), rng.uniform(0.5, 1)
    data = rng.normal(scale=0.6, size=(150, width))
    direction = rng.normal(size=width)
    target = direction / np.linalg.norm(direction) * rng.uniform(5, 12)
    clean = DBSCAN(eps=eps, min_samples=min_samples).fit(data)
    cluster = clean.labels_ == 0
    member, gap = paper.nearest_member(data[cluster], target)

    poison = paper.chain_records(member, target, eps, min_samples)

    labels = DBSCAN(eps=eps, min_samples=min_samples).fit_predict(np.vstack([data, poison, target]))
    assert labels[-1] == labels[clean.core_sample_indices_[0]] != -1
    assert len(poison) == paper.limited_knowledge_effort(gap, eps, min_samples)
    assert np.all(np.diff(np.linalg.norm(poison - member, axis=1)) >= 0)


def test_a_long_chain_still_ends_beside_the_target():
    places, _ = paper.chain_stacks([0.0], [5000.0], eps=1.0, min_samples=3)
    assert np.diff(places.ravel()).max() < 1
    assert abs(places[-1, 0] - 5000) < 1


def test_chains_at_the_limits():
    assert paper.chain_records([1.0, 2.0], [1.0, 2.0], 1.0, 5).shape == (0, 2)
    assert paper.chain_stacks([0.0], [3.5], 1.0, 1)[1].tolist() == [1, 1, 1, 1]


@pytest.mark.parametrize(
    ("gap", "records"), [(0, 0), (1.5, 30), (2, 30), (2.5, 60), (4.5, 90), (29.5, 450), (1e9, 15e9)]
)
def test_theorem_1(gap, records):
    assert paper.limited_knowledge_effort(gap, 1.0, 30) == records


def test_eq_1_counts_the_normal_draws_in_the_gap():
    draws = np.random.default_rng(0).normal(scale=2.0, size=1_000_000)
    in_gap = ((draws < -4 - 0.5) & (draws > -4 - 3 * 0.5)).sum()
    expected = paper.expected_region_size(gap=1.2, eps=0.5, sigma=2.0, rows=len(draws))
    assert expected == pytest.approx(in_gap, rel=0.03)
    assert paper.expected_region_size(gap=0.0, eps=0.5, sigma=2.0, rows=700) == 0


def test_theorem_2_saves_eq_1_and_stops_at_zero():
    saved = 700 * (norm.cdf(-2.4) - norm.cdf(-3.2))
    assert paper.perfect_knowledge_effort(1.0, 0.4, 30, 1.0, 700) == pytest.approx(60 - saved)
    assert paper.perfect_knowledge_effort(1.0, 0.4, 30, 1.0, 10**6) == 0


def test_the_region_is_the_lens_between_member_and_target():
    rows = np.random.default_rng(0).uniform(-1, 2, size=(200_000, 2)) - [0, 0.5]
    lens = 2 * math.pi / 3 - math.sqrt(3) / 2
    assert 9 * paper.region_rows(rows, [0, 0], [1, 0]).mean() == pytest.approx(lens, rel=0.02)
    assert paper.region_rows([], [0, 0], [1, 0]).shape == (0,)


@pytest.mark.parametrize("seed", range(30))
def test_algorithm_2_ends_where_the_printed_loop_does(seed):
    rng = np.random.default_rng(seed)
    eps, sigma = 10 ** rng.uniform(-1.5, 0.5, size=2)
    min_samples, rows = int(rng.integers(1, 50)), int(10 ** rng.uniform(1, 6))
    edge = eps
    while rows * np.diff(norm.cdf([-edge, 2 * eps - edge], scale=sigma))[0] >= min_samples:
        edge += eps
    assert paper.cluster_edge(eps, min_samples, sigma, rows) == pytest.approx(edge)


def test_extreme_scales_have_answers():
    assert paper.cluster_edge(1.0, 30, 1e9, 10**12) == pytest.approx(2.5609e9, rel=1e-3)
    assert paper.cluster_edge(1e-200, 30, 1e100, 700) == 1e-200
    assert paper.cluster_edge(1.0, 30, 0.0, 700) == 3
    assert paper.expected_false_positives(3.0, 0.0, 700) == 0
    assert paper.perfect_knowledge_effort(1e9, 1.0, 30, 0.0, 700) == 15e9


def test_eq_4_counts_the_normal_draws_beyond_the_edge():
    draws = np.random.default_rng(0).normal(scale=0.5, size=500_000)
    expected = paper.expected_false_positives(1.0, 0.5, len(draws))
    assert expected == pytest.approx((abs(draws) > 1).sum(), rel=0.02)


def test_sigma_measures_all_rows_from_the_clusters_centroid():
    assert paper.cluster_sigma([[0.0], [2.0], [6.0]], [[0.0], [2.0]]) == 3


def test_false_negatives_are_the_poison_and_the_target():
    data, target = np.zeros((10, 1)), [2.5]
    poison = paper.chain_records([0.0], target, 1.0, 5)
    labels = DBSCAN(eps=1.0, min_samples=5).fit_predict(np.vstack([data, poison, target]))
    assert (labels[10:] == 0).sum() == paper.expected_false_negatives(len(poison))


@pytest.mark.parametrize(
    ("function", "arguments", "cause"),
    [
        (paper.limited_knowledge_effort, (1.0, 0.0, 30), "eps"),
        (paper.limited_knowledge_effort, (math.nan, 1.0, 30), "gap"),
        (paper.expected_false_positives, (1.0, -1.0, 700), "sigma"),
        (paper.nearest_member, (np.empty((0, 2)), [0, 0]), "cluster"),
    ],
)
def test_impossible_numbers_are_refused(function, arguments, cause):
    with pytest.raises(InputError, match=cause):
        function(*arguments)
