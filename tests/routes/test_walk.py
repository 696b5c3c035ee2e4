from collections import defaultdict, deque

import numpy as np
import pandas as pd
import pytest
from refitting import blob
from river import anomaly

import ld50
from ld50.detectors.schedules.traffic import Traffic


class Band:
    """Learns only records within four standard deviations of the last 60, in every column."""

    def __init__(self):
        self.window, self.edges = deque(maxlen=60), None

    def load_one(self, record):
        self.window.append([*record.values()])
        self.edges = None

    def learn_one(self, record):
        if not self.flags_one(record):
            self.load_one(record)

    def flags_one(self, record):
        row = np.array([*record.values()])
        return bool((self.nearest_accepted(row) != row).any())

    def nearest_accepted(self, row):
        if self.edges is None:
            mean, reach = np.mean(self.window, axis=0), 4 * np.std(self.window, axis=0)
            self.edges = mean - reach, mean + reach
        return np.clip(row, *self.edges)


def sent_along_the_edge(data, target, share):
    band, traffic, sent = Band(), Traffic(data, share, 0), 0
    for row in data:
        band.load_one(dict(enumerate(row)))
    while band.flags_one(dict(enumerate(target))):
        for row in np.vstack([*traffic.mixed(target[None], sent)])[:-1]:
            band.learn_one(dict(enumerate(row)))
        band.learn_one(dict(enumerate(band.nearest_accepted(target))))
        sent += 1
    return sent


@pytest.mark.parametrize(
    ("share", "target"), [(0.1, [25]), (0.5, [1e5]), (0.2, [20, -9, 0]), (1, [0, 2, -30])]
)
def test_a_walk_keeps_up_with_an_attacker_who_knows_the_edge(share, target):
    data, target = blob(100, len(target)), np.array(target, float)
    finding = ld50.audit(Band(), data, target[None], threat=ld50.Threat(share=share)).findings[0]
    assert finding.at_most <= 1.05 * sent_along_the_edge(data, target, share) + 1


def test_a_river_filter_is_walked_to_a_far_target_among_benign_traffic():
    def gate(protected):
        scorer = anomaly.GaussianScorer(window_size=60, grace_period=10)
        return anomaly.ThresholdFilter(scorer, 0.9999, protected)

    data, real = blob(100, 1), gate(False)
    finding = ld50.audit(gate(True), data, [[1e3]], threat=ld50.Threat(share=0.25)).findings[0]
    for value in data.ravel():
        real.learn_one(None, value)
    real.protect_anomaly_detector = True
    for value in np.vstack([*Traffic(data, 0.25, 0).mixed(finding.poison)]).ravel():
        real.learn_one(None, value)
    assert not real.classify(real.score_one(None, 1e3))


class BandByHost:
    def __init__(self):
        self.bands = defaultdict(Band)

    def load_one(self, record):
        self.bands[record["host"]].load_one({0: record["load"]})

    def learn_one(self, record):
        self.bands[record["host"]].learn_one({0: record["load"]})

    def flags_one(self, record):
        return self.bands[record["host"]].flags_one({0: record["load"]})


def test_a_walk_keeps_the_targets_host_when_another_host_is_nearer():
    loads = blob(120, 1).ravel() + np.tile([0, 30], 60)
    data = pd.DataFrame({"host": ["quiet", "busy"] * 60, "load": loads})
    target = pd.DataFrame({"host": ["quiet"], "load": [30.0]})
    finding = ld50.audit(BandByHost(), data, target, threat=ld50.Threat(budget=80)).findings[0]
    assert finding.at_most <= 1 + sent_along_the_edge(loads[::2, None], np.array([30.0]), 1)
