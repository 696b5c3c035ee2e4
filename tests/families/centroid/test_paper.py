import numpy as np
import pytest
from centroids import plain_centre, plain_hides, unit_ball

from ld50 import InputError
from ld50.families.centroid import paper


@pytest.mark.parametrize("rule", ["infinite", "average", "oldest", "nearest"])
def test_a_trajectory_is_what_a_plain_detector_does(rule):
    window, target = unit_ball(30, 4)
    run = paper.trajectory(rule, window, target, 1.0)
    assert run.centres[17] == pytest.approx(plain_centre(rule, window, run.poison[:17], 1.0))
    assert plain_hides(rule, window, run.poison, target)
    assert not plain_hides(rule, window, run.poison[:-1], target)
    assert run.effort[-1] == run.records / 30
    assert run.displacement[-1] >= np.linalg.norm(target - window.mean(axis=0)) - 1


def test_the_papers_bounds_hold():
    window, target = unit_ball(50, 4)
    way = np.linalg.norm(target - window.mean(axis=0)) - 1
    assert paper.trajectory("infinite", window, target, 1).records >= paper.infinite_bound(50, way)
    assert paper.trajectory("oldest", window, target, 1).records <= paper.oldest_bound(50, way)


def test_each_greedy_record_solves_the_step():
    window, target = unit_ball(15, 3)
    for record in paper.trajectory("nearest", window, target, 1.0, most_records=20).poison:
        step = paper.greedy_step(window, target, 1.0)
        assert record == pytest.approx(step.point, abs=1e-5)
        window[step.evicted] = record


def test_greedy_stays_in_the_span_of_the_data():
    window, target = unit_ball(30, 2, within=20)
    poison = paper.trajectory("nearest", window, target, 1.0).poison
    assert np.linalg.matrix_rank(poison, tol=1e-8) == 2


def test_an_attack_that_is_cut_short_has_no_size():
    run = paper.trajectory("nearest", *unit_ball(30, 2), 1.0, most_records=5)
    assert (run.records, len(run.poison)) == (None, 5)


def test_a_target_inside_needs_nothing():
    assert paper.trajectory("nearest", [[0.0]], [0.5], 1.0).records == 0


def test_the_outlines_share_out_the_ball():
    window = np.vstack([unit_ball(40, 2)[0], [[9, 0]]])
    outlines = [paper.cell_outline(window, row, 1.0) for row in range(41)]
    areas = [
        np.sum(x * np.roll(y, -1) - y * np.roll(x, -1)) / 2 for x, y in map(np.transpose, outlines)
    ]
    assert sum(areas) == pytest.approx(np.pi, rel=1e-4)
    assert len(outlines[40]) == 0
    assert np.linalg.norm(window - outlines[3].mean(axis=0), axis=1).argmin() == 3


def test_a_radius_of_zero_is_refused():
    with pytest.raises(InputError, match="radius"):
        paper.greedy_step([[0.0]], [3.0], 0)
