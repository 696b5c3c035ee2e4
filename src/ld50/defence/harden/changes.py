"""The changes that `harden` can make to a detector: each as an estimator, as code and in words."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MaxAbsScaler, RobustScaler

from ld50.defence.harden.codegen import keywords
from ld50.estimators.frozen_threshold import FrozenThreshold
from ld50.estimators.partitioned import Partitioned
from ld50.estimators.range_checked import RangeChecked, ranges_of
from ld50.estimators.steps import split
from ld50.estimators.vetted_clusters import VettedClusters
from ld50.estimators.wrappers import copy_of

_MODULES = {
    "split": "ld50.estimators.steps",
    "clone": "sklearn.base",
    "FrozenEstimator": "sklearn.frozen",
    "make_pipeline": "sklearn.pipeline",
    "RobustScaler": "sklearn.preprocessing",
}
_STEPS_CODE = {
    "same": "*steps",
    "frozen": "FrozenEstimator(make_pipeline(*steps).fit(trusted))",
    "robust": "*list(steps)[:-1], RobustScaler({})",
}
_KIND_NAMES = {"LeashedCentroid": "on a leash", "RollbackCentroid": "roll-back"}
_UNNAMED = ("eps", "novelty", "n_estimators", "limit")
"""Parameters that are set to suit another change, and so are not named as changes."""
_CAUTIONS = {
    "on a leash": "Beyond the leash it follows a drift as slowly as it follows an attacker. It "
    "also learns lasting anomalies, slowly.",
    "roll-back": "It needs benign traffic beside the attacker's: a burst is not stopped.",
    "rule=infinite": "The centre follows a benign drift ever more slowly.",
    "frozen scaling": "The scaling stays as fitted on trusted rows: renew it only from vetted "
    "data.",
    "frozen threshold": "Set the threshold again if the training set changes in size.",
    "seen clusters only": "A new kind of normal record is flagged until it is trusted.",
    "new rows in {0} partitions": "A new kind of normal record needs about {0} times as many rows "
    "to be learned, until they are trusted. A retrain fits {0} detectors, and a prediction asks "
    "them all.",
    "range check": "A record out of range is flagged and never learned from.",
}


@dataclass(frozen=True)
class Variant:
    """A set of changes to a detector. The defaults change nothing."""

    scaling: Literal["same", "frozen", "robust"] = "same"
    kind: type | None = None
    """A class that takes the place of the last step, with the parameters that they share."""
    parameters: dict[str, Any] = field(default_factory=dict)
    threshold: float | None = None
    """A frozen threshold. Like an `eps` among the parameters, it is set by `Tuner.tuned`."""
    min_size: int = 1
    seen_only: bool = False
    partitions: int = 1
    share_trusted: bool = False
    """Whether every voter learns all the trusted rows."""
    ranges: bool = False

    @property
    def name(self) -> str:
        """The changes in words."""
        return ", ".join(self._changes()).format(self.partitions) or "unchanged"

    @property
    def cautions(self) -> tuple[str, ...]:
        """What the changes ask of those who run the detector."""
        known = filter(None, map(_CAUTIONS.get, self._changes()))
        return tuple(caution.format(self.partitions) for caution in known)

    def build(self, detector: Any, trusted: Any) -> Any:
        """Make the unfitted estimator. Only what is frozen has learned from `trusted`."""
        steps, model = split(clone(detector, safe=False))
        if self.kind is not None:
            model = self.kind(**_shared_parameters(model, self.kind) | self.parameters)
        elif self.parameters:
            model.set_params(**self.parameters)
        if self.threshold is not None:
            model = FrozenThreshold(model, self.threshold)
        if steps is not None:
            parts = list(steps)
            if self.scaling == "frozen":
                parts = [FrozenEstimator(make_pipeline(*parts).fit(copy_of(trusted)))]
            elif self.scaling == "robust":
                parts[-1] = RobustScaler(with_centering=_centres(parts[-1]))
            model = make_pipeline(*parts, model)
        if self.min_size > 1 or self.seen_only:
            model = VettedClusters(model, self.min_size, trusted if self.seen_only else None)
        if self.partitions > 1:
            model = Partitioned(model, self.partitions, trusted if self.share_trusted else None)
        return RangeChecked(model, ranges_of(trusted)) if self.ranges else model

    def code(self, detector: Any) -> str:
        """Write the Python that turns `detector` and `trusted` into `hardened`, as `build` does."""
        body = "\n".join(self._statements(detector))
        imports = [f"from {home} import {name}" for name, home in _MODULES.items() if name in body]
        return "\n".join(["import ld50"] * ("ld50." in body) + imports + ["", body]).strip()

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
            arguments = _shared_parameters(model, self.kind) | self.parameters
            yield f"hardened = ld50.{self.kind.__name__}({keywords(arguments)})"
        elif self.parameters:
            yield f"hardened.set_params({keywords(self.parameters)})"
        if self.threshold is not None:
            yield f"hardened = ld50.FrozenThreshold(hardened, threshold={self.threshold!r})"
        if steps is not None:
            centring = "" if _centres(steps[-1]) else "with_centering=False"
            first = _STEPS_CODE[self.scaling].format(centring)
            yield f"hardened = make_pipeline({first}, hardened)"
        if self.min_size > 1 or self.seen_only:
            size = f", min_size={self.min_size}" * (self.min_size > 1)
            seen = ", trusted=trusted" * self.seen_only
            yield f"hardened = ld50.VettedClusters(hardened{size}{seen})"
        if self.partitions > 1:
            shared = ", trusted=trusted" * self.share_trusted
            yield f"hardened = ld50.Partitioned(hardened, partitions={self.partitions}{shared})"
        if self.ranges:
            yield "hardened = ld50.RangeChecked(hardened, ld50.ranges_of(trusted))"

    def _changes(self) -> Iterator[str]:
        """Name each change, with `{0}` for the number of partitions."""
        if self.kind is not None:
            yield _KIND_NAMES[self.kind.__name__]
        yield from (f"{n}={value}" for n, value in self.parameters.items() if n not in _UNNAMED)
        is_made = {
            f"{self.scaling} scaling": self.scaling != "same",
            "frozen threshold": self.threshold is not None,
            f"clusters from {self.min_size} rows": self.min_size > 1,
            "seen clusters only": self.seen_only,
            "new rows in {0} partitions": self.share_trusted,
            "{0} partitions": self.partitions > 1 and not self.share_trusted,
            "range check": self.ranges,
        }
        yield from filter(is_made.get, is_made)


def _shared_parameters(model: Any, kind: type) -> dict[str, Any]:
    """Give the model's parameters that `kind` also has, where they differ from its defaults."""
    own, defaults = model.get_params(), kind().get_params()
    return {name: own[name] for name, usual in defaults.items() if own.get(name, usual) != usual}


def _centres(scaler: Any) -> bool:
    """Say whether a scaler moves the origin. One that does not may be given sparse rows."""
    return not isinstance(scaler, MaxAbsScaler) and getattr(scaler, "with_mean", True)
