"""Routes for DBSCAN with any metric: the target's own cluster, and a chain of core points."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.cluster import DBSCAN
from sklearn.metrics import pairwise_distances

from ld50.core.arrays import Floats
from ld50.core.contract import Question, Trial
from ld50.core.isolation import isolated
from ld50.detectors.transductive import TransductiveSubject
from ld50.families.generic.specialist import Specialist
from ld50.routes.layout import affordable
from ld50.routes.nearby import along
from ld50.routes.pruning import pruned
from ld50.routes.search import give_up

STOPS = 4096
"""Hops are chosen among so many records on the straight line."""
# The second is for coordinates so large that rounding blurs the radius.
HOP_LENGTHS = (0.999, 0.5)


class Chains(Specialist):
    @classmethod
    def handles(cls, model: Any) -> bool:
        return isinstance(model, DBSCAN)

    def attack(self, trial: Trial) -> None:
        question, subject = trial.question, self.subject
        assert isinstance(subject, TransductiveSubject)
        own_cluster = question.valid.records(question.target, self.model.min_samples - 1)
        if question.goal == "unflagged" and not trial.spent and trial.hides(own_cluster):
            trial.offer("copies", own_cluster)
        cores = self.training.rows[subject.goal_rows(question.cluster)]
        if not len(cores) or trial.limit < 1 or trial.spent:
            return
        with isolated(subject.seed):
            try:
                anchor = cores[self._distances(question.target, cores).argmin()]
                chains = [self._hops(question, anchor, length) for length in HOP_LENGTHS]
            except ValueError:  # the clean fit's encoder does not know the target's category
                return
        for hops in chains:
            if 0 < len(hops) <= trial.limit and self._offer(trial, hops):
                return
        give_up(trial, "bridge", 0)

    def _offer(self, trial: Trial, hops: Floats) -> bool:
        """A ball holds three stacks, so every third can carry the weight for all."""
        full, places = max(self.model.min_samples - 2, 1), np.arange(len(hops))
        patterns = [np.where(places % 3 == phase, full, 1) for phase in range(3)]
        ends = (places == 0) | (places == len(hops) - 1)
        patterns += [np.where(ends, full + 1, patterns[0])]
        for counts in sorted(patterns, key=sum):
            poison = trial.question.valid.records(hops, counts)
            if poison is not None and not trial.spent and trial.hides(poison):
                fewer = pruned(poison, lambda less: not trial.spent and trial.hides(less), 24)
                return trial.offer("bridge", fewer, f"{len(hops):,} hops")
        return False

    def _hops(self, question: Question, anchor: Floats, length: float) -> Floats:
        """From the target to the anchor, each as far as the radius reaches. Empty if stuck."""
        shares = np.linspace(0, 1, affordable(STOPS, len(anchor)))
        line = question.valid.snap(along(question, anchor, shares))
        hops, here, place, radius = list[Floats](), question.target, 0, length * self.model.eps
        while self._distances(here, anchor[None])[0] > radius or not hops:
            within = np.flatnonzero(self._distances(here, line[place:]) <= radius)
            if not len(within) or (hops and within[-1] == 0):
                return line[:0]
            place += int(within[-1])
            here = line[place]
            hops.append(here)
        return np.array(hops)

    def _distances(self, row: Floats, others: Floats) -> Floats:
        features, model = self.subject.clean.features, self.model
        options = dict(model.metric_params or {})
        if model.metric == "minkowski":
            options.setdefault("p", model.p or 2)
        # Minkowski's formula subtracts before it squares, so it stays exact far from the origin.
        point = features(row[None])
        exact = model.metric == "euclidean" and not sparse.issparse(point)
        metric = "minkowski" if exact else model.metric
        distances = pairwise_distances(point, features(others), metric=metric, **options)
        return np.asarray(distances[0])
