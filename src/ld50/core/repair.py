"""Turning rows that a user's validity function refuses into valid rows near them.

The function only says yes or no. So a refused row is rebuilt from the nearest row that is known to
be valid, which takes on as many of its values as the function allows.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ld50.core.arrays import Floats, Ints, Mask
from ld50.core.row_pool import RowPool
from ld50.core.schema import Schema

_TRIED_CELLS = 2**21
_EXACT = 1e-7
"""A column is derived from others if they leave this share of its spread unexplained."""
_LEAST_LOG_SHARE, _STOPS, _ROUNDS = -360.0, 31, 3
"""The search along a line is by the share's logarithm, since a wanted value may be 1e150."""


class Repair:
    """Repairs rows, given some `valid` ones. `clip` applies every limit but the function's."""

    def __init__(
        self,
        schema: Schema,
        valid: Floats,
        passes: Callable[[Floats], Mask],
        clip: Callable[[Floats], Floats],
    ) -> None:
        self._anchors, self._passes, self._clip = RowPool(schema, valid), passes, clip
        self._categorical = schema.categorical
        rows = self._anchors.rows
        # Whole numbers come first, since a fraction can be derived from them but not the reverse.
        numeric = np.argsort(~schema.whole, kind="stable")
        numeric = numeric[~schema.categorical[numeric] & ~np.isnan(rows[:, numeric]).any(axis=0)]
        positive = numeric[(rows[:, numeric] > 0).all(axis=0)]
        self._derived = _derived(rows, numeric, False), _derived(rows, positive, True)

    def __call__(self, wanted: Floats) -> Floats:
        """Give a valid row near each refused one. With no valid row to start from, give it back."""
        if not len(self._anchors):
            return wanted
        rows = self._anchors.nearest(wanted)
        width = rows.shape[1]
        short = self._take(rows, wanted, np.arange(len(rows)), np.ones(width, bool))
        if not len(short):
            return rows
        # A call of the function costs far more than a row does, so many trials go into one.
        parts = np.arange(width) % max(2, min(width, _TRIED_CELLS // (len(short) * width)))
        parts = parts == np.unique(parts)[:, None]
        trials = np.where(parts[:, None], wanted[short], rows[short]).reshape(-1, width)
        alone = self._passes(self._completed(trials)).reshape(len(parts), len(short))
        clashing = self._take(rows, wanted, short, alone.T @ parts)
        self._take_some(rows, wanted, clashing if len(parts) == width else short, np.arange(width))
        rows[short] = self._advanced(rows[short], wanted[short])
        return rows

    def _take(self, rows: Floats, wanted: Floats, places: Ints, taken: Mask) -> Ints:
        """Give the rows in these places the `taken` values. Return the places that refuse."""
        trial = self._completed(np.where(taken, wanted[places], rows[places]))
        passes = self._passes(trial)
        rows[places[passes]] = trial[passes]
        return np.asarray(places[~passes])

    def _take_some(self, rows: Floats, wanted: Floats, places: Ints, columns: Ints) -> None:
        """Take the wanted values of each half of the columns, or else of some of that half."""
        for half in np.array_split(columns, 2) if len(places) and len(columns) > 1 else ():
            refused = self._take(rows, wanted, places, np.isin(np.arange(rows.shape[1]), half))
            self._take_some(rows, wanted, refused, half)

    def _advanced(self, rows: Floats, wanted: Floats) -> Floats:
        """Move each valid row along the line to the wanted one, as far as it stays valid."""
        steps = np.where(self._categorical, 0, np.nan_to_num(wanted - rows))
        best, places = rows.copy(), np.arange(len(rows))
        low, width = np.full(len(rows), _LEAST_LOG_SHARE), -_LEAST_LOG_SHARE
        for _ in range(_ROUNDS):
            width /= _STOPS + 1
            stops = low + width * np.arange(1, _STOPS + 1)[:, None]
            line = self._completed(
                (rows + np.exp(stops)[..., None] * steps).reshape(-1, rows.shape[1])
            )
            passes = self._passes(line).reshape(stops.shape)
            furthest, moves = _STOPS - 1 - passes[::-1].argmax(axis=0), passes.any(axis=0)
            low[moves] = stops[furthest, places][moves]
            best[moves] = line[furthest * len(rows) + places][moves]
        return best

    def _completed(self, rows: Floats) -> Floats:
        """Work out the derived columns anew, since no line leads to where an equation holds."""
        for derived in filter(None, self._derived):
            rows = derived.applied(self._clip(rows))
        return self._clip(rows)


@dataclass(frozen=True, eq=False)
class _Derived:
    """Columns that are weighted sums of others or, if `by_product`, products of their powers."""

    columns: Ints
    sources: Ints
    weights: Floats
    """A row for each source, and a last one for the constant."""
    by_product: bool

    def applied(self, rows: Floats) -> Floats:
        """Overwrite the derived columns, where their sources give a number."""
        sources, weights, constant = rows[:, self.sources], self.weights[:-1], self.weights[-1]
        with np.errstate(all="ignore"):
            if self.by_product:
                powers = [np.prod(sources**each, axis=1) for each in weights.T]
                values = np.exp(constant) * np.column_stack(powers)
            else:
                values = sources @ weights + constant
        rows[:, self.columns] = np.where(np.isfinite(values), values, rows[:, self.columns])
        return rows


def _derived(rows: Floats, columns: Ints, by_product: bool) -> _Derived | None:
    """Find the columns that, in all these rows, follow from those before them."""
    if len(rows) <= 2 * len(columns):
        return None
    columns = columns[np.ptp(rows[:, columns], axis=0) > 0]
    values = np.log(rows[:, columns]) if by_product else rows[:, columns]
    middle = values.mean(axis=0)
    sizes = np.linalg.norm(values - middle, axis=0) + np.finfo(float).tiny
    scaled = (values - middle) / sizes
    follows = np.abs(np.linalg.qr(scaled).R.diagonal()) < _EXACT
    if not follows.any():
        return None
    weights = np.linalg.lstsq(scaled[:, ~follows], scaled[:, follows])[0]
    weights = weights * (np.abs(weights) > _EXACT) * sizes[follows] / sizes[~follows, None]
    # Round weights reproduce a sum or a ratio to its last digit.
    weights = np.where(np.isclose(weights, weights.round(4), 1e-6, 0), weights.round(4), weights)
    constant = middle[follows] - middle[~follows] @ weights
    constant[np.abs(constant) < _EXACT * scaled.std(axis=0)[follows] * sizes[follows]] = 0
    return _Derived(columns[follows], columns[~follows], np.vstack([weights, constant]), by_product)
