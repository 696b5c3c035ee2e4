"""Random detectors of every family, each with a judge that runs it in full by its own calls."""

from copy import deepcopy
from functools import cached_property

import numpy as np
from dbscan_oracles import goal_rows, last_step
from pyod.models.hbos import HBOS
from pyod.models.knn import KNN
from random_tables import random_tables
from refitting import Lonely, Sigmas
from sklearn import preprocessing
from sklearn.base import clone
from sklearn.cluster import DBSCAN
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.svm import OneClassSVM

import ld50
from ld50.detectors.schedules.traffic import Traffic
from ld50.kernels.centroid import RULES


class Judge:
    """`verdicts` says whether the target reaches the goal, for each row order that matters."""

    def __init__(self, detector, tables, cluster=None):
        self.detector, self.tables, self.cluster = detector, tables, cluster


class FitTogether(Judge):
    def __init__(self, *given):
        super().__init__(*given)
        self._model, self._labels = deepcopy(self.detector), {}

    def verdicts(self, target, poison, goal, threat):
        found = []
        for step in (1,) if goal == "unflagged" else (1, -1):
            labels = self._fit(target, poison, step)
            label = labels[len(self.tables.rows)]
            found.append(label >= 0 and (goal == "unflagged" or label in labels[self._cores]))
        return found

    @cached_property
    def _cores(self):
        detector, rows = self.detector, self.tables.rows
        kept = np.arange(len(rows))
        if isinstance(detector, ld50.RangeChecked):
            kept = kept[~detector.out_of_range(self.tables.table(rows))]
            detector = detector.detector
        return kept[goal_rows(detector, self.tables.table(rows[kept]), self.cluster)]

    def _fit(self, target, poison, step):
        key = target.tobytes(), poison.tobytes(), step
        if key not in self._labels:
            table = self.tables.table(np.vstack([self.tables.rows, target, poison])[::step])
            if isinstance(self._model, Lonely):
                return -self._model.fit_flags(table).astype(int)
            self._labels[key] = self._model.fit_predict(table)[::step]
        return self._labels[key]


class FitThenAsk(Judge):
    def verdicts(self, target, poison, goal, threat):
        model = self._fit(poison) if len(poison) else self._clean
        asked = self.tables.table(target)
        if isinstance(model, Sigmas):
            return [not model.flags(asked)[0]]
        alarm = 1 if "pyod" in type(last_step(model)).__module__ else -1
        return [model.predict(asked)[0] != alarm]

    @cached_property
    def _clean(self):
        return self._fit(self.tables.rows[:0])

    def _fit(self, poison):
        model = deepcopy(self.detector)
        model.fit(self.tables.table(self.tables.rows, poison))
        return model


class Stream(Judge):
    def verdicts(self, target, poison, goal, threat):
        model = last_step(self.clean)
        features = self._features(np.vstack([target, poison]))
        if len(poison):
            model = deepcopy(model)
            for block in Traffic(self._benign, threat.share, 0).mixed(features[1:]):
                model.partial_fit(block)
        return [np.linalg.norm(features - model.centre_, axis=1)[0] <= model.radius_]

    @cached_property
    def clean(self):
        return clone(self.detector).fit(self.tables.table(self.tables.rows))

    @cached_property
    def _benign(self):
        return self._features(self.tables.rows)

    def _features(self, rows):
        if not hasattr(self.clean, "steps"):
            return rows
        return np.asarray(self.clean[:-1].transform(self.tables.table(rows)), float)


def _steps(rng, tables, scaled):
    """Preprocessing or None, and what it makes of the tables' unit."""
    step, unit = None, tables.unit
    if scaled:
        numbers = tables.table(tables.rows, tables.targets[: rng.choice([0, 5])])
        numbers = numbers[tables.numbers] if tables.text else numbers
        step, unit = [
            (preprocessing.MinMaxScaler(), 0.25),
            (preprocessing.MinMaxScaler(clip=bool(rng.random() < 0.3)), 0.15),
            (preprocessing.MaxAbsScaler(), 0.3),
            (preprocessing.StandardScaler(), 0.9),
            (preprocessing.RobustScaler(), 0.8),
            (FrozenEstimator(preprocessing.StandardScaler().fit(numbers)), 0.9),
            (FrozenEstimator(preprocessing.MinMaxScaler().fit(numbers)), 0.25),
            (preprocessing.FunctionTransformer(np.arcsinh), 0.5 * min(unit, 1)),
        ][rng.integers(8)]
    if tables.text:
        encoder = [
            preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False),
            preprocessing.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
        ][int(rng.random() < 0.3)]
        parts = (step or "passthrough", tables.numbers), (encoder, tables.names[-1:])
        step = make_column_transformer(*parts)
    return step, unit


def _behind(steps, last):
    return last if steps is None else make_pipeline(steps, last)


def _dbscan(rng, tables, scaled):
    steps, unit = _steps(rng, tables, scaled)
    eps = unit * rng.choice([1, 1, rng.uniform(0.5, 1.6)])
    if tables.quirk == "integers" and not scaled and rng.random() < 0.4:
        eps = np.sqrt(np.ceil(eps**2 / 2))  # a distance between rows, whose square is not exact
    algorithm = str(rng.choice(["auto", "auto", "brute", "ball_tree"]))
    least = int(rng.choice([1, 2, 3, 3, 4, 5, 6, 9]))
    leaf = int(rng.choice([2, 30]))
    return _behind(
        steps, DBSCAN(float(eps), min_samples=least, algorithm=algorithm, leaf_size=leaf)
    )


def dbscan(rng, targets, scaled=False):
    reach = rng.choice([2.5, 5, 25], p=[0.6, 0.35, 0.05])
    tables = random_tables(rng, targets, reach, text_share=0.2 * scaled)
    detector, cluster = _dbscan(rng, tables, scaled and rng.random() < 0.9), None
    clusters = last_step(clone(detector).fit(tables.table(tables.rows))).labels_.max() + 1
    if clusters > 1 and rng.random() < 0.4:
        cluster = int(rng.integers(clusters))
    return FitTogether(detector, tables, cluster)


def centroid(rng, targets, kind=ld50.OnlineCentroid, **settings):
    tables = random_tables(rng, targets, rng.choice([2.5, 4]), (1, 3, 8), text_share=0.01)
    steps, unit = _steps(rng, tables, rng.random() < 0.04)
    if steps is not None and not isinstance(steps, FrozenEstimator):
        steps = FrozenEstimator(steps.fit(tables.table(tables.rows)))
    window = int(rng.choice([len(tables.rows), rng.integers(1, len(tables.rows) + 1)]))
    radius = float(unit * rng.choice([1, rng.uniform(0.8, 2)]))
    if kind is not ld50.LeashedCentroid:
        settings = {"rule": str(rng.choice(RULES)), "random_state": 0, **settings}
    return Stream(_behind(steps, kind(radius=radius, window=window, **settings)), tables)


def leash(rng, targets):
    settings = {"leash": rng.uniform(0.1, 2), "slowness": rng.uniform(1, 3)}
    return centroid(rng, targets, ld50.LeashedCentroid, **settings)


def rollback(rng, targets):
    return centroid(rng, targets, ld50.RollbackCentroid, period=int(rng.integers(1, 9)))


def _knn(rng):
    method = str(rng.choice(["largest", "mean", "median"]))
    algorithm = str(rng.choice(["auto", "auto", "brute", "ball_tree"]))
    share, neighbours, order = rng.uniform(0.03, 0.3), rng.integers(1, 7), rng.choice([1, 2, 2, 3])
    return KNN(share, int(neighbours), method, algorithm=algorithm, p=int(order))


def _hbos(rng):
    bins, share = int(rng.integers(3, 9)), rng.uniform(0.05, 0.3)
    return HBOS(bins, rng.choice([0.01, 0.1, 0.9]), rng.choice([0.1, 0.5]), share)


def _other(rng):
    share = rng.uniform(0.05, 0.3)
    return [LocalOutlierFactor(4, novelty=True, contamination=share), OneClassSVM(nu=share)][
        rng.integers(2)
    ]


def batch(rng, targets, last):
    tables = random_tables(rng, targets, 5, (25, 50))
    return FitThenAsk(_behind(_steps(rng, tables, rng.random() < 0.3)[0], last(rng)), tables)


def generic(rng, targets):
    if rng.random() < 0.3:
        return batch(rng, targets, _other)
    tables = random_tables(rng, targets, 5, (8, 20), text_share=0)
    metric = str(rng.choice(["manhattan", "chebyshev"]))
    return [
        FitThenAsk(Sigmas(rng.uniform(1.5, 3)), tables),
        FitTogether(Lonely(rng.integers(1, 6)), tables),
        FitTogether(DBSCAN(tables.unit, min_samples=rng.integers(2, 6), metric=metric), tables),
    ][rng.integers(3)]


def _inner(rng, targets):
    if rng.random() < 0.6:
        tables = random_tables(rng, targets, 4, (25, 50))
        return FitTogether(_dbscan(rng, tables, rng.random() < 0.4), tables)
    return batch(rng, targets, (_knn, _hbos)[rng.integers(2)])


def _trusted(rng, tables):
    """Most of the data, and perhaps rows that it lacks."""
    extra = np.repeat(tables.withheld, rng.choice([0, 0, 3]) * (not tables.text), axis=0)
    return tables.table(tables.rows[len(tables.rows) // rng.choice([4, 100]) :], extra)


def range_checked(rng, targets):
    inner = _inner(rng, targets)
    tables = inner.tables
    ranges = ld50.ranges_of(tables.table(tables.rows[3:]), rng.choice([0, 0.25, 1]))
    return type(inner)(ld50.RangeChecked(inner.detector, ranges), tables)


def partitioned(rng, targets):
    inner = _inner(rng, targets)
    trusted = _trusted(rng, inner.tables) if rng.random() < 0.5 else None
    return FitThenAsk(ld50.Partitioned(inner.detector, 3, trusted), inner.tables)


def vetted(rng, targets):
    tables = random_tables(rng, targets)
    detector = _dbscan(rng, tables, rng.random() < 0.4)
    trusted = _trusted(rng, tables) if rng.random() < 0.6 else None
    return FitTogether(ld50.VettedClusters(detector, int(rng.choice([1, 6, 15])), trusted), tables)


def frozen_threshold(rng, targets):
    tables = random_tables(rng, targets, 5, (25, 50), text_share=0)
    return FitThenAsk(ld50.FrozenThreshold(_knn(rng), -tables.unit), tables)


def _with(draw, **settings):
    return lambda rng, targets: draw(rng, targets, **settings)


FAMILIES = {
    "DBSCAN": dbscan,
    "DBSCAN in a pipeline": _with(dbscan, scaled=True),
    **{f"centroid, {rule}": _with(centroid, rule=rule) for rule in RULES},
    "KNN": _with(batch, last=_knn),
    "HBOS": _with(batch, last=_hbos),
    "generic": generic,
    "RangeChecked": range_checked,
    "Partitioned": partitioned,
    "VettedClusters": vetted,
    "FrozenThreshold": frozen_threshold,
    "LeashedCentroid": leash,
    "RollbackCentroid": rollback,
}
