"""The user's own function of a series."""

from collections.abc import Sequence
from functools import partial
from inspect import isroutine
from typing import Any

import numpy as np

from ld50.core.errors import InputError
from ld50.core.series import Samples, SeriesDetector, Verdicts
from ld50.detectors.series.probing import probe_alarms


class FunctionDetector(SeriesDetector):
    """A function that takes a pandas Series, and gives each sample's alarm or (lower, upper)."""

    notes = ("The function is given the whole series, up to the incident's end, at each replay.",)

    @classmethod
    def runs(cls, estimator: Any) -> bool:
        return isroutine(estimator) or isinstance(estimator, partial)

    def examine(self) -> None:
        with self.asking():
            probe_alarms(self)

    def judge(self, candidates: Sequence[Samples], seed: int | None) -> list[Verdicts]:
        return list(map(self._verdicts_on, candidates))

    def _verdicts_on(self, samples: Samples) -> Verdicts:
        answer, values = self.estimator(self.data.frame(samples).iloc[:, 0]), samples.values[:, 0]
        if isinstance(answer, tuple) and len(answer) == 2:
            sides = zip(answer, (-np.inf, np.inf), strict=True)
            edges = [np.asarray(absent if edge is None else edge, float) for edge, absent in sides]
            if all(edge.shape in ((), values.shape) for edge in edges):
                lower, upper, _ = np.broadcast_arrays(*edges, values)
                band = np.array([lower, (lower + upper) / 2, upper])
                return Verdicts((values < lower) | (values > upper), band)
        elif (alarms := np.asarray(answer)).dtype == bool and alarms.shape == values.shape:
            return Verdicts(alarms)
        raise InputError(
            "The function must give True or False for each sample of the series that it takes, "
            "or the pair (lower, upper) of its band's edges."
        )
