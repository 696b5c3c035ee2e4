"""DBSCAN's labels for the clean data, exactly as scikit-learn gives them, in linear memory.

Distances that only rounding separates from eps are put to scikit-learn's own neighbour search.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import NearestNeighbors

from ld50.core.arrays import Floats, Ints, Mask, inner_kernel, vector_kernel
from ld50.families.dbscan.geometry import Geometries
from ld50.families.dbscan.tree import (
    EVERYTHING,
    Tree,
    build_tree,
    claim,
    gather,
    no_claims,
    rows_within,
    squared_gap,
    weights_within,
)


@dataclass(frozen=True, eq=False)
class CleanFit:
    """For each distinct row, in order of first appearance."""

    core: Mask
    labels: Ints


def fit_clean(geometries: Geometries) -> CleanFit:
    geometry = geometries.clean
    tree, scale, alpha = geometry.tree, geometry.scale, geometry.alpha
    inner, outer = geometry.radii(tree.points)
    core = _core_points(tree, scale, inner, alpha)
    thin = np.flatnonzero(~core)
    doubtful = thin[weights_within(tree, scale, tree.points[thin], outer[thin], alpha) >= alpha]
    core[doubtful] = _real_neighbours(geometries, doubtful, outer) @ tree.weights >= alpha
    labels = _label_cores(geometries, core, inner, outer)
    thin = np.flatnonzero(~core)
    first, sure = _first_clusters(tree, scale, thin, inner, outer, labels)
    neighbours = _real_neighbours(geometries, thin[~sure], outer)
    first[~sure] = [_least_label(labels, row.indices) for row in sparse.csr_matrix(neighbours)]
    labels[thin] = first
    original = np.empty_like(tree.order)
    original[tree.order] = np.arange(len(original))
    return CleanFit(core[original], labels[original])


def _label_cores(geometries: Geometries, core: Mask, inner: Floats, outer: Floats) -> Ints:
    """Clusters numbered by their first core row; -1 for the other rows."""
    tree, scale = geometries.clean.tree, geometries.clean.scale
    labels, cores = np.full(len(core), -1), np.flatnonzero(core)
    if not len(cores):
        return labels
    # In a tree of their own, a flooded cluster leaves nothing behind to be searched again.
    core_tree = build_tree(tree.points[cores], tree.weights[cores], scale)
    cores = cores[core_tree.order]
    labels[cores], doubt = _flood(core_tree, scale, inner[cores], outer[cores])
    count = labels.max() + 1
    if doubt.any() and _flood(core_tree, scale, outer[cores], outer[cores])[0].max() + 1 < count:
        doubtful = cores[doubt]
        here, there = _real_neighbours(geometries, doubtful, outer).nonzero()
        here, there = labels[doubtful[here[core[there]]]], labels[there[core[there]]]
        links = sparse.coo_array((np.ones(len(here)), (here, there)), shape=(count, count))
        count, merged = connected_components(links, directed=False)
        labels[cores] = merged[labels[cores]]
    first_row = np.full(count, len(core))
    np.minimum.at(first_row, labels[cores], tree.order[cores])
    labels[cores] = np.argsort(np.argsort(first_row))[labels[cores]]
    return labels


def _real_neighbours(geometries: Geometries, places: Ints, outer: Floats) -> sparse.csr_array:
    """A row for each place, marking the points that scikit-learn finds within eps of it."""
    geometry = geometries.clean
    tree, shape = geometry.tree, (len(places), len(geometry.tree.points))
    if not len(places):
        return sparse.csr_array(shape)
    near = np.unique(
        rows_within(tree, geometry.scale, tree.points[places], outer[places], EVERYTHING)
    )
    features = geometry.features(geometries.raw_rows(geometry, near))
    search = NearestNeighbors(radius=geometry.dbscan.eps, algorithm=geometry.algorithm)
    graph = search.fit(features).radius_neighbors_graph(features[np.searchsorted(near, places)])
    return sparse.csr_array((graph.data, near[graph.indices], graph.indptr), shape=shape)


@vector_kernel
def _core_points(tree: Tree, scale: Floats, radii: Floats, alpha: int) -> Mask:
    core, found = np.empty(len(tree.points), np.bool_), np.empty(alpha, np.int64)
    for place in range(len(core)):
        query = tree.points[place]
        core[place] = (
            _adjacent_rows_suffice(tree, scale, place, radii[place], alpha)
            or gather(tree, scale, query, radii[place], alpha, found)[1] >= alpha
        )
    return core


@inner_kernel
def _adjacent_rows_suffice(
    tree: Tree, scale: Floats, place: int, radius: float, alpha: int
) -> bool:
    """In dense data the rows next in the tree's order settle it, with no descent."""
    points, query, weight = tree.points, tree.points[place], 0
    for step in (1, -1):
        other, misses = place - (step < 0), 0
        while 0 <= other < len(points) and misses < 4 and weight < alpha:
            if squared_gap(points, other, query, scale) <= radius * abs(radius):
                weight += tree.weights[other]
            else:
                misses += 1
            other += step
    return weight >= alpha


@vector_kernel
def _flood(tree: Tree, scale: Floats, inner: Floats, outer: Floats) -> tuple[Ints, Mask]:
    """Connected parts at the inner radius, and the points with a link that rounding decides."""
    claims, queue = no_claims(tree), np.empty(len(tree.points) + 1, np.int64)
    parts, doubt = np.full(len(tree.points), -1), np.zeros(len(tree.points), np.bool_)
    count = 0
    for seed in range(len(parts)):
        if parts[seed] >= 0:
            continue
        queue[0], size = seed, 1
        while size:
            size -= 1
            place = queue[size]
            parts[place] = count
            query = tree.points[place]
            added, unsure = claim(
                tree, scale, query, inner[place], outer[place], claims, queue[size:]
            )
            doubt[place] |= unsure
            size += added
        count += 1
    return parts, doubt


@vector_kernel
def _first_clusters(
    tree: Tree, scale: Floats, places: Ints, inner: Floats, outer: Floats, labels: Ints
) -> tuple[Ints, Mask]:
    """For rows that are not core: the first cluster to reach each, and whether that is sure."""
    found = np.empty(len(tree.points), np.int64)
    first, sure = np.full(len(places), -1), np.ones(len(places), np.bool_)
    for row, place in enumerate(places):
        query = tree.points[place]
        count = gather(tree, scale, query, outer[place], EVERYTHING, found)[0]
        first[row] = _least_label(labels, found[:count])
        sure[row] = first[row] < 0
        for other in found[:count]:
            if labels[other] == first[row]:
                gap = squared_gap(tree.points, other, query, scale)
                sure[row] |= gap <= inner[place] * abs(inner[place])
    return first, sure


@inner_kernel
def _least_label(labels: Ints, rows: Ints) -> int:
    least = -1
    for row in rows:
        if labels[row] >= 0 and (least < 0 or labels[row] < least):
            least = labels[row]
    return least
