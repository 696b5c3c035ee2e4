"""Confidence intervals."""

from statistics import NormalDist


def wilson_interval(share: float, trials: int) -> tuple[float, float]:
    """Give Wilson's 95% confidence interval for a share of successes.

    >>> [round(end, 3) for end in wilson_interval(0.8, 10)]
    [0.49, 0.943]
    """
    pull = NormalDist().inv_cdf(0.975) ** 2 / trials
    half_width = (pull * share * (1 - share) + pull**2 / 4) ** 0.5
    low, high = ((share + pull / 2 + sign * half_width) / (1 + pull) for sign in (-1, 1))
    return max(0.0, min(low, share)), min(1.0, max(high, share))
