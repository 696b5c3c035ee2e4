"""Tuning: take a record away from an attack, and move the rest until it works again.

The target's distance past the threshold is the guide. A move is kept if it shortens that.
"""

from collections.abc import Iterator
from itertools import count

import numpy as np

from ld50.core.arrays import Floats
from ld50.core.contract import Question, Trial
from ld50.core.records import Records, Training
from ld50.routes.layout import layout_of
from ld50.routes.search import first_of, most_records, search


def offer_tuned(trial: Trial, training: Training, decoys: Floats, patience: int) -> None:
    """It stops after `patience` moves that gave no smaller attack."""
    if not layout_of(training).numeric.any():
        return
    moves = _Moves(trial.question, training, decoys)
    while trial.best is not None and 0 < trial.limit == most_records(trial) and not trial.spent:
        found = _repaired(trial, trial.best.expanded()[:-1], moves, patience)
        if found is None:
            trial.offer("tuned", None, f"not found within {trial.limit:,}")
            return
        trial.offer("tuned", found)
        search(trial, "tuned", first_of(trial.question, found.expanded()))


class _Moves:
    """Column by column, oddest first, with a move of whole records after each."""

    def __init__(self, question: Question, training: Training, decoys: Floats) -> None:
        self._target, self._decoys, self._rng = question.target, decoys, question.rng()
        self._layout = layout_of(training)
        self._columns = self._layout.oddest_first(self._target)
        low, high, above = (
            decoys.min(axis=0),
            decoys.max(axis=0),
            self._target >= self._layout.middle,
        )
        self._outward, self._across = np.where(above, high, low), np.where(above, low, high)
        self._turns: Iterator[int] = count()

    def applied(self, rows: Floats) -> Floats:
        round_, kind = divmod(next(self._turns), 4)
        if kind == 3:
            return self._whole_move(rows, round_ % 4)
        sweep, place = divmod(round_, len(self._columns))
        column, moved = self._columns[place], rows.copy()
        # After the first sweep, the records may part company.
        chosen = self._rng.random(len(rows)) < (0.5 if sweep % 2 else 1)
        nudged = rows[chosen, column] + 0.5 * self._layout.spread[column] * self._rng.normal()
        moved[chosen, column] = (self._outward[column], self._across[column], nudged)[kind]
        return moved

    def _whole_move(self, rows: Floats, kind: int) -> Floats:
        layout, rng = self._layout, self._rng
        if kind == 3:
            moved = rows.copy()
            moved[rng.integers(len(rows))] = self._decoys[rng.integers(min(32, len(self._decoys)))]
            return moved
        shift = layout.spread * rng.normal(size=rows.shape[1])
        scatter = layout.spread * rng.normal(size=rows.shape)
        radial = (self._target - layout.middle) * rng.normal()
        return layout.moved(rows, 0.3 * (shift, radial, scatter)[kind])


def _repaired(trial: Trial, rows: Floats, moves: _Moves, patience: int) -> Records | None:
    valid = trial.question.valid
    poison = valid.records(rows)
    margin = trial.margin(poison)
    for _ in range(patience if np.isfinite(margin) else 0):
        if trial.hides(poison) or trial.spent:
            break
        moved = valid.snap(moves.applied(rows))
        candidate = valid.records(moved)
        narrower = trial.margin(candidate)
        if narrower < margin or trial.hides(candidate):
            rows, poison, margin = moved, candidate, narrower
    return poison if trial.hides(poison) else None
