"""The model of Bhargava and Clifton, "Anomaly Detection under Poisoning Attacks" (2018).

These are the paper's attack and its estimates. None is a bound: a cheaper attack usually exists.
All distances are Euclidean, in the space that DBSCAN sees.

    gap          d_min, from the target to the cluster's nearest member, core or border
    min_samples  α
    sigma        σ, which the paper leaves open; see `cluster_sigma`
    rows         |D|, the number of clean rows

docs/theory/papers.md says where a formula is read otherwise than it is printed, and why.
"""

import math
from bisect import bisect_left

import numpy as np
from numpy.typing import ArrayLike

from ld50.core.arrays import Floats, Ints, Mask
from ld50.core.errors import InputError

# At a spacing of exactly eps, rounding opens a gap in most chains.
HOP = 1 - 1e-3
# No double tells the normal distribution's tail from zero beyond this many sigmas.
_END_OF_TAIL = 40


def nearest_member(members: ArrayLike, target: ArrayLike) -> tuple[Floats, float]:
    """Find the cluster's row nearest the target, and the gap (Algorithm 1, steps 1 and 2).

    >>> nearest_member([[0.0, 0.0], [1.0, 0.0]], [4.0, 4.0])
    (array([1., 0.]), 5.0)
    """
    cluster = _cluster(members)
    distances = _distances(cluster, target)
    return cluster[distances.argmin()], float(distances.min())


def cluster_sigma(rows: ArrayLike, members: ArrayLike) -> float:
    """Estimate σ as the root mean square distance of all rows from the cluster's centroid.

    The paper's distances are normal with mean 0, and this is the likeliest σ under that model.
    """
    return float(np.sqrt(np.mean(_distances(rows, _cluster(members).mean(axis=0)) ** 2)))


def chain_stacks(
    member: ArrayLike, target: ArrayLike, eps: float, min_samples: int
) -> tuple[Floats, Ints]:
    """Place the core points of Algorithm 1, outward from the cluster, and size their stacks.

    Stacks of α − 1 and 1 alternate, so that each pair is core and costs α (Lemma 1). A last stack
    without a partner takes all α. The last place lies at the target or beyond it.

    >>> places, counts = chain_stacks([0.0], [2.5], eps=1.0, min_samples=30)
    >>> places.ravel(), counts
    (array([0.999, 1.998, 2.997]), array([29,  1, 30]))
    """
    start = np.asarray(member, dtype=np.float64)
    way = np.asarray(target, dtype=np.float64) - start
    gap = float(np.linalg.norm(way))
    hops = chain_hops(gap, eps)
    # However long the chain, the hops together fall short by under half an eps.
    spacing = eps * max(HOP, 1 - 0.5 / max(hops, 1))
    places = start + np.outer(np.arange(1, hops + 1) * spacing, way / (gap or 1))
    counts = np.resize([max(min_samples - 1, 1), 1], hops)
    if hops % 2:
        counts[-1] = min_samples
    return places, counts


def chain_records(member: ArrayLike, target: ArrayLike, eps: float, min_samples: int) -> Floats:
    """List the poison of Algorithm 1, in order. For α of 2 or more, Theorem 1 gives its length."""
    return np.repeat(*chain_stacks(member, target, eps, min_samples), axis=0)


def chain_hops(gap: float, eps: float) -> int:
    """Count the core points i of the chain (Algorithm 1, step 3)."""
    _check_eps(eps)
    if not (gap >= 0 and math.isfinite(gap / eps)):
        raise InputError(f"The gap must be a finite distance, not {gap!r}.")
    return math.ceil(gap / eps)


def limited_knowledge_effort(gap: float, eps: float, min_samples: int) -> int:
    """Count the α⌈d/2ε⌉ records of an attacker who does not know the clean rows (Theorem 1).

    >>> limited_knowledge_effort(gap=1.0, eps=0.4, min_samples=30)
    60
    """
    return min_samples * ((chain_hops(gap, eps) + 1) // 2)


def expected_region_size(gap: float, eps: float, sigma: float, rows: int) -> float:
    """Estimate E|R|, the clean rows between the cluster's edge, at 2σ, and the target (Eq. 1).

    It is read as |D|·[Φ(−2 − c) − Φ(−2 − ic)], with c = ε/σ and i = ⌈d/ε⌉.
    """
    hops = max(chain_hops(gap, eps), 1)
    return rows * (_tail(2 + _in_sigmas(eps, sigma)) - _tail(2 + _in_sigmas(hops * eps, sigma)))


def region_rows(outsiders: ArrayLike, member: ArrayLike, target: ArrayLike) -> Mask:
    """Mark the rows outside the cluster that lie in the gap: the region R by its definition.

    Such a row is no farther from `member`, nor from `target`, than these are from each other.

    >>> region_rows([[0.5, 0.5], [0.5, 0.9], [-0.1, 0.0]], [0.0, 0.0], [1.0, 0.0])
    array([ True, False, False])
    """
    gap = _distances(member, target)[0]
    return np.asarray(
        (_distances(outsiders, member) <= gap) & (_distances(outsiders, target) <= gap)
    )


def perfect_knowledge_effort(
    gap: float, eps: float, min_samples: int, sigma: float, rows: int
) -> float:
    """Subtract Eq. 1 from Theorem 1 (Theorem 2). On large data that is negative, and gives 0.

    >>> round(perfect_knowledge_effort(gap=1.0, eps=0.4, min_samples=30, sigma=1.0, rows=700), 1)
    54.7
    """
    saved = expected_region_size(gap, eps, sigma, rows)
    return max(limited_knowledge_effort(gap, eps, min_samples) - saved, 0.0)


def cluster_edge(eps: float, min_samples: int, sigma: float, rows: int) -> float:
    """Find γ, the first multiple of ε whose inner 2ε should hold under α rows (Algorithm 2).

    >>> cluster_edge(eps=0.5, min_samples=30, sigma=1.0, rows=700)
    3.0
    """
    _check_eps(eps)

    def too_sparse(steps: int) -> bool:
        inner, outer = _in_sigmas((steps - 2) * eps, sigma), _in_sigmas(steps * eps, sigma)
        return rows * (_tail(inner) - _tail(outer)) < min_samples

    if too_sparse(1):
        return eps
    # The density only falls from here, so bisection ends where the paper's loop does.
    beyond_all = 3 + math.ceil(_END_OF_TAIL * sigma / eps)
    return eps * bisect_left(range(beyond_all), True, lo=1, key=too_sparse)


def expected_false_positives(edge: float, sigma: float, rows: int) -> float:
    """Estimate the clean rows beyond the edge γ (Eq. 4).

    Under attack, add the length of the chain to `edge`.

    >>> round(expected_false_positives(edge=2.0, sigma=1.0, rows=700), 1)
    31.9
    """
    return rows * 2 * _tail(_in_sigmas(edge, sigma))


def expected_false_negatives(records: int) -> int:
    """Count |A| + 1 misses: the poison joins the cluster, and the target with it."""
    return records + 1


def _tail(sigmas: float) -> float:
    """Φ(−sigmas)."""
    return math.erfc(sigmas / math.sqrt(2)) / 2


def _in_sigmas(distance: float, sigma: float) -> float:
    if not 0 <= sigma < math.inf:
        raise InputError(f"sigma must be a finite number of at least 0, not {sigma!r}.")
    if sigma == 0:
        return math.copysign(math.inf, distance) if distance else 0.0
    return float(distance) / float(sigma)


def _check_eps(eps: float) -> None:
    if not 0 < eps < math.inf:
        raise InputError(f"eps must be a positive number, not {eps!r}.")


def _cluster(members: ArrayLike) -> Floats:
    cluster = np.asarray(members, dtype=np.float64)
    if cluster.ndim != 2 or not len(cluster):
        raise InputError("The paper's model needs a cluster: give at least one of its rows.")
    return cluster


def _distances(rows: ArrayLike, point: ArrayLike) -> Floats:
    centre = np.asarray(point, dtype=np.float64)
    offsets = np.asarray(rows, dtype=np.float64).reshape(-1, centre.size) - centre
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", offsets, offsets)))
