"""Tiny, awkward tables with many targets, and threats on them. ld50 checks nothing here."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ld50 import Threat

QUIRKS = ("plain", "duplicates", "decimals", "integers", "offset", "tiny", "constant", "float32")
WORDS = np.array(["a", "b", "c", "d"], object)


@dataclass(frozen=True, eq=False)
class Tables:
    """Everything is held as floats. With `text`, the last column is a place in WORDS."""

    rows: np.ndarray
    targets: np.ndarray
    withheld: np.ndarray
    """Rows cut from a trail that leads to some targets: an attack that ld50 does not see."""
    unit: float
    """A distance at which rows have a few neighbours."""
    quirk: str
    text: bool

    @cached_property
    def dtype(self):
        return {"integers": np.int64, "float32": np.float32}.get(self.quirk, np.float64)

    @cached_property
    def names(self):
        return [f"c{i}" if self.text else str(i) for i in range(self.rows.shape[1])]

    @property
    def numbers(self):
        return self.names[: len(self.names) - self.text]

    def table(self, *parts):
        """As the user would hold these rows."""
        rows = np.vstack(parts)
        if not self.text:
            return rows.astype(self.dtype)
        columns = [*rows[:, :-1].astype(self.dtype).T, WORDS[rows[:, -1].astype(int)]]
        return pd.DataFrame(dict(zip(self.names, columns, strict=True)))

    def floats(self, table):
        if not self.text:
            return np.asarray(table, float)
        *numbers, words = (table[name].to_numpy() for name in self.names)
        return np.column_stack([*numbers, np.searchsorted(WORDS, words)]).astype(float)


def random_tables(rng, targets, reach=4.0, sizes=(3, 8, 20, 40), text_share=0.05):
    width, size, quirk = rng.choice([1, 2, 2, 3, 6]), rng.choice(sizes), rng.choice(QUIRKS)

    def directions(count):
        drawn = rng.normal(size=(count, width))
        return drawn / np.linalg.norm(drawn, axis=1, keepdims=True)

    rows = rng.standard_t(4, (size, width)) * rng.choice([0.3, 0.8]) / width**0.5
    rows += (rng.random((size, 1)) < rng.choice([0, 0.4])) * directions(1) * rng.uniform(1, reach)
    way = directions(1) * reach
    trail = np.linspace(0.1, 1, rng.integers(3, 12))[:, None] * way
    trail += rng.normal(size=trail.shape) * rng.choice([0, 0.2]) / width**0.5
    cut = rng.permutation(len(trail)) < rng.choice([1, 2, 3, len(trail)])
    aims = directions(targets) * rng.uniform(0.3, 1, (targets, 1)) * reach
    aims[::3] = rng.uniform(0.3, 1.2, (len(aims[::3]), 1)) * way + aims[::3] * 0.1
    rows = rng.permutation(np.vstack([rows, trail[~cut]]))
    if quirk == "duplicates":
        rows = rows[rng.integers(1 + len(rows) // 3, size=len(rows))]
    values, unit = _with_quirk(rng, np.vstack([rows, aims, trail[cut]]), quirk, len(rows))
    if text := bool(rng.random() < text_share):
        codes = rng.choice(4, len(values), p=[0.7, 0.04, 0.22, 0.04])
        values = np.c_[values, codes]
    rows, aims, withheld = np.split(values + 0.0, [len(rows), len(rows) + targets])
    return Tables(rows, np.unique(aims, axis=0), withheld, unit, str(quirk), text)


def _with_quirk(rng, values, quirk, clean):
    if quirk == "decimals":
        return (values / 2).round(1), 0.5
    if quirk == "integers":
        scale = rng.choice([1, 1.5, 2, 5])
        return (values * scale).round(), float(scale)
    if quirk == "offset":
        return values + 10.0 ** rng.integers(3, 13), 1.0
    if quirk == "tiny":
        return values * 1e-12, 1e-12
    if quirk == "float32":
        return (values + rng.choice([0, 1e3, 1e5])).astype(np.float32).astype(float), 1.0
    if quirk == "constant":
        constant = rng.choice([0.3, 0.1 + 0.2], len(values) if rng.random() < 0.5 else 1)
        values = np.c_[values, np.resize(constant, len(values))]
        values[clean::4, -1] += 0.7
    return values, 1.0


def narrowed(rng, tables, threat):
    """An attacker who can do no more than `threat`."""
    column = rng.integers(len(tables.numbers))
    name, values = tables.names[column], tables.rows[:, column]
    low, high = np.percentile(values, [20, 80], method="nearest").tolist()
    options = [
        {"in_range": True},
        {"in_range": True},
        {"duplicates": False},
        {"ranges": {name: (low - rng.choice([0, 2]) * tables.unit, high + tables.unit)}},
    ]
    if not threat.in_range:  # a fixed value may lie out of range
        options.append({"fixed": [str(rng.choice(tables.names))]})
    if tables.quirk != "tiny" and np.ptp(values) > 1:
        options.append({"integers": [name]})
    return Threat(**{**dict(threat), **options[rng.integers(len(options))]})


class Limits:
    """What a threat lets the attacker on one target send."""

    def __init__(self, tables, threat, target):
        self._tables, self._threat, self._target = tables, threat, target
        low, high = np.full(len(target), -np.inf), np.full(len(target), np.inf)
        if threat.in_range:
            low, high = tables.rows.min(axis=0), tables.rows.max(axis=0)
        for name, (least, greatest) in threat.ranges.items():
            column = tables.names.index(name)
            low[column], high[column] = max(low[column], least), min(high[column], greatest)
        self._low, self._high = low, high
        self._fixed = np.array([name in threat.fixed for name in tables.names])
        self._whole = np.array([name in threat.integers for name in tables.names])
        self._whole |= tables.quirk == "integers"
        self._recorded = np.vstack([tables.rows, tables.targets]) if threat.recorded else None

    def nearest(self, rows):
        """Seldom invalid, which `allow` then finds."""
        if self._recorded is not None:
            gaps = np.linalg.norm(rows[..., None, :] - self._recorded, axis=-1)
            rows = self._recorded[gaps.argmin(axis=-1)]
        rows = np.clip(rows, self._low, self._high)
        rows = np.where(self._whole, rows.round(), rows)
        if self._tables.quirk == "float32":
            rows = rows.astype(np.float32).astype(float)
        if self._tables.text:
            rows[..., -1] = rows[..., -1].round().clip(0, len(WORDS) - 1)
        return np.where(self._fixed, self._target, rows)

    def allow(self, poison):
        tables, threat = self._tables, self._threat
        if not np.array_equal(self.nearest(poison), poison):
            return False
        if not (self._fixed | ((self._low <= poison) & (poison <= self._high))).all():
            return False
        if threat.recorded and not (poison[:, None] == self._recorded).all(2).any(1).all():
            return False
        if tables.text and not self._fixed[-1]:
            known = [*tables.rows[:, -1], *([] if threat.in_range else [self._target[-1]])]
            if not np.isin(poison[:, -1], known).all():
                return False
        if threat.duplicates:
            return True
        others = np.vstack([tables.rows, self._target]).tolist()
        return len({*map(tuple, poison.tolist())} - {*map(tuple, others)}) == len(poison)
