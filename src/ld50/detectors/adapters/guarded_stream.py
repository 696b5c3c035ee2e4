"""A `GuardedStream`, which is seeded and scored as the detector inside it is."""

from dataclasses import replace
from typing import Any, Self

from ld50.core.arrays import Floats
from ld50.core.records import Target, Training
from ld50.detectors.adapters.online_models import OnlineModel, Reader
from ld50.detectors.adapters.river import RiverModel


class GuardedModel(OnlineModel):
    """Verdicts and learning go through the real guards."""

    @property
    def _inner(self) -> OnlineModel:
        inner = self.estimator.detector
        return (OnlineModel if hasattr(inner, "flags_one") else RiverModel)(inner, self.read)

    def unfitted(self, read: Reader, seed: int, reseed: bool) -> Self:
        inner = self._inner.unfitted(read, seed, reseed).estimator
        return type(self)(replace(self.estimator, detector=inner), read)

    def learns_scaling(self) -> bool:
        return self._inner.learns_scaling()

    def seeds(self) -> list[Any]:
        return self._inner.seeds()

    def margins(self, rows: Floats) -> Floats | None:
        return self._inner.margins(rows)

    def why_missed(self, data: Training, target: Target) -> str:
        return self._inner.why_missed(data, target)
