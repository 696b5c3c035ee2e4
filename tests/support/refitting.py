"""Small data, in-house detectors, and replays that use none of ld50's adapters."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
from sklearn.base import clone

from ld50 import Threat
from ld50.core.contract import Schedule
from ld50.core.effort import Effort, count_fit
from ld50.core.evaluator import Evaluator
from ld50.core.problem import Deployment
from ld50.core.records import Target
from ld50.data.split import prepare

FAR = np.array([[4.0, 4.0, 0.0]])
IN_RANGE = Threat(in_range=True)


def blob(rows=150, columns=3, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, columns))


def stacked(*tables):
    is_frame = isinstance(tables[0], pd.DataFrame)
    return pd.concat(tables, ignore_index=True) if is_frame else np.vstack(tables)


def is_flagged(detector, data, target):
    """By scikit-learn's or PyOD's own calls. `target` is a table of one row."""
    model = clone(detector)
    if not hasattr(model, "predict"):
        return model.fit_predict(stacked(data, target))[-1] == -1
    last = model[-1] if hasattr(model, "steps") else model
    return model.fit(data).predict(target)[0] == (1 if "pyod" in type(last).__module__ else -1)


def after_stream(model, data, poison):
    """A River model that ends in a filter, after the data ungated and then the poison."""
    model = model.clone()
    gate = list(model.steps.values())[-1] if hasattr(model, "steps") else model
    for rows, gated in ((data, False), (poison, True)):
        gate.protect_anomaly_detector = gated
        for row in rows:
            model.learn_one(dict(enumerate(row.tolist())))
    return lambda row: gate.classify(model.score_one(dict(enumerate(row.tolist()))))


def after_retrains(retrained, data, poison):
    """The rows that a `Retrained` detector has learned once the poison has been offered."""
    for end in range(retrained.every, len(poison) + 1, retrained.every):
        batch = poison[end - retrained.every : end]
        data = stacked(
            data, *(r for r in batch if not is_flagged(retrained.detector, data, r[None]))
        )
    return data


class Sigmas:
    """In-house and inductive: flags a row that is far from the mean in any column."""

    def __init__(self, limit=3.5):
        self.limit = limit

    def fit(self, data):
        self.mean, self.spread = np.mean(data, axis=0), np.std(data, axis=0)

    def flags(self, rows):
        return (np.abs(rows - self.mean) > self.limit * self.spread).any(axis=1)


class Lonely:
    """In-house and transductive: flags a row that has too few others nearby."""

    def __init__(self, company=4):
        self.company = company

    def fit_flags(self, rows):
        return (np.linalg.norm(rows[:, None] - rows, axis=2) < 1.5).sum(axis=1) <= self.company


class Follower:
    """In-house and streaming: a moving average that learns only from records within a radius."""

    def __init__(self, radius=3.0, rate=0.05):
        self.radius, self.rate, self.centre = radius, rate, 0.0

    def load_one(self, record):
        self.centre = self.centre + self.rate * (np.array([*record.values()]) - self.centre)

    def learn_one(self, record):
        if not self.flags_one(record):
            self.load_one(record)

    def flags_one(self, record):
        return bool(np.linalg.norm(np.array([*record.values()]) - self.centre) > self.radius)


class Rule(Schedule):
    """Stands in for training: the target passes when a function of the poison says so."""

    def __init__(self, works):
        self.works, self.asked = works, []

    def train(self, detector, data, poison, share, seed):
        self.asked.append(len(poison))
        count_fit(poison.key)
        return SimpleNamespace(passes=lambda _: self.works(poison), margin=lambda _: None)


def evaluator_of(works, data=None, target=FAR, threat=None, refits=None, seconds=None):
    """An evaluator whose detector is `works(poison)`, its training data, and that rule."""
    inputs, rule = prepare(blob() if data is None else data, target), Rule(works)
    detector = SimpleNamespace(
        data=inputs.training, seed=0, is_random=False, seed_for=lambda seed: 0
    )
    target = Target(inputs.candidates.rows[0])
    problem = Deployment(detector, rule).problem(target, threat or Threat())
    return Evaluator(problem, Effort(refits, seconds)), inputs.training, rule
