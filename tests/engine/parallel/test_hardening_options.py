import re

import pytest
from elsewhere import leave_the_rest_to_workers
from refitting import FAR, blob

import ld50

REQUEST = ld50.OnlineCentroid(rule="oldest", radius=3.0), blob(60), FAR + blob(4) * 0.2
SMALL = {"max_targets": 2, "threat": ld50.Threat(budget=64)}


def untimed(result):
    return re.sub(r'"(train_seconds|size_bytes)": [^,]+', "", result.to_json())


@pytest.fixture(scope="module")
def whole():
    return ld50.harden(*REQUEST, **SMALL, workers=1)


def test_options_attacked_in_a_worker_give_the_same_result(whole, monkeypatch):
    seen = leave_the_rest_to_workers(monkeypatch)
    shared = ld50.harden(*REQUEST, **SMALL, workers=2)
    assert set(seen) == {"Pricing options", "Attacking options"}
    assert untimed(shared) == untimed(whole)
    assert [option.report for option in shared.options] == [o.report for o in whole.options]


def test_an_interrupted_search_resumes(whole, tmp_path):
    def stop(stage, done, total):
        if (stage, done) == ("Attacking options", 2):
            raise KeyboardInterrupt

    steps = []
    assert not ld50.harden(*REQUEST, **SMALL, journal=tmp_path, progress=stop).complete
    resumed = ld50.harden(*REQUEST, **SMALL, journal=tmp_path, progress=lambda *s: steps.append(s))
    assert next(done for stage, done, _ in steps if stage == "Attacking options") == 2
    assert untimed(resumed) == untimed(whole)
    assert not list(tmp_path.iterdir())
