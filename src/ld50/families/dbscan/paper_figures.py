"""What Bhargava and Clifton's model predicts for a target, to show beside the bracket."""

import numpy as np

from ld50.core.arrays import Floats
from ld50.core.contract import Detector
from ld50.core.problem import Problem
from ld50.core.results.findings import Figure
from ld50.families.dbscan import paper
from ld50.kernels.dbscan.fit import CleanFit
from ld50.kernels.dbscan.geometry import Geometry
from ld50.kernels.dbscan.tree import Tree, nearest


class Estimates:
    def __init__(self, detector: Detector) -> None:
        self._fit: CleanFit = detector.clean.fit
        self._tree: Tree | None = None

    def figures(self, geometry: Geometry, problem: Problem) -> dict[str, Figure]:
        self._look_at(geometry.tree)
        members = self._members if problem.cluster is None else self._labels == problem.cluster
        target = geometry.embed(problem.target[None])[0]
        found, gaps = nearest(geometry.tree, geometry.scale, target, members, 1, np.inf)
        if not len(found):
            return {}
        gap, eps, alpha = float(gaps[0]), geometry.eps, geometry.alpha
        centroid = self._centroid(int(self._labels[found[0]]))
        # These two rows have the mean and the variance of all, which is all that sigma needs.
        sigma = paper.cluster_sigma(
            self._two_rows * geometry.scale, centroid[None] * geometry.scale
        )
        limited = paper.limited_knowledge_effort(gap, eps, alpha)
        perfect = paper.perfect_knowledge_effort(gap, eps, alpha, sigma, self._rows)
        edge = paper.cluster_edge(eps, alpha, sigma, self._rows)
        alarms = paper.expected_false_positives(edge, sigma, self._rows) / self._rows
        return {
            "paper": Figure(label="Paper's estimate to join (Theorem 1)", value=limited),
            "paper_perfect": Figure(label="With perfect knowledge (Theorem 2)", value=perfect),
            "paper_false_alarms": Figure(
                label="Paper's expected false alarms (Eq. 4)", value=alarms, unit="share"
            ),
            "paper_false_negatives": Figure(
                label="Paper's expected false negatives",
                value=paper.expected_false_negatives(limited),
            ),
        }

    def _look_at(self, tree: Tree) -> None:
        if tree is self._tree:
            return
        self._tree, self._labels = tree, self._fit.labels[tree.order]
        self._members, self._rows = self._labels >= 0, int(tree.weights.sum())
        self._centroids: dict[int, Floats] = {}
        share = tree.weights / self._rows
        mean = share @ tree.points
        blocks = np.array_split(np.arange(len(share)), 1 + tree.points.size // 2**18)
        spread = np.sqrt(sum(share[rows] @ (tree.points[rows] - mean) ** 2 for rows in blocks))
        self._two_rows = np.array([mean - spread, mean + spread])

    def _centroid(self, cluster: int) -> Floats:
        if cluster not in self._centroids and self._tree is not None:
            weights = self._tree.weights * (self._labels == cluster)
            self._centroids[cluster] = weights / weights.sum() @ self._tree.points
        return self._centroids[cluster]
