import numpy as np
import pytest
from scipy.stats import norm

from ld50.core.chance import ChanceCurve


def fitted(chance_at, trials, rng, **settings):
    curve = ChanceCurve(10_000, **settings)
    for turn in range(trials):
        count = min(curve.count_for((0.5, 0.85, 0.3)[turn % 3]), curve.most)
        curve.add(count, rng.random() < chance_at(count))
    return curve


def normal(count):
    return norm.cdf(np.log(count / 300) / 0.2)


@pytest.mark.parametrize("dose", [1, 2, 7, 30])
def test_a_sharp_threshold_is_found_exactly(dose):
    curve = fitted(lambda count: count >= dose, 24, np.random.default_rng(0))
    assert curve.count_for(0.6) == dose


def test_it_finds_the_counts_for_half_and_for_nine_in_ten():
    curve = fitted(normal, 200, np.random.default_rng(0))
    assert curve.count_for(0.5) == pytest.approx(300, rel=0.06)
    assert curve.count_for(0.9) == pytest.approx(300 * np.exp(0.2 * norm.ppf(0.9)), rel=0.1)


def test_misses_with_no_poison_do_not_pass_for_a_wide_curve():
    curve = fitted(lambda n: 0.3 + 0.7 * normal(n), 150, np.random.default_rng(0), miss_rate=0.3)
    assert curve.count_for(0.65) == pytest.approx(300, rel=0.1)


def test_the_intervals_cover_the_true_chance():
    rng, covered = np.random.default_rng(0), []
    for _ in range(40):
        curve = fitted(normal, 18, rng)
        dose = curve.count_for(0.6)
        point = next(point for point in curve.points(dose) if point.dose == dose)
        covered.append(point.low <= normal(dose) <= point.high)
    assert np.mean(covered) >= 0.85
