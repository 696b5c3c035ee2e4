"""What Bhargava and Clifton's model predicts for a target, to show beside the bracket."""

import numpy as np

from ld50.core.arrays import Floats
from ld50.core.results.findings import Figure
from ld50.families.dbscan import paper
from ld50.families.dbscan.neighbourhood import TargetSpace
from ld50.kernels.dbscan.tree import nearest


def paper_figures(space: TargetSpace) -> dict[str, Figure]:
    """Work out the paper's estimates for the goal's nearest cluster, if there is one."""
    geometry, cluster, rows = space.geometry, space.problem.cluster, len(space.problem.data)
    data: _Moments = space.model.derived.get(
        ("moments", id(geometry.tree)), lambda: _Moments(space)
    )
    members = data.clustered if cluster is None else data.labels == cluster
    found, gaps = nearest(geometry.tree, geometry.scale, space.target, members, 1, np.inf)
    if not len(found):
        return {}
    gap, eps, min_samples = float(gaps[0]), geometry.eps, geometry.min_samples
    centroid = data.centroid(int(data.labels[found[0]]))
    sigma = paper.cluster_sigma(data.two_rows * geometry.scale, centroid[None] * geometry.scale)
    limited = paper.limited_knowledge_effort(gap, eps, min_samples)
    perfect = paper.perfect_knowledge_effort(gap, eps, min_samples, sigma, rows)
    edge = paper.cluster_edge(eps, min_samples, sigma, rows)
    alarms = paper.expected_false_positives(edge, sigma, rows) / rows
    misses = paper.expected_false_negatives(limited)
    return {
        "paper": Figure(label="Paper's estimate to join (Theorem 1)", value=limited),
        "paper_perfect": Figure(label="With perfect knowledge (Theorem 2)", value=perfect),
        "paper_false_alarms": Figure(
            label="Paper's expected false alarms (Eq. 4)", value=alarms, unit="share"
        ),
        "paper_false_negatives": Figure(label="Paper's expected false negatives", value=misses),
    }


class _Moments:
    """The means and the spread of a tree's rows, which all targets share."""

    def __init__(self, space: TargetSpace) -> None:
        self._tree = tree = space.geometry.tree
        self.labels = space.model.fit.labels[tree.order]
        self.clustered, self._centroids = self.labels >= 0, dict[int, Floats]()
        share = tree.weights / tree.weights.sum()
        mean = share @ tree.points
        blocks = np.array_split(np.arange(len(share)), 1 + tree.points.size // 2**18)
        spread = np.sqrt(sum(share[rows] @ (tree.points[rows] - mean) ** 2 for rows in blocks))
        self.two_rows = np.array([mean - spread, mean + spread])
        """They have the mean and the variance of all rows, which is all that sigma needs."""

    def centroid(self, cluster: int) -> Floats:
        if cluster not in self._centroids:
            weights = self._tree.weights * (self.labels == cluster)
            self._centroids[cluster] = weights / weights.sum() @ self._tree.points
        return self._centroids[cluster]
