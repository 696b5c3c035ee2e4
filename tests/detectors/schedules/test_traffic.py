import numpy as np
import pytest

from ld50.detectors.schedules import traffic as module
from ld50.detectors.schedules.traffic import Traffic, offer_benign
from ld50.kernels.centroid import Window, offer

ROWS, POISON = np.arange(1.0, 8)[:, None], -np.arange(1.0, 41)[:, None]


@pytest.mark.parametrize("share", [1, 0.7, 0.5, 0.1, 0.03])
def test_the_stream_has_the_share_however_it_is_cut(share, monkeypatch):
    traffic = Traffic(ROWS, share, seed=3)
    whole = np.vstack([*traffic.mixed(POISON)])
    assert len(whole) == traffic.length(40) == int(40 / share + 1e-9)
    assert whole[whole < 0].tolist() == POISON.ravel().tolist()
    monkeypatch.setattr(module, "_BLOCK_CELLS", 7)
    pieces = np.vstack([*traffic.mixed(POISON[:13]), *traffic.mixed(POISON[13:], sent=13)])
    assert pieces.tolist() == whole.tolist()


def test_planners_see_the_stream_that_is_replayed():
    traffic = Traffic(ROWS, 0.3, seed=1)
    planned, replayed = Window.of("oldest", ROWS), Window.of("oldest", ROWS)
    for sent, record in enumerate(POISON):
        offer_benign(planned, 6.0, traffic, sent)
        offer(planned, record[None], 6.0)
    offer(replayed, np.vstack([*traffic.mixed(POISON)]), 6.0)
    assert planned.points.tolist() == replayed.points.tolist()
