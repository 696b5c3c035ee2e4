"""The paper's stated claims, each judged by a fixed rule from this run's measurements."""

from typing import Any

from ld50.families.centroid import paper
from ld50.papers.centroid.traffic import PAPERS_SPACE, WINDOW
from ld50.papers.measuring import mean_of_all
from ld50.papers.results import Claim, dose_range, verdict_of, with_spread


def dimension_claim(table: Any) -> Claim:
    """Judge whether, for every window, the highest dimension costs less than the lowest."""
    lowest, highest = table.groupby("window").nth(0), table.groupby("window").nth(-1)
    low, high = lowest.iloc[-1], highest.iloc[-1]
    return Claim(
        "More dimensions make the attack on nearest-out easier.",
        verdict_of(*(highest["greedy"].to_numpy() < lowest["greedy"].to_numpy())),
        f"At N = {low['window']:.0f}: {with_spread(low['greedy'])} records per window point in "
        f"{low['dimension']:.0f} dimensions, and {with_spread(high['greedy'])} in "
        f"{high['dimension']:.0f}.",
        f"{dose_range(low['at_least'], low['at_most'])}, and "
        f"{dose_range(high['at_least'], high['at_most'])}.",
    )


def traffic_claims(runs: Any) -> list[Claim]:
    """Judge the claims about the three rules, on the far targets in the paper's projection."""
    far = runs[(runs["target"] == "far") & (runs["space"] == PAPERS_SPACE)]
    infinite, oldest, nearest = (far[far["rule"] == r] for r in ("infinite", "oldest", "nearest"))
    floor = paper.infinite_bound(WINDOW, infinite["radii"])
    claim = "With an infinite horizon, an attacker needs T ≥ N(exp(D) − 1) records."
    claims = [_bound_claim(claim, infinite, floor, infinite["at_least"] >= floor)]
    if len(in_scope := oldest[oldest["radii"] >= 1]):
        ceiling = paper.oldest_bound(WINDOW, in_scope["radii"])
        claim = "Oldest-out falls to T ≤ N·D records, for D ≥ 1."
        claims.append(_bound_claim(claim, in_scope, ceiling, in_scope["greedy"] <= ceiling))
    effort = mean_of_all(nearest["greedy"])
    above_oldest = effort / mean_of_all(oldest["greedy"])
    below_infinite = mean_of_all(infinite["greedy"]) / effort
    similar = Claim(
        "On HTTP traffic, nearest-out is much like oldest-out, and far from the infinite horizon.",
        verdict_of(above_oldest < below_infinite),
        f"{_records(nearest)}: {with_spread(above_oldest)} times oldest-out's. The infinite "
        f"horizon takes {with_spread(below_infinite)} times as many.",
        _bracket(nearest),
    )
    return [*claims, similar]


def _bound_claim(claim: str, runs: Any, bounds: Any, holds: Any) -> Claim:
    measured = f"{_records(runs)}; the bound is {bounds.mean():,.0f}."
    return Claim(claim, verdict_of(*holds), measured, _bracket(runs))


def _records(runs: Any) -> str:
    return f"{with_spread(mean_of_all(runs['greedy']), digits=0)} records"


def _bracket(runs: Any) -> str:
    return f"{dose_range(mean_of_all(runs['at_least']), mean_of_all(runs['at_most']), 0)} records."
