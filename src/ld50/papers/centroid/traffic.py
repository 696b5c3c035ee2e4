"""Figure 1(b), on the CSIC 2010 requests in place of the paper's private trace and exploit."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.metrics import euclidean_distances

from ld50.core.arrays import Floats
from ld50.core.errors import InputError
from ld50.core.progress import Progress
from ld50.data.http import ByteNgrams, TargetProjection, inliers, read_requests
from ld50.kernels.centroid import Rule
from ld50.papers.centroid.measuring import Setting
from ld50.papers.centroid.synthetic import DOSES
from ld50.papers.measuring import find_file, mean_and_spread

NGRAM, WINDOW, OUTLIERS = 3, 100, 0.02
FARTHEST = 100
"""A "far" target is one of this many anomalous requests, the farthest from the normal mean."""

PAPERS_SPACE, WHOLE_SPACE = "95% projection", "whole space"
_VARIANCES = {"50% projection": 0.5, PAPERS_SPACE: 0.95}
_RULES: tuple[Rule, ...] = ("nearest", "oldest", "infinite")
_EFFORTS = np.linspace(0, 5, 101)


@dataclass(frozen=True, eq=False)
class Corpus:
    """The normal and the anomalous requests, as n-gram frequencies."""

    normal: Any
    """Sparse rows, without the outliers."""
    anomalous: Any
    radius: float
    """Just large enough to hold the normal rows around their mean."""

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Read CSIC 2010 from wherever it lies in the folder."""

        def payloads(name: str, kind: str) -> list[bytes]:
            path = find_file(folder, f"CSIC 2010's {kind} requests", f"*{name}*")
            return [request.payload(headers=True) for request in read_requests(path)]

        ngrams = ByteNgrams(NGRAM)
        normal = ngrams.fit_transform(payloads("normalTrafficTraining", "normal"))
        normal = normal[inliers(normal, OUTLIERS)]
        if normal.shape[0] < WINDOW:
            raise InputError(f"{folder} holds too few normal requests for a window of {WINDOW}.")
        anomalous = ngrams.transform(payloads("anomalousTrafficTest", "anomalous"))
        return cls(normal, anomalous, float(_distances_from_mean(normal, normal).max()))

    def draw(self, seed: int) -> tuple[Floats, dict[str, Floats], float]:
        """Draw a window and two flagged targets, far and typical. Give the share flagged too."""
        rng = np.random.default_rng(seed)
        window = self.normal[rng.choice(self.normal.shape[0], WINDOW, replace=False)]
        distances = _distances_from_mean(self.anomalous, window)
        flagged = np.argsort(-distances, kind="stable")[: (distances > self.radius).sum()]
        if not len(flagged):
            raise InputError("The centroid flags no anomalous request, so none needs poison.")
        targets = self.anomalous[[rng.choice(flagged[:FARTHEST]), rng.choice(flagged)]]
        used = np.union1d(window.indices, targets.indices)
        far, typical = targets[:, used].toarray()
        share = len(flagged) / len(distances)
        return window[:, used].toarray(), {"far": far, "typical": typical}, share


def traffic_runs(corpus: Corpus, seeds: range, progress: Progress) -> tuple[Any, Any]:
    """Attack every setting. Give the doses and, for far targets, displacement against effort."""
    runs, curves = [], []
    sent = np.rint(_EFFORTS * WINDOW).astype(int)
    for done, seed in enumerate(seeds):
        progress("Attacking the HTTP detector", done, len(seeds))
        window, targets, flagged = corpus.draw(seed)
        for kind, target in targets.items():
            for space, setting in _settings(window, target, corpus.radius):
                doses, poisons = setting.attack(seed)
                key = {"target": kind, "rule": setting.rule, "space": space, "seed": seed}
                runs.append(key | {"dimension": len(setting.target), "flagged": flagged} | doses)
                if kind == "far":
                    moved = {by: setting.displacements(rows, sent) for by, rows in poisons.items()}
                    curves.append(pd.DataFrame(key | {"effort": _EFFORTS} | moved))
    return pd.DataFrame(runs), pd.concat(curves)


def dose_table(runs: Any) -> Any:
    """Average the doses over the seeds, in records."""
    groups = runs.groupby(["target", "rule", "space"], sort=False)
    return groups[["dimension", "radii"]].mean().join(mean_and_spread(groups[DOSES])).reset_index()


def displacement_table(runs: Any, curves: Any) -> Any:
    """Average the curves for Figure 1(b), cut off where the first of them reaches its target."""
    nearest = runs.loc[runs["target"] == "far", "radii"].min()
    moved = curves[["paper", "ld50"]].clip(upper=nearest)
    groups = moved.groupby([curves[key] for key in ("rule", "space", "effort")], sort=False)
    return mean_and_spread(groups).reset_index()


def _settings(window: Floats, target: Floats, radius: float) -> Iterator[tuple[str, Setting]]:
    """Give each rule in the paper's projection, and nearest-out, which it affects, in all."""
    for space, variance in _VARIANCES.items():
        project = TargetProjection(target[None], variance).fit(window).transform
        for rule in _RULES if space == PAPERS_SPACE else _RULES[:1]:
            yield space, Setting(rule, project(window), project(target[None])[0], radius)
    yield WHOLE_SPACE, Setting("nearest", window, target, radius)


def _distances_from_mean(rows: Any, others: Any) -> Floats:
    return np.asarray(euclidean_distances(rows, np.asarray(others.mean(axis=0))).ravel())
