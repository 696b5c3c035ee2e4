import tracemalloc

import numpy as np
import pytest
from dbscan_oracles import last_step
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.cluster import DBSCAN
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from ld50.data.split import prepare
from ld50.families.dbscan.geometries import Geometries
from ld50.families.dbscan.parameters import eps_for
from ld50.kernels import threads
from ld50.kernels.dbscan.tree import build_tree


def assert_same_fit(detector, data):
    geometries = Geometries(detector, prepare(data).training)
    ours = geometries.fit()
    theirs = last_step(detector.fit(data))
    assert ours.labels[geometries.groups].tolist() == theirs.labels_.tolist()
    cores = np.flatnonzero(ours.core[geometries.groups])
    assert cores.tolist() == theirs.core_sample_indices_.tolist()


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    rows=st.integers(1, 300),
    dimensions=st.sampled_from([1, 2, 3, 8, 20]),
    min_samples=st.integers(1, 12),
    lattice=st.sampled_from([None, 1.0, 0.25]),
    scaler=st.sampled_from([None, None, MinMaxScaler, StandardScaler]),
    dtype=st.sampled_from([np.float64, np.float32]),
)
def test_equals_scikit_learn(seed, rows, dimensions, min_samples, lattice, scaler, dtype):
    rng = np.random.default_rng(seed)
    data = rng.normal(size=(rows, dimensions)) + 4 * rng.integers(0, 3, size=(rows, 1))
    eps = rng.uniform(0.3, 1.3) * dimensions**0.6
    if lattice:  # duplicates, and many distances of exactly eps
        data, eps = np.round(data / lattice) * lattice, np.ceil(eps / lattice) * lattice
    detector = DBSCAN(eps=eps, min_samples=min_samples)
    if scaler:
        detector = make_pipeline(scaler(), detector.set_params(eps=rng.uniform(0.05, 0.3) * eps))
    assert_same_fit(detector, data.astype(dtype))


@pytest.mark.parametrize("seed", range(8))
def test_ties_that_rounding_decides_go_as_in_scikit_learn(seed):
    data = np.random.default_rng(seed).integers(0, 22, size=(300, 2)) / 10
    assert_same_fit(DBSCAN(eps=0.1, min_samples=4), data)


def blobs(rng, rows, dimensions):
    centres = rng.uniform(-6, 6, (5, dimensions))
    return rng.normal(size=(rows, dimensions)) + centres[rng.integers(5, size=rows)]


SHAPES = {
    "blobs": blobs,
    "heavy tails": lambda rng, *shape: rng.standard_t(1, shape),
    "repeats": lambda rng, *shape: blobs(rng, *shape)[rng.zipf(1.1, shape[0]) % shape[0]],
    "tenths": lambda rng, *shape: blobs(rng, *shape).round(1),
    "counts": lambda rng, *shape: rng.poisson(30 / shape[1], shape).astype(float),
    "thread": lambda rng, rows, axes: np.sin(rng.random((rows, 1)) * rng.uniform(1, 30, axes)),
}


def eps_of_some_row(rng, data, min_samples):
    """So that this row is on the edge of being core, and the others are on both sides of it."""
    distances = np.sort(np.linalg.norm(data - data[rng.integers(len(data))], axis=1))
    return float(f"{distances[distances > 0][min_samples]:.2g}")


@pytest.mark.parametrize("dimensions", [2, 5, 40])
@pytest.mark.parametrize("shape", SHAPES)
def test_many_tiles_and_threads(shape, dimensions, monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda: 3)
    monkeypatch.setattr(threads, "_WORTH_THREADS", 1)
    rng = np.random.default_rng(dimensions)
    data = SHAPES[shape](rng, 4500 if dimensions == 2 else 1500, dimensions)
    for min_samples in (3, 12, 100):
        eps = eps_of_some_row(rng, data, min_samples)
        assert_same_fit(DBSCAN(eps=eps, min_samples=min_samples), data)


@pytest.mark.parametrize("seed", [97, 141, 163, 177, 411])
def test_ties_that_brute_force_rounds_each_way_differently(seed):
    rng = np.random.default_rng(seed)
    rows, axes, min_samples = map(rng.choice, ([60, 130, 400, 900], [16, 17, 33], [2, 3, 5, 10]))
    data = rng.poisson(10 / axes, (rows, axes)) * 0.1 + rng.normal(size=axes).round(1)
    eps = eps_of_some_row(rng, data, min_samples)
    assert_same_fit(DBSCAN(eps=eps, min_samples=min_samples), data)


@pytest.mark.parametrize("algorithm", ["kd_tree", "ball_tree"])
@pytest.mark.parametrize("leaf_size", [2, 30])
def test_ties_that_the_shape_of_the_tree_decides(algorithm, leaf_size):
    """A tree takes a node if the root of 13 is at most eps, but a point if 13 is at most eps²."""
    rng = np.random.default_rng(leaf_size)
    data = np.repeat(rng.integers(0, 60, (200, 2)), rng.integers(1, 4, 200), axis=0).astype(float)
    detector = DBSCAN(eps=np.sqrt(13), min_samples=6, algorithm=algorithm, leaf_size=leaf_size)
    assert_same_fit(detector, data)


@pytest.mark.parametrize("offset", [1e4, 1e9, 1e45])
def test_single_precision_decides_nothing(offset):
    rng = np.random.default_rng(0)
    line = np.cumsum(1 + rng.choice([-1e-9, -1e-9, -1e-9, 1e-9], 500))
    strays = -offset * rng.random(20)  # they widen the tiles that they fall into
    data = np.r_[line, strays, offset + line][:, None] * [0.6, 0.8]
    assert_same_fit(DBSCAN(eps=1, min_samples=3), data)


def test_the_tree_does_not_depend_on_the_threads(monkeypatch):
    points, trees = np.random.default_rng(0).standard_t(2, size=(30_000, 3)), []
    for count in (1, 4):
        monkeypatch.setattr(threads, "thread_count", lambda count=count: count)
        trees.append(build_tree(points, np.ones(len(points), np.int64), np.ones(3)))
    assert all(map(np.array_equal, *trees))
    tree = trees[0]
    assert np.array_equal(tree.points, points[tree.order])
    for node in range(0, len(tree.start), 7):
        members = tree.points[tree.start[node] : tree.stop[node]]
        assert np.array_equal([tree.low[node], tree.high[node]], [members.min(0), members.max(0)])
        assert not node or node - tree.child[tree.parent[node]] in (0, 1)


def test_behind_a_projection():
    data = np.random.default_rng(0).standard_t(4, size=(1500, 6))
    assert_same_fit(make_pipeline(StandardScaler(), PCA(3), DBSCAN(eps=0.4)), data)


def test_the_ball_is_closed_and_holds_its_centre():
    assert_same_fit(DBSCAN(eps=1, min_samples=2), np.array([[0.0], [1.0]]))


@pytest.mark.parametrize("step", [1, -1])
def test_a_border_point_goes_to_the_first_cluster(step):
    data = np.array([-1, -0.5, -0.2, 0, 1, 2, 2.2, 2.5, 3])[::step, None]
    assert_same_fit(DBSCAN(eps=1, min_samples=4), data)


def test_one_dense_ball_takes_linear_memory():
    training = prepare(np.random.default_rng(0).random((20_000, 3)) / 2).training
    Geometries(DBSCAN(eps=1), prepare(training.rows[:99]).training).fit()  # compiles
    tracemalloc.start()
    labels = Geometries(DBSCAN(eps=1), training).fit().labels
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert not labels.any()
    assert peak < 1000 * len(training)


@pytest.mark.parametrize("rate", [0.002, 0.02, 0.3])
@pytest.mark.parametrize("rows", [300, 5000])
def test_the_picked_eps_is_the_least_for_the_rate(rate, rows):
    data = np.random.default_rng(0).standard_t(3, size=(rows, 3)) * 1e3
    eps = eps_for(data, 8, rate)
    flagged = [
        np.mean(DBSCAN(eps=e, min_samples=8).fit_predict(data) < 0) for e in (eps, 0.98 * eps)
    ]
    assert flagged[0] <= rate < flagged[1]


def test_eps_is_picked_for_identical_rows():
    assert 0 < eps_for(np.ones((50, 2)), 5, 0.02) < 1
