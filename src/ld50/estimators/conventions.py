"""How each library's batch detectors are copied, seeded and asked.

scikit-learn flags with -1 and scores normal rows high. PyOD flags with 1 and scores anomalies
high. In-house code says what it means through `flags` or `fit_flags`.
"""

import sys
from collections.abc import Iterator
from contextlib import suppress
from inspect import isfunction
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin, clone
from sklearn.frozen import FrozenEstimator

from ld50.core.arrays import Floats, Ints, Mask
from ld50.core.errors import GIVE_A_RULE, InputError
from ld50.core.isolation import isolated
from ld50.core.recent import Recent
from ld50.data.from_memory import count_of
from ld50.kernels.dbscan.repeats import fit_distinct, is_plain_dbscan

_SEED_NAMES = ("random_state", "seed")
_PYOD_FITTED = ("decision_scores", "threshold", "labels")
_QUERY_ONLY = Recent[bool](64)


def comes_from(library: str, model: Any) -> bool:
    """Say whether the model's class, or one that it inherits from, is the library's."""
    return any(kind.__module__.split(".")[0] == library for kind in type(model).__mro__)


def is_class(model: Any, path: str) -> bool:
    """Say whether the model's exact class has this dotted path, without importing its library."""
    return f"{type(model).__module__}.{type(model).__name__}" == path


def deciding_step(model: Any) -> Any:
    """Give the estimator that makes the verdict, inside any frozen wrapper or pipeline."""
    if isinstance(model, FrozenEstimator):
        return deciding_step(model.estimator)
    is_pipeline = isinstance(model, BaseEstimator) and getattr(model, "steps", None)
    return deciding_step(model.steps[-1][1]) if is_pipeline else model


def is_clusterer(model: Any) -> bool:
    """Say whether the model labels its training rows by cluster."""
    return isinstance(deciding_step(model), ClusterMixin) and hasattr(model, "fit_predict")


def is_inductive(model: Any) -> bool:
    """Say whether the model judges new rows. A clusterer does not: `predict` never says noise."""
    asks = hasattr(model, "flags") or (hasattr(model, "predict") and not is_clusterer(model))
    return asks and hasattr(model, "fit") and not _scores_query_only(model)


def _scores_query_only(model: Any) -> bool:
    """Whether a PyOD model's scores are the same with no training, as COF's and SOS's are.

    Its `predict` then compares the rows that it is given with each other, so users read `labels_`.
    """

    def test() -> bool:
        with suppress(Exception), isolated(0):  # most models cannot score before a fit
            size = 16 + int(getattr(model, "n_neighbors", 0))
            data, query = np.random.default_rng(0).normal(size=(2, size, 3))
            blank = fresh_copy(model, 0, reseed=True)
            # A fit also copies settings, and marks the model as fitted.
            for name, value in (*settings.items(), *dict.fromkeys(_PYOD_FITTED, 0).items()):
                vars(blank).setdefault(f"{name}_", value)
            untrained = blank.decision_function(query)
            trained = fresh_copy(model, 0, reseed=True).fit(data).decision_function(query)
            return bool(np.allclose(untrained, trained, equal_nan=True))
        return False

    if not comes_from("pyod", model):
        return False
    settings = {name: v for name, v in vars(model).items() if isinstance(v, str | Real)}
    return _QUERY_ONLY.get((type(model), *settings.items()), test)


def is_transductive(model: Any) -> bool:
    """Say whether the model judges only the rows that it is fitted on."""
    return not is_inductive(model) and any(hasattr(model, m) for m in ("fit_flags", "fit_predict"))


def fresh_copy(detector: Any, seed: int, reseed: bool) -> Any:
    """Make an unfitted copy. Seeds that the user left open are set; with `reseed`, all are."""
    copy = clone(detector, safe=False)
    # Outside scikit-learn a constructor may use its seed, as PyOD's networks do, so it runs again.
    if any(_may_seed_when_built(owner) for owner in _set_seeds(copy, seed, reseed)):
        copy = clone(copy, safe=False)
        _set_seeds(copy, seed, reseed)
    return copy


def _set_seeds(detector: Any, seed: int, reseed: bool) -> list[Any]:
    """Set the open seeds, or all, and list the objects that were changed."""
    changed = [(o, n) for o, n in seed_attributes(detector) if reseed or getattr(o, n) is None]
    for owner, name in changed:
        setattr(owner, name, seed)
    return [owner for owner, _ in changed]


def _may_seed_when_built(owner: Any) -> bool:
    only_stores = type(owner).__module__.startswith(("sklearn.", "ld50."))
    return hasattr(owner, "get_params") and not only_stores


def parts_of(value: Any) -> Iterator[Any]:
    """Yield a detector and each object among its parameters, at any depth. Skip frozen steps."""
    if isinstance(value, list | tuple):
        for item in value:
            yield from parts_of(item)
    elif hasattr(value, "__dict__") and not isinstance(value, FrozenEstimator | type):
        yield value
        if hasattr(value, "get_params"):
            yield from parts_of(list(value.get_params(deep=False).values()))


def seed_attributes(value: Any) -> Iterator[tuple[Any, str]]:
    """Yield each object in a detector that has a seed, and the seed's name."""
    return ((part, name) for part in parts_of(value) for name in _SEED_NAMES if name in vars(part))


def seeds_of(value: Any) -> list[Any]:
    """List every seed within a detector. None stands for one that the user left open."""
    return [getattr(owner, name) for owner, name in seed_attributes(value)]


def predicted_flags(model: Any, features: Any) -> Mask:
    """Say which new rows a fitted model flags."""
    if hasattr(model, "flags"):
        return _checked_flags(model, "flags", features)
    labels = np.asarray(model.predict(features)).ravel()
    if comes_from("pyod", deciding_step(model)):
        return np.asarray(labels == 1)
    if not np.isin(labels, (-1, 1)).all():
        raise InputError(
            f"{type(model).__name__}.predict gives values other than -1 and 1, so ld50 cannot tell "
            f"which mean flagged. {GIVE_A_RULE}"
        )
    return np.asarray(labels == -1)


def fitted_labels(model: Any, features: Any) -> Ints:
    """Fit, and give each row a label that is negative if it is flagged."""
    if hasattr(model, "fit_flags"):
        return -_checked_flags(model, "fit_flags", features).astype(np.int64)
    if comes_from("pyod", model):
        return -np.asarray(model.fit(features).labels_, np.int64)
    if is_plain_dbscan(model):
        return np.asarray(fit_distinct(model, features).labels_, np.int64)
    labels = np.asarray(model.fit_predict(features), np.int64).ravel()
    if not is_clusterer(model) and labels.min() >= 0 and (labels != 1).any():
        raise InputError(
            f"{type(model).__name__}.fit_predict gives values other than -1 and 1, so ld50 cannot "
            "tell which mean flagged. Add a method fit_flags(rows) that is True for those."
        )
    return labels


def predicted_margins(model: Any, features: Any) -> Floats | None:
    """Give each new row's score past the threshold, as a share of it. None if there is no score."""
    inner = deciding_step(model)
    if hasattr(model, "flags"):
        return np.asarray(model.margins(features), float) if hasattr(model, "margins") else None
    if not hasattr(model, "decision_function") or _has_thresholder(inner):
        return None
    scores = np.asarray(model.decision_function(features), float).ravel()
    if comes_from("pyod", inner):
        return relative(scores - inner.threshold_, inner.threshold_)
    return relative(-scores, getattr(inner, "offset_", 1))


def fitted_margins(model: Any) -> Floats | None:
    """Give the margins of the rows of a transductive fit. None if there is no score."""
    if comes_from("pyod", model) and not _has_thresholder(model):
        return relative(model.decision_scores_ - model.threshold_, model.threshold_)
    if not hasattr(model, "negative_outlier_factor_"):
        return None
    return relative(model.offset_ - model.negative_outlier_factor_, model.offset_)


def relative(excess: Any, threshold: Any) -> Floats:
    """Give scores past a threshold as shares of it, or as they are if it is 0."""
    return np.asarray(excess / (float(np.abs(threshold).max()) or 1), float)


def _has_thresholder(model: Any) -> bool:
    """Say whether PyThresh sets the threshold, which is then not in the scores' units."""
    return comes_from("pyod", model) and not isinstance(getattr(model, "contamination", 0), Real)


def _checked_flags(model: Any, method: str, features: Any) -> Mask:
    flags = np.asarray(getattr(model, method)(features))
    if flags.dtype != bool or flags.shape != (count_of(features),):
        raise InputError(
            f"{type(model).__name__}.{method} must give one True or False for each row, "
            f"not {flags.dtype} values in the shape {flags.shape}."
        )
    return flags


def libraries_of(model: Any) -> tuple[str, ...]:
    """Name the packages beyond scikit-learn that a detector's last step comes from."""
    names = [name for name in ("pyod", "river") if comes_from(name, deciding_step(model))]
    return (*names, *["torch"] * uses_torch(model))


def uses_torch(detector: Any) -> bool:
    """Say whether a part of the detector is a torch module, or is fitted by code that has torch."""

    def has_torch(part: Any) -> bool:
        fit: Any = getattr(type(part), "fit", None)
        names = (*fit.__globals__, *fit.__code__.co_names) if isfunction(fit) else ()
        return "torch" in names or comes_from("torch", part)

    return "torch" in sys.modules and any(map(has_torch, parts_of(detector)))
