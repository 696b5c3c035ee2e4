"""A set of changes to a detector: the estimator that it makes, and the code that makes the same."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MaxAbsScaler, RobustScaler

from ld50.estimators.frozen_threshold import FrozenThreshold
from ld50.estimators.partitioned import Partitioned
from ld50.estimators.range_checked import RangeChecked, ranges_of
from ld50.estimators.steps import split
from ld50.estimators.vetted_clusters import VettedClusters
from ld50.estimators.wrappers import copy_of


@dataclass(frozen=True)
class Design:
    scaling: Literal["same", "frozen", "robust"] = "same"
    kind: type | None = None
    """A class that takes the place of the last step, with the parameters that they share."""
    parameters: dict[str, Any] = field(default_factory=dict)
    threshold: float | None = None
    """A frozen threshold. Like an `eps` among the parameters, it is set by `Bench.tuned`."""
    min_size: int = 1
    seen_only: bool = False
    partitions: int = 1
    share_trusted: bool = False
    """Whether every voter learns all the trusted rows."""
    ranges: bool = False

    def build(self, detector: Any, trusted: Any) -> Any:
        """The unfitted estimator. Only what is frozen has learned from `trusted`."""
        steps, model = split(clone(detector, safe=False))
        if self.kind is not None:
            model = self.kind(**self._arguments(model))
        elif self.parameters:
            model.set_params(**self.parameters)
        if self.threshold is not None:
            model = FrozenThreshold(model, self.threshold)
        if steps is not None:
            parts = [step for _, step in steps.steps]
            if self.scaling == "frozen":
                parts = [FrozenEstimator(make_pipeline(*parts).fit(copy_of(trusted)))]
            elif self.scaling == "robust":
                parts[-1] = RobustScaler(with_centering=_shifts(parts[-1]))
            model = make_pipeline(*parts, model)
        if self.min_size > 1 or self.seen_only:
            model = VettedClusters(model, self.min_size, trusted if self.seen_only else None)
        if self.partitions > 1:
            model = Partitioned(model, self.partitions, trusted if self.share_trusted else None)
        return RangeChecked(model, ranges_of(trusted)) if self.ranges else model

    def code(self, detector: Any) -> str:
        """Python that turns `detector` and `trusted` into `hardened`, as `build` does."""
        body = "\n".join(self._statements(detector))
        imports = [f"from {home} import {name}" for name, home in _HOMES.items() if name in body]
        return "\n".join(["import ld50"] * ("ld50." in body) + imports + ["", body]).strip()

    def changes(self) -> dict[str, str]:
        """Each change in words, and what it asks of those who run the detector."""
        return dict(self._changes())

    @property
    def name(self) -> str:
        return ", ".join(self.changes()) or "unchanged"

    def _arguments(self, model: Any) -> dict[str, Any]:
        assert self.kind is not None
        defaults, own = self.kind().get_params(), model.get_params()
        shared = {
            name: own[name] for name in defaults if own.get(name, defaults[name]) != defaults[name]
        }
        return shared | self.parameters

    def _statements(self, detector: Any) -> Iterator[str]:
        steps, model = split(detector)
        copy = f"clone(detector{'' if hasattr(detector, 'get_params') else ', safe=False'})"
        if type(detector) is not Pipeline:
            yield f"hardened = {copy}"
        elif len(detector) == 1 + len(steps or ()) and detector[-1] is model:
            yield f"*steps, hardened = {copy}"
        else:
            yield f"steps, hardened = split({copy})"
        if self.kind is not None:
            yield f"hardened = ld50.{self.kind.__name__}({_keywords(self._arguments(model))})"
        elif self.parameters:
            yield f"hardened.set_params({_keywords(self.parameters)})"
        if self.threshold is not None:
            yield f"hardened = ld50.FrozenThreshold(hardened, threshold={self.threshold!r})"
        if steps is not None:
            first = _STEPS[self.scaling].format(
                "" if _shifts(steps[-1]) else "with_centering=False"
            )
            yield f"hardened = make_pipeline({first}, hardened)"
        if self.min_size > 1 or self.seen_only:
            vetting = [f"min_size={self.min_size}"] * (self.min_size > 1)
            vetting += ["trusted=trusted"] * self.seen_only
            yield f"hardened = ld50.VettedClusters(hardened, {', '.join(vetting)})"
        if self.partitions > 1:
            shared = ", trusted=trusted" * self.share_trusted
            yield f"hardened = ld50.Partitioned(hardened, partitions={self.partitions}{shared})"
        if self.ranges:
            yield "hardened = ld50.RangeChecked(hardened, ld50.ranges_of(trusted))"

    def _changes(self) -> Iterator[tuple[str, str]]:
        if self.kind is not None:
            yield _KINDS[self.kind.__name__]
        for name, value in self.parameters.items():
            if name not in _FOLLOWERS:
                yield f"{name}={value}", _PARAMETERS.get(f"{name}={value}", "")
        if self.scaling != "same":
            stale = "The scaling stays as fitted on trusted rows: renew it only from vetted data."
            yield f"{self.scaling} scaling", stale if self.scaling == "frozen" else ""
        if self.threshold is not None:
            yield "frozen threshold", "Set the threshold again if the training set changes in size."
        if self.min_size > 1:
            yield f"clusters from {self.min_size} rows", ""
        if self.seen_only:
            yield (
                "seen clusters only",
                "A new kind of normal record is flagged until it is trusted.",
            )
        if self.share_trusted:
            yield f"new rows in {self.partitions} partitions", _DIVIDED.format(self.partitions)
        elif self.partitions > 1:
            yield f"{self.partitions} partitions", ""
        if self.ranges:
            yield "range check", "A record out of range is flagged and never learned from."


_HOMES = {
    "split": "ld50.estimators.steps",
    "clone": "sklearn.base",
    "FrozenEstimator": "sklearn.frozen",
    "make_pipeline": "sklearn.pipeline",
    "RobustScaler": "sklearn.preprocessing",
}
_STEPS = {
    "same": "*steps",
    "frozen": "FrozenEstimator(make_pipeline(*steps).fit(trusted))",
    "robust": "*list(steps)[:-1], RobustScaler({})",
}
_KINDS = {
    "LeashedCentroid": (
        "on a leash",
        "Beyond the leash it follows a drift as slowly as it follows an attacker. It also learns "
        "lasting anomalies, slowly.",
    ),
    "RollbackCentroid": (
        "roll-back",
        "It needs benign traffic beside the attacker's: a burst is not stopped.",
    ),
}
_DIVIDED = (
    "A new kind of normal record needs about {0} times as many rows to be learned, until they are "
    "trusted. A retrain fits {0} detectors, and a prediction asks them all."
)
_PARAMETERS = {"rule=infinite": "The centre follows a benign drift ever more slowly."}
_FOLLOWERS = ("eps", "novelty", "n_estimators", "limit")
"""Parameters that are set to suit another change, and so are not named as changes."""


def _shifts(scaler: Any) -> bool:
    """Whether a scaler moves the origin. One that does not may be given sparse rows."""
    return not isinstance(scaler, MaxAbsScaler) and getattr(scaler, "with_mean", True)


def _keywords(parameters: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in parameters.items())
