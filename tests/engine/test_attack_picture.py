import numpy as np
import pytest

from ld50.core.results.picture import Scene
from ld50.engine.attack_picture import MOST_PATH_POINTS, picture_of


def bridge(dimensions, hops=6, kind="stacks"):
    rng = np.random.default_rng(dimensions)
    data, target = rng.normal(size=(400, dimensions)), np.full(dimensions, 6.0)
    path = np.linspace(data[0], target, hops) + rng.normal(0, 0.05, (hops, dimensions))
    return Scene(kind, data, target, path, range(1, hops + 1), 0.5)


@pytest.mark.parametrize("dimensions", [1, 2, 3, 40])
def test_distances_to_the_target_are_true(dimensions):
    scene = bridge(dimensions)
    picture = picture_of(scene, 0)
    x, y, _ = np.array(picture.path).T
    assert np.hypot(x, y) == pytest.approx(np.linalg.norm(scene.path - scene.target, axis=1), 1e-4)
    columns, rows, counts = np.array(picture.density).T
    centres = (
        picture.left + picture.cell * (columns + 0.5),
        picture.bottom + picture.cell * (rows + 0.5),
    )
    drawn = np.sort(np.repeat(np.hypot(*centres), counts))
    true = np.sort(np.linalg.norm(scene.data - scene.target, axis=1))
    assert len(drawn) > 350
    assert drawn[:350] == pytest.approx(true[:350], abs=picture.cell)


def test_a_long_path_is_thinned_and_keeps_its_count():
    stacks, walk = (picture_of(bridge(3, 5000, kind), 0) for kind in ("stacks", "walk"))
    assert len(stacks.path) == len(walk.path) == MOST_PATH_POINTS
    assert sum(count for _, _, count in stacks.path) == sum(range(1, 5001))
    assert walk.path[-1][2] == 5000


def test_a_far_decoy_does_not_shrink_the_data():
    scene = bridge(2)
    picture = picture_of(
        Scene("stacks", scene.data, scene.target, np.array([[1e12, 0]]), [1], None), 0
    )
    assert picture.right < 100
    assert len(picture.density) > 50


def test_everything_in_one_place_still_has_a_frame():
    picture = picture_of(
        Scene("stacks", np.ones((5, 3)), np.ones(3), np.ones((1, 3)), [4], None), 0
    )
    assert picture.left < 0 < picture.right
    assert [count for _, _, count in picture.density] == [5]
