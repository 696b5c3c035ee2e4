"""A band as a plain loop, series to try it on, and the search for the cheapest attack."""

import numpy as np
import pandas as pd

from ld50.estimators.band import replayed
from ld50.kernels.band import NO_STEPS, new_state


def timed(values, start="2024-01-01", step="5min"):
    return pd.Series(values, pd.date_range(start, periods=len(values), freq=step))


def calm(count=700, seed=0):
    """A series on which a band of three deviations never alarms."""
    return timed(np.random.default_rng(seed).uniform(90, 110, count))


def following(series, *values):
    step = series.index[-1] - series.index[-2]
    return timed(np.array(values, float), series.index[-1] + step, step)


def altered(series, poison, incident):
    changed = series.copy()
    changed[poison.index] = poison
    return pd.concat([changed, incident])


def plain_edges(band, learned, x):
    """The edges for x, given what its slot has learned; None in the warm-up."""
    size = band.window // (band.period or 1)
    if len(learned) < size - band.include_current:
        return None
    values = np.array(learned + [x] * band.include_current)
    width = (0 if band.kind == "quantile" else 3) if band.width is None else band.width
    if band.kind == "ewma":
        alpha = 2 / (size + 1)
        weights = alpha * (1 - alpha) ** np.arange(len(values))[::-1]
        weights[0] /= alpha
        low = high = weights @ values
        spread = np.sqrt(weights @ (values - low) ** 2)
    elif band.kind == "mad":
        low = high = np.median(values[-size:])
        spread = 1.4826 * np.median(np.abs(values[-size:] - low))
    elif band.kind == "quantile":
        share = band.quantile or 0.99
        low, high = np.quantile(values[-size:], [1 - share, share])
        spread = high - low
    else:
        low = high = values[-size:].mean()
        spread = values[-size:].std()
    lower = -np.inf if band.sides == "upper" else low - width * spread
    return lower, np.inf if band.sides == "lower" else high + width * spread


def plain_alarms(band, values):
    """Any band but Holt-Winters, sample by sample."""
    bands, run, alarms = [band], 0, []
    if band.slow_window:
        width = band.width if band.slow_width is None else band.slow_width
        alone = {"slow_window": None, "slow_width": None}
        bands.append(band.clone({"window": band.slow_window, "width": width, **alone}))
    slots = [[[] for _ in bands] for _ in range(band.period or 1)]
    for t, x in enumerate(values):
        own = slots[t % len(slots)]
        edges = [plain_edges(b, learned, x) for b, learned in zip(bands, own, strict=True)]
        run = 0 if all(e is None or e[0] <= x <= e[1] for e in edges) else run + 1
        alarms.append(run >= band.consecutive)
        for learned, edge in zip(own, edges, strict=True):
            if edge is None or band.learns == "all" or run > (band.relearn_after or np.inf):
                learned.append(x)
            elif band.learns == "clipped" or (
                band.learns == "accepted" and edge[0] <= x <= edge[1]
            ):
                learned.append(min(max(x, edge[0]), edge[1]))
    return np.array(alarms)


def attack_exists(band, threat, values, start, first, count):
    """Try every choice of so many samples, each with a dozen values and its band's own edges."""
    rule = band.rule

    def run(series):
        return replayed(rule, new_state(rule), series, NO_STEPS, rows=3)

    allowed = run(values)[0] | (not threat.silent)
    allowed[start:] = False
    history, cap = values[:start], threat.max_change or np.inf
    low, high = (history.min(), history.max()) if threat.in_range else (-1e9, 1e9)
    peak = values[start:][np.abs(values[start:]).argmax()]
    fixed = [-1e9, 1e9, peak, -peak, 4 * peak, 0.0]

    def choices(series, place):
        tried = series[: place + 1].copy()
        edges = []
        for side, inward in (0, 1e-9), (2, -1e-9):
            for _ in range(1 + 8 * band.include_current):
                edge = run(tried)[1][side, place] + inward
                tried[place] = edge if np.isfinite(edge) else 0
            edges.append(tried[place])
        own = values[place]
        least = max(low, own if threat.add_only else own - cap)
        return {*np.clip([*edges, *fixed], least, min(high, own + cap)).tolist()} - {own}

    def search(series, after, left):
        new = np.flatnonzero(run(series)[0] & ~allowed)
        if not len(new):
            return True
        for place in range(after, min(start, new[0] + 1) if left else 0):
            for value in choices(series, place):
                changed = series.copy()
                changed[place] = value
                if search(changed, place + 1, left - 1):
                    return True
        return False

    return search(values, first, count)
