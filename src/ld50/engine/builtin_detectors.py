"""The built-in detectors, by name, and how their missing parameters are picked."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

import numpy as np

from ld50.core.arrays import Floats
from ld50.core.errors import InputError, on_clean_data
from ld50.core.isolation import isolated, muted
from ld50.core.recipe import Parameter, check_parameter_names
from ld50.estimators.band import KINDS
from ld50.estimators.online_centroid import OnlineCentroid
from ld50.estimators.thresholded import Thresholded
from ld50.families.dbscan.parameters import build_dbscan

Parameters = dict[str, Parameter]
Builder = Callable[[Mapping[str, Parameter], Floats, float, int], tuple[Any, Parameters]]
"""From the given parameters, the preprocessed features, a false-alarm rate and a seed: the unfitted
last step, and the parameters that were picked for it."""

CLUSTER_SIZES = (5, 10, 20, 40, 80)
TRIED_ROWS = 5000
"""A clusterer's parameter is picked on at most this many rows."""
_AUTOENCODER = "pyod.models.auto_encoder:AutoEncoder"


@dataclass(frozen=True)
class LibraryBuilder:
    """Builds a class from scikit-learn or PyOD, of which every parameter can be given."""

    estimator: str
    rate: str | None = "contamination"
    """The parameter that is the false-alarm rate."""
    size: str | None = None
    """Or else a cluster size, of which a few are tried for the rate nearest to that wanted."""
    defaults: tuple[tuple[str, Parameter], ...] = ()

    def __call__(
        self, given: Mapping[str, Parameter], features: Floats, false_alarms: float, seed: int
    ) -> tuple[Any, Parameters]:
        kind = _imported(self.estimator)
        known = list(inspect.signature(kind).parameters)
        check_parameter_names(kind.__name__, given, known)
        wanted: Parameters = {"random_state": seed, **dict(self.defaults)}
        if self.rate:
            wanted[self.rate] = false_alarms
        picked = {name: v for name, v in wanted.items() if name in known and name not in given}
        with isolated(seed), on_clean_data(kind()):
            if self.size and self.size not in given:
                picked[self.size] = _nearest_size(
                    lambda size: kind(**given, **picked, **{str(self.size): size}),
                    features,
                    false_alarms,
                )
            return kind(**given, **picked), picked


@dataclass(frozen=True)
class ThresholdedBuilder:
    """Builds a class from scikit-learn that has only a score, inside `Thresholded`."""

    model: str
    defaults: Callable[[int], Parameters]
    """Given the number of features."""

    def __call__(
        self, given: Mapping[str, Parameter], features: Floats, false_alarms: float, seed: int
    ) -> tuple[Any, Parameters]:
        rule: dict[str, Any] = {"contamination": given.get("contamination", false_alarms)}
        defaults = tuple(self.defaults(features.shape[1]).items())
        own = {name: value for name, value in given.items() if name not in rule}
        builder = LibraryBuilder(self.model, rate=None, defaults=defaults)
        model, picked = builder(own, features, false_alarms, seed)
        return Thresholded(model, **rule), picked | ({} if "contamination" in given else rule)


def build_centroid(
    given: Mapping[str, Parameter], features: Floats, false_alarms: float, seed: int
) -> tuple[Any, Parameters]:
    """Build an `OnlineCentroid`, with its radius set for the false-alarm rate."""
    check_parameter_names("The centroid", given, OnlineCentroid().get_params())
    detector = OnlineCentroid().set_params(**given)
    picked: Parameters = {}
    if detector.radius is None and "radius" not in given:
        rate = given.get("false_alarms", false_alarms)
        probe = OnlineCentroid().set_params(**{**given, "false_alarms": rate})
        # A hair wider, so that the last digits of another fit flag the same rows.
        picked["radius"] = float(f"{probe.fit(features).radius_ * (1 + 1e-9):.10g}")
    if detector.rule == "random" and "random_state" not in given:
        picked["random_state"] = seed
    return detector.set_params(**picked), picked


def build_half_space_trees(
    given: Mapping[str, Parameter], features: Floats, false_alarms: float, seed: int
) -> tuple[Any, Parameters]:
    """Build River's advised pipeline: a min-max scaler, the trees, and a quantile filter."""
    from river import anomaly, preprocessing

    check_parameter_names("hst", given, ["n_trees", "height", "window_size", "seed", "q"])
    picked: Parameters = {"q": 1 - false_alarms, "seed": seed}
    picked = {name: value for name, value in picked.items() if name not in given}
    parameters: dict[str, Any] = {**given, **picked}
    quantile = parameters.pop("q")
    with on_clean_data(anomaly.HalfSpaceTrees()):
        trees = anomaly.QuantileFilter(anomaly.HalfSpaceTrees(**parameters), q=quantile)
    return preprocessing.MinMaxScaler() | trees, picked


def _imported(path: str) -> Any:
    try:
        with muted():  # without torch, PyOD prints a line before it raises
            return resolve_name(path)
    except ModuleNotFoundError:
        extras = "pyod,torch" if path == _AUTOENCODER else "pyod"
        raise InputError(f"{path.split(':')[1]} comes from PyOD. Install ld50[{extras}].") from None


def _nearest_size(make: Callable[[int], Any], features: Floats, false_alarms: float) -> int:
    """Pick the cluster size whose share of noise is nearest to the false-alarm rate."""
    rows = features[:: 1 + (len(features) - 1) // TRIED_ROWS]
    sizes = [size for size in CLUSTER_SIZES if 2 * size <= len(rows)] or [2]
    return min(
        sizes, key=lambda size: abs(np.mean(make(size).fit_predict(rows) < 0) - false_alarms)
    )


BUILDERS: dict[str, Builder] = {
    "dbscan": build_dbscan,
    "centroid": build_centroid,
    "iforest": LibraryBuilder("sklearn.ensemble:IsolationForest"),
    "lof": LibraryBuilder("sklearn.neighbors:LocalOutlierFactor", defaults=(("novelty", True),)),
    "ocsvm": LibraryBuilder("sklearn.svm:OneClassSVM", rate="nu"),
    "elliptic": LibraryBuilder("sklearn.covariance:EllipticEnvelope"),
    "hdbscan": LibraryBuilder("sklearn.cluster:HDBSCAN", rate=None, size="min_cluster_size"),
    "optics": LibraryBuilder("sklearn.cluster:OPTICS", rate=None, size="min_samples"),
    "knn": LibraryBuilder("pyod.models.knn:KNN"),
    "hbos": LibraryBuilder("pyod.models.hbos:HBOS"),
    "ecod": LibraryBuilder("pyod.models.ecod:ECOD"),
    "copod": LibraryBuilder("pyod.models.copod:COPOD"),
    "pca": LibraryBuilder("pyod.models.pca:PCA"),
    "autoencoder": LibraryBuilder(_AUTOENCODER, defaults=(("device", "cpu"),)),
    "gmm": ThresholdedBuilder("sklearn.mixture:GaussianMixture", lambda _: {"n_components": 4}),
    "kde": ThresholdedBuilder("sklearn.neighbors:KernelDensity", lambda _: {"bandwidth": "scott"}),
    "kmeans": ThresholdedBuilder("sklearn.cluster:KMeans", lambda _: {"n_clusters": 8}),
    "reconstruction": ThresholdedBuilder(
        "sklearn.decomposition:PCA", lambda features: {"n_components": max(features // 2, 1)}
    ),
    "hst": build_half_space_trees,
}


def builder_for(name: str) -> Builder:
    """Look a built-in up by name."""
    if name not in BUILDERS:
        if name in KINDS:
            raise InputError(f'"{name}" is a band, which only an audit of a series takes.')
        known = ", ".join([*BUILDERS, *KINDS])
        raise InputError(
            f'There is no detector "{name}". Use one of {known}; or, with the command\'s -d, '
            "file.py:function or a .joblib or .skops file."
        )
    return BUILDERS[name]
