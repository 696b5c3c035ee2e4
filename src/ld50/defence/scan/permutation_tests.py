"""The checks for clumps, decoys and drift, which compare the batch with random subsets of rows."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from math import ceil, log

import numpy as np

from ld50.core.arrays import Floats, Ints, spread_of
from ld50.core.formatting import counted
from ld50.defence.scan import subset_scores
from ld50.defence.scan.result import Check
from ld50.defence.scan.subset_scores import CLUMPS, DECOYS, DRIFT, scores_of

_NAMES = {CLUMPS: "clumps and bridges", DECOYS: "decoys", DRIFT: "drift"}
_ROUNDS_AT_A_TIME = 100
_EXPECTED_EXCEEDANCES = 8
"""Enough subsets are drawn that so many reach a score at the very edge of an alarm."""
_MOST_STRETCHES = 16
_ROUNDING = 1e-9


class PermutationTests:
    """Tests whether the batch scores as a random part of all the rows would. Names suspects."""

    def __init__(self, trusted: Floats, batch: Floats, levels: Sequence[float], seed: int) -> None:
        """`levels` are the three checks' shares of clean batches on which to raise the alarm."""
        points = np.vstack([trusted, batch])
        points /= spread_of(points)
        self._points = points - points.mean(axis=0)
        self._start, self._subset = len(trusted), np.arange(len(trusted), len(points))
        self._levels, self._rng = np.array(levels), np.random.default_rng(seed)
        # Any fewer rows would all fall into the batch too often by chance.
        self.least_clump = max(2, ceil(log(levels[CLUMPS]) / log(len(batch) / len(points))))
        self._tables = subset_scores.tables_of(
            self._points, len(batch), self.least_clump, self._rng
        )
        self._pulls = self._tables.pulls - self._tables.pulls[: self._start].mean(axis=0)
        self._explained = np.zeros(len(batch), bool)
        self._uneven: list[str] = []

    def checks(self) -> Iterator[Check]:
        """Run the three tests. A row that one suspects is not blamed again by a later one."""
        scores = scores_of(self._tables, self._subset, np.zeros(len(self._points), bool))
        shuffled = self._shuffled(scores)
        chances = ((shuffled >= scores - _ROUNDING).sum(axis=0) + 1) / (len(shuffled) + 1)
        explain = {CLUMPS: self._clumps, DECOYS: self._decoys, DRIFT: self._drift}
        for kind, name in _NAMES.items():
            if (chance := float(chances[kind])) > self._levels[kind]:
                yield Check(name, False, "as in random parts of the data", chance)
                continue
            limit = float(np.quantile(shuffled[:, kind], 1 - self._levels[kind], method="lower"))
            if (usual := self._usual_over_time(kind, shuffled[:, kind], limit)) > limit:
                self._uneven.append(name)
            if scores[kind] <= usual:
                yield Check(name, False, "unusual, but so are stretches of the trusted rows")
                continue
            reasons = explain[kind](max(limit, usual))
            self._explained[list(reasons)] = True
            summary = counted(len(reasons), "suspect row")
            summary = summary if reasons else "the other checks' suspects account for it"
            yield Check(name, True, summary, None if usual else chance, reasons)

    def notes(self) -> Iterator[str]:
        """Say what limited the checks that have run."""
        yield f"At these sizes a clump shows only from {self.least_clump:,} rows."
        if self._uneven:
            yield (
                f"The trusted rows change over time ({', '.join(self._uneven)}), so their own "
                "stretches set the limits there, and the false-alarm rate is an estimate."
            )

    def _shuffled(self, scores: Floats) -> Floats:
        """Score random subsets until there are enough, or no alarm is possible any more."""
        rounds = ceil(_EXPECTED_EXCEEDANCES / self._levels.min())
        draw = partial(subset_scores.shuffled_scores, self._tables, len(self._subset))
        drawn, reached = list[Floats](), np.zeros(3)
        while len(drawn) * _ROUNDS_AT_A_TIME < rounds and (reached < self._levels * rounds).any():
            drawn.append(draw(_ROUNDS_AT_A_TIME, int(self._rng.integers(2**63))))
            reached += (drawn[-1] >= scores - _ROUNDING).sum(axis=0)
        return np.vstack(drawn)

    def _usual_over_time(self, kind: int, shuffled: Floats, limit: float) -> float:
        """Give a limit from stretches of the trusted rows if they come in bursts, or else 0.

        Their scores are extended as the largest of many values is distributed (Gumbel).
        """
        own = self._stretches[:, kind]
        if own.max() <= limit and np.median(own) <= np.quantile(shuffled, 0.98):
            return 0.0
        deviations = -(0.45 + 0.78 * log(self._levels[kind]))
        return float(max(own.mean() + deviations * own.std(ddof=1), own.max()))

    @cached_property
    def _stretches(self) -> Floats:
        """The scores of runs of consecutive trusted rows, each as long as the batch."""
        size = min(len(self._subset), self._start // 2)
        count = min(_MOST_STRETCHES, 2 * self._start // size - 1)
        tables, inside = self._tables._replace(pulls=self._pulls), np.zeros(len(self._pulls), bool)
        starts = np.linspace(0, self._start - size, count).astype(np.int64)
        return np.array([scores_of(tables, np.arange(s, s + size), inside) for s in starts])

    def _clumps(self, limit: float) -> dict[int, str]:
        """Suspect the rows of each clump that scores above the limit."""
        tables, inside = self._tables, np.arange(len(self._points)) >= self._start
        runs = [subset_scores.run_length(tables, row, inside) for row in self._subset.tolist()]
        scores, reasons = tables.run_scores[self._subset, runs], dict[int, str]()
        for place in np.argsort(-scores)[: np.sum(scores > limit)].tolist():
            row = self._subset[place]
            members = np.r_[row, tables.neighbours[row, : runs[place]]]
            if not set((members - self._start).tolist()) <= reasons.keys():
                reason = self._shape(members, is_open=runs[place] == tables.neighbours.shape[1])
                reasons = dict.fromkeys((members - self._start).tolist(), reason) | reasons
        return reasons

    def _shape(self, members: Ints, is_open: bool) -> str:
        """Describe rows as a bridge or a clump. An open one may have more rows than these."""
        offsets = self._points[members] - self._points[members].mean(axis=0)
        lengths = np.linalg.svd(offsets, compute_uv=False)
        count = f"{len(members)}{' or more' * bool(is_open)} rows"
        places = len(np.unique(offsets.round(6), axis=0))
        if places > 2 and len(lengths) > 1 and lengths[0] > 10 * lengths[1]:
            return f"bridge: one of {count} in a line, away from trusted rows"
        return f"clump: one of {count} that are nearer each other than any trusted row"

    def _decoys(self, limit: float) -> dict[int, str]:
        """Suspect the batch's share of the oddest rows, if it has too many of them."""
        ordinary = len(self._tables.odd_scores)
        classes = np.where(self._explained, ordinary, self._tables.odd_class[self._subset])
        counts = np.cumsum(np.bincount(classes, minlength=ordinary + 1))[:-1]
        scores = self._tables.odd_scores[np.arange(ordinary), counts]
        if scores[worst := int(scores.argmax())] < limit - _ROUNDING:
            return {}
        among = int(np.sum(self._tables.odd_class <= worst))
        reason = f"decoy: {counts[worst]} of the {among} oddest rows of all are in the batch"
        return dict.fromkeys(np.flatnonzero(classes <= worst).tolist(), reason)

    def _drift(self, limit: float) -> dict[int, str]:
        """Suspect the rows that pull hardest, until the rest are well within the limit."""
        _, start, end = subset_scores.steepest_drift(self._tables.pulls, self._subset)
        pulls = self._pulls[self._subset[start:end]]
        pulls[self._explained[start:end]] = 0
        total = pulls.sum(axis=0)
        if self._explained.any() and np.linalg.norm(total) <= limit * np.sqrt(len(pulls)):
            return {}
        along = pulls @ total / np.linalg.norm(total)
        order = np.argsort(-along, kind="stable")
        left = along.sum() - np.cumsum(along[order])
        allowed = limit / 2 * np.sqrt(np.arange(len(left))[::-1]) + _ROUNDING
        count = 1 + int(np.argmax(left <= allowed))
        reason = f"drift: one of {count:,} rows that pull the centre the same way"
        return dict.fromkeys((start + order[:count]).tolist(), reason)
