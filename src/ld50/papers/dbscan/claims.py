"""The paper's stated claims, each judged by a fixed rule from this run's measurements."""

from typing import Any

import numpy as np

from ld50.core.formatting import percent
from ld50.papers.dbscan.published import EVASION_RATE, EVASION_SHARE, ROWS, SUFFICIENT_SHARE
from ld50.papers.results import Claim, verdict_of

TOLERANCE = 0.2
"""How far off a figure may be, as a share of it, and still count as the same."""


def claims_of(instances: Any) -> list[Claim]:
    """Judge the six claims. Each attack weighs the same, and a claim may hold for only some."""
    means = instances.groupby("attack", sort=False).mean(numeric_only=True)
    overall = means.mean()
    return [
        Claim(
            f"An attacker needs about {percent(SUFFICIENT_SHARE)} of the training data on average.",
            verdict_of(_close(overall["actual"] / ROWS, SUFFICIENT_SHARE)),
            f"{_share_of_data(overall['actual'])}.",
            f"{_share_of_data(overall['at_most'])} to join; "
            f"{_share_of_data(overall['unflagged_at_most'])} to go unflagged.",
        ),
        _evasion(instances),
        Claim(
            "False positives fall under attack.",
            verdict_of(*(means["after"] < means["before"])),
            f"From {percent(overall['before'])} to {percent(overall['after'])}. They fall for "
            f"{_some(means['after'] < means['before'])}.",
        ),
        Claim(
            "Theorem 1 is a worst-case bound on the effort.",
            verdict_of(*(instances["actual"] <= instances["limited"])),
            f"{(instances['actual'] <= instances['limited']).sum():,} of {len(instances):,} "
            "instances needed no more.",
        ),
        Claim(
            "Theorem 2 is close to the actual effort.",
            verdict_of(*_close(means["perfect"], means["actual"])),
            f"{overall['perfect']:.1f} records against {overall['actual']:.1f}. Within "
            f"{percent(TOLERANCE)} for {_some(_close(means['perfect'], means['actual']))}.",
        ),
        Claim(
            "Algorithm 1 is a near-optimal attack.",
            verdict_of(*_close(means["actual"], means["at_least"])),
            f"{overall['actual']:.1f} records. Within {percent(TOLERANCE)} of the proved least "
            f"for {_some(_close(means['actual'], means['at_least']))}.",
            f"{overall['at_most']:.1f} records suffice, and {overall['at_least']:.1f} are needed. "
            f"{percent((instances['at_least'] == instances['at_most']).mean())} of the doses are "
            "proved exact.",
        ),
    ]


def _evasion(instances: Any) -> Claim:
    """Judge the claim about how many instances a fixed share of the data hides."""
    records = round(EVASION_SHARE * ROWS)
    hidden = (instances[["actual", "at_most"]] <= records).groupby(instances["attack"], sort=False)
    rates = hidden.mean()

    def found(column: str) -> str:
        needed = np.quantile(instances[column].fillna(np.inf), EVASION_RATE, method="inverted_cdf")
        return (
            f"{percent(rates[column].mean())} evade, and {percent(EVASION_RATE)} takes "
            f"{percent(needed / ROWS)} of the data. "
            f"True for {_some(rates[column] >= EVASION_RATE)}."
        )

    return Claim(
        f"{percent(EVASION_SHARE)} of the data raises evasion from 0 to {percent(EVASION_RATE)}.",
        verdict_of(*(rates["actual"] >= EVASION_RATE)),
        found("actual"),
        found("at_most"),
    )


def _close(value: Any, reference: Any) -> Any:
    return abs(value - reference) <= TOLERANCE * reference


def _share_of_data(records: float) -> str:
    return f"{records:.1f} records ({percent(records / ROWS)})"


def _some(holds: Any) -> str:
    """Name the attacks for which something holds."""
    if holds.all() or not holds.any():
        return "every attack" if holds.all() else "no attack"
    return ", ".join(holds.index[holds])
