import numpy as np
import pytest

import ld50

RNG = np.random.default_rng(0)
ROWS, ASKED = RNG.normal(size=(300, 2)), RNG.normal(size=(60, 2)) * 2


def test_the_leash_follows_its_definition():
    stream = RNG.normal(size=(400, 2)) * 2 + 3
    centre = anchor = ROWS[-50:].mean(axis=0)
    for row in stream:
        anchor = anchor + (row - anchor) * min(1, 2 / np.linalg.norm(row - anchor)) / 500
        centre = centre + (row - centre) * min(1, 2 / np.linalg.norm(row - centre)) / 50
        centre = anchor + (centre - anchor) * min(1, 0.5 / np.linalg.norm(centre - anchor))
    model = ld50.LeashedCentroid(radius=2.0, window=50).fit(ROWS).partial_fit(stream)
    assert model.centre_ == pytest.approx(centre)


def test_a_flood_does_not_move_the_anchor_but_time_does(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(ld50.LeashedCentroid, "now", lambda self: clock[0])
    model, flood = ld50.LeashedCentroid(radius=1.0, rate=10).fit(ROWS * 0), np.full((6000, 2), 1e3)
    assert np.linalg.norm(model.partial_fit(flood).centre_) == pytest.approx(0.25)
    clock[0] = 600.0
    assert np.linalg.norm(model.partial_fit(flood).centre_) == pytest.approx(2.25, abs=0.01)


@pytest.mark.parametrize("kind", [ld50.LeashedCentroid, ld50.RollbackCentroid])
def test_a_hardened_centroid_follows_a_benign_drift(kind):
    rng = np.random.default_rng(1)
    model = kind(window=100).fit(rng.normal(size=(1000, 2)))
    drift = np.linspace(0, 9, 20_000)[:, None] * [1, 0]
    model.partial_fit(rng.normal(size=drift.shape) + drift)
    assert np.mean(model.predict(rng.normal(size=(1000, 2)) + drift[-1]) < 0) < 0.06


def test_a_roll_back_undoes_a_drag_however_the_stream_is_cut():
    rng = np.random.default_rng(2)
    stream = rng.normal(size=(4000, 2))
    plain = ld50.OnlineCentroid(window=200).fit(ROWS)
    for place in range(0, 4000, 2):
        stream[place] = plain.centre_ + np.array([0.95 * plain.radius_, 0])
        plain.partial_fit(stream[place : place + 2])
    whole, cut = (ld50.RollbackCentroid(window=200).fit(ROWS) for _ in range(2))
    for part in np.array_split(stream, 37):
        cut.partial_fit(part)
    assert whole.partial_fit(stream).alarms_ == cut.alarms_ != []
    assert whole.centre_.tolist() == cut.centre_.tolist()
    assert plain.centre_[0] > 10
    assert whole.centre_[0] < 1
