"""One draw of an experiment: the paper's attack, the paper's predictions and ld50's brackets."""

from bisect import bisect_left
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.cluster import DBSCAN

import ld50
from ld50.core.arrays import Floats, Ints
from ld50.families.dbscan import paper
from ld50.papers.dbscan.datasets import Pool
from ld50.papers.dbscan.published import INSTANCES, MIN_SAMPLES
from ld50.papers.measuring import bounds_of

SIZES = range(0, 5 * MIN_SAMPLES + 1, MIN_SAMPLES // 2)
"""The attack sizes at which false positives are counted."""


class DrawResults(NamedTuple):
    """What one draw adds to each of three tables."""

    draw: dict[str, Any]
    instances: list[dict[str, Any]]
    false_positives: list[dict[str, Any]]


def measure(pool: Pool, seed: int, instances: int = INSTANCES) -> DrawResults:
    """Draw data from the pool, and attack the first `instances` candidates that DBSCAN flags."""
    data, candidates = pool.draw(seed)
    clean = _CleanFit(data, pool.eps)
    flagged = (n for n, row in enumerate(candidates) if clean.flags(row))
    chosen = list(islice(flagged, instances)) if len(clean.cores) else []
    key = {"attack": pool.attack, "group": pool.group, "seed": seed}
    examined = chosen[-1] + 1 if len(chosen) == instances else len(candidates)
    draw = {"examined": examined, "instances": len(chosen), "before": (clean.labels < 0).mean()}
    measured = DrawResults(key | draw, [], [])
    if not chosen:
        return measured
    report = ld50.audit(clean.detector, data, candidates[chosen], goal="join", seed=seed)
    for target, finding in zip(candidates[chosen], report.findings, strict=True):
        efforts, rates = _papers_attack(clean, target)
        unflagged = next(bracket for bracket in finding.brackets if bracket.goal == "unflagged")
        brackets = bounds_of(finding) | bounds_of(unflagged, "unflagged_")
        measured.instances.append(key | efforts | brackets)
        measured.false_positives.extend(key | rate for rate in rates)
    return measured


class _CleanFit:
    """scikit-learn's DBSCAN on one draw, which alone judges the paper's attack."""

    def __init__(self, data: Floats, eps: float) -> None:
        self.data, self.eps = data, eps
        self.detector = DBSCAN(eps=eps, min_samples=MIN_SAMPLES)
        fitted = clone(self.detector).fit(data)
        self.labels, self.cores = fitted.labels_, fitted.core_sample_indices_

    def labels_with(self, *rows: Floats) -> Ints:
        """Cluster the data together with these rows."""
        return np.asarray(clone(self.detector).fit_predict(np.vstack([self.data, *rows])))

    def flags(self, target: Floats) -> bool:
        """Say whether the target is noise when it is clustered with the data."""
        distances = np.linalg.norm(self.data[self.cores] - target, axis=1)
        return bool((distances > self.eps).all() and self.labels_with(target)[-1] < 0)


def _papers_attack(clean: _CleanFit, target: Floats) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Run Algorithm 1 on one target. Give its efforts, and the false positives at `SIZES`."""
    data, eps, rows = clean.data, clean.eps, len(clean.data)
    member, gap = paper.nearest_member(data[clean.labels >= 0], target)
    cluster = clean.labels == clean.labels[(data == member).all(axis=1).argmax()]
    sigma = paper.cluster_sigma(data, data[cluster])
    edge = paper.cluster_edge(eps, MIN_SAMPLES, sigma, rows)
    chain = paper.chain_records(member, target, eps, MIN_SAMPLES)

    @cache
    def labels_after(records: int) -> Ints:
        return clean.labels_with(chain[:records], target)

    def joins(records: int) -> bool:
        labels = labels_after(records)
        return bool(labels[-1] in labels[clean.cores])

    # More records never cut a cluster, so the shortest prefix can be found by bisection.
    actual = bisect_left(range(len(chain) + 1), True, lo=1, key=joins)
    if actual > len(chain):
        raise AssertionError("Algorithm 1's whole chain did not join the cluster")

    def measured_rate(records: int) -> float:
        """Give the false-positive rate, for an attacker who stops once the target has joined."""
        labels = labels_after(min(records, actual)) if records else clean.labels
        return float((labels[:rows] < 0).mean())

    def predicted_rate(records: int) -> float:
        built = min(gap, 2 * eps * records / MIN_SAMPLES)  # Lemma 1: α records for each 2ε
        return paper.expected_false_positives(edge + built, sigma, rows) / rows

    limited = paper.limited_knowledge_effort(gap, eps, MIN_SAMPLES)
    region = paper.region_rows(data[~cluster], member, target).sum()
    efforts = {
        "gap_in_eps": gap / eps,
        "sigma_in_eps": sigma / eps,
        "actual": actual,
        "limited": limited,
        "perfect": paper.perfect_knowledge_effort(gap, eps, MIN_SAMPLES, sigma, rows),
        "perfect_counted": max(limited - region, 0),
        "before": measured_rate(0),
        "after": measured_rate(actual),
        "predicted_before": predicted_rate(0),
        "predicted_after": predicted_rate(limited),
    }
    rates = [
        {"records": size, "measured": measured_rate(size), "predicted": predicted_rate(size)}
        for size in SIZES
    ]
    return efforts, rates
