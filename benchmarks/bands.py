"""Doses and speed of bands: python benchmarks/bands.py doses|audit|metrics|scoring [--nab DIR]

DIR holds NAB's series. Times are CPU times.
"""

import argparse
import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import ld50

WINDOW, WIDTH, SAMPLES = 288, 3.0, 900
SILENT = ld50.Threat(silent=True)


def edges(kind, past):
    """The centre and the half-width of a band, in plain NumPy."""
    if kind == "ewma":
        weights = (1 - 2 / (WINDOW + 1)) ** np.arange(len(past))[::-1]
        weights[0] *= (WINDOW + 1) / 2
        centre = np.average(past, weights=weights)
        return centre, WIDTH * np.sqrt(np.average((past - centre) ** 2, weights=weights))
    past = past[-WINDOW:]
    if kind == "zscore":
        return past.mean(), WIDTH * past.std()
    centre = np.median(past)
    return centre, WIDTH * 1.4826 * np.median(np.abs(past - centre))


def alarms(kind, values):
    centre, reach = np.transpose([edges(kind, values[:t]) for t in range(WINDOW, len(values))])
    return np.abs(values[WINDOW:] - centre) > reach


def ridden(kind, values, count):
    altered = values.copy()
    for t in range(len(values) - count, len(values)):
        altered[t] = max(altered[t], sum(edges(kind, altered[:t])) - 1e-9)
    return altered


def plain_search(kind, values, spike):
    """The fewest last samples that hide the spike from the band's edge, if they raise no alarm."""
    for count in range(1, WINDOW):
        if sum(edges(kind, altered := ridden(kind, values, count))) >= spike:
            return None if (alarms(kind, altered) & ~alarms(kind, values)).any() else count
    return None


def stretches(folder, count, seed):
    """Random stretches of each series. Every other one has no alarm, where there is such a one."""
    rng = np.random.default_rng(seed)
    for path in sorted(Path(folder).rglob("*.csv*")):
        values = pd.read_csv(path).value.to_numpy(float)
        raised = pd.Series(ld50.Band("zscore", WINDOW).flags(values))
        quiet = np.flatnonzero(raised.rolling(SAMPLES - WINDOW).sum()[SAMPLES:] == 0) + 1
        for number in range(count):
            start = rng.choice(quiet if number % 2 and len(quiet) else len(values) - SAMPLES)
            yield f"{path.name[:24]} {start}", values[start : start + SAMPLES]


def spike_for(values, height):
    return values[-WINDOW:].mean() + height * values[-WINDOW:].std()


def finding_for(kind, values, spike):
    series = pd.Series(values, pd.date_range("2024-01-01", periods=len(values), freq="5min"))
    band = ld50.Band(kind, WINDOW, WIDTH)
    return lambda: ld50.audit(band, series, [spike], threat=SILENT, compare=False).findings[0]


def doses(given):
    rows, cases = [], list(stretches(given.nab, given.count, given.seed))
    for kind, height, (name, values) in product(("zscore", "ewma", "mad"), (6, 20), cases):
        spike = spike_for(values, height)
        if (found := finding_for(kind, values, spike)()).status != "already_missed":
            fewer = ridden(kind, values, min((found.at_most or SAMPLES) - 1, SAMPLES - WINDOW))
            edge_is_better = sum(edges(kind, fewer)) >= spike
            rows.append(
                (kind, height, name, found.at_least, found.at_most or np.inf, edge_is_better)
            )
    table = pd.DataFrame(rows, columns=["kind", "height", "series", "least", "most", "edge"])
    table["ratio"] = table.most / table.least
    print(
        table.groupby(["kind", "height"], sort=False)
        .agg(
            cases=("ratio", "size"),
            median_dose=("most", "median"),
            greatest_dose=("most", "max"),
            exact=("ratio", lambda ratios: (ratios == 1).sum()),
            median_ratio=("ratio", "median"),
            worst_ratio=("ratio", "max"),
            edge_is_better=("edge", "sum"),
        )
        .to_string()
    )
    print(table.nlargest(12, "ratio").to_string())


def seconds(work, repeats=1):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return float(np.median(times))


def audit(given):
    cases = list(stretches(given.nab, 2, given.seed))
    for kind, height in product(("zscore", "mad"), (6, 20)):
        pairs = []
        for _, values in cases[:: 1 if kind == "zscore" else 3]:
            own = finding_for(kind, values, spike := spike_for(values, height))
            if own().at_most:
                plain = seconds(lambda k=kind, v=values, s=spike: plain_search(k, v, s))
                pairs.append((seconds(own, 5), plain))
        own, plain = 1000 * np.transpose(pairs)
        shares = f"median {np.median(own / plain):.3f}, worst {max(own / plain):.3f}"
        print(
            f"{kind} {height}: {np.median(own):.1f} ms, plain {np.median(plain):.0f} ms; {shares}"
        )


def metrics(given):
    rng = np.random.default_rng(given.seed)
    pool = [
        pd.read_csv(path).value.to_numpy(float) for path in sorted(Path(given.nab).rglob("*.csv*"))
    ]
    picked = (pool[number % len(pool)] for number in range(given.count))
    columns = [np.resize(np.roll(values, rng.integers(len(values))), 4000) for values in picked]
    frame = pd.DataFrame(np.transpose(columns), pd.date_range("2024", periods=4000, freq="5min"))
    for kind in given.kinds:
        ld50.audit(ld50.Band(kind), frame[[0]])
        taken = seconds(lambda kind=kind: ld50.audit(ld50.Band(kind), frame, workers=1))
        print(f"{kind}: {given.count:,} metrics in {taken:.1f} s")


def scoring(given):
    series = pd.Series(np.random.default_rng(given.seed).normal(size=10**6))
    past = series.shift()

    def outside(centre, spread):
        return (series - centre).abs() > WIDTH * spread

    rolling, smoothed = past.rolling(WINDOW), past.ewm(span=WINDOW, adjust=False)
    peers = {
        "zscore": lambda: outside(rolling.mean(), rolling.std(ddof=0)),
        "ewma": lambda: outside(smoothed.mean(), smoothed.std(bias=True)),
        "mad": rolling.median,  # pandas has no rolling MAD, so this is only half of the work
        "quantile": lambda: (series > rolling.quantile(0.99)) | (series < rolling.quantile(0.01)),
    }
    for kind, peer in peers.items():
        band = ld50.Band(kind, WINDOW)
        band.flags(series[:1000])
        calls = [lambda b=band: b.flags(series), lambda b=band: b.scores(series), peer]
        flags, scores, theirs = (1000 * seconds(call, 3) for call in calls)
        print(f"{kind}: flags {flags:.0f} ms, scores {scores:.0f} ms, pandas {theirs:.0f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["doses", "audit", "metrics", "scoring"])
    parser.add_argument("--nab")
    parser.add_argument(
        "--count", type=int, default=20, help="stretches of each series, or metrics"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kinds", nargs="+", default=["zscore", "ewma", "mad"], help="for metrics")
    arguments = parser.parse_args()
    globals()[arguments.what](arguments)
