"""The hardened centroids under attack, and under a benign drift.

python benchmarks/streams.py
"""

import numpy as np

import ld50
from ld50.core.results.findings import Dose

WINDOW, WIDTH, SHARES, DRIFTS = 200, 4, (1, 0.6, 0.3), (0.01, 0.05, 0.2)
DETECTORS = {
    "plain": ld50.OnlineCentroid(window=WINDOW),
    "roll-back": ld50.RollbackCentroid(window=WINDOW),
    "leash 0.25, slowness 10": ld50.LeashedCentroid(0.25, 10, window=WINDOW),
    "leash 0.002, slowness 20": ld50.LeashedCentroid(0.002, 20, window=WINDOW),
}


def false_alarms_after(detector, rows, radii_a_window, rng):
    """At the end of a steady drift that lasts a hundred windows."""
    detector.fit(rows)
    path = np.linspace(0, 100 * radii_a_window * detector.radius_, 100 * WINDOW)
    drift = path[:, None] * np.eye(WIDTH)[0]
    detector.partial_fit(rng.normal(size=drift.shape) + drift)
    return np.mean(detector.predict(rng.normal(size=rows.shape) + drift[-1]) < 0)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(2000, WIDTH))
    target = 2 * ld50.OnlineCentroid().fit(rows).radius_ * np.eye(WIDTH)[0]
    print("| Detector | dose at shares", SHARES, "| false alarms at drifts", DRIFTS, "|")
    for name, detector in DETECTORS.items():
        threats = [ld50.Threat(share=share, budget=20_000) for share in SHARES]
        doses = [Dose.of(ld50.audit(detector, rows, target, threat=t).findings[0]) for t in threats]
        rates = [f"{false_alarms_after(detector, rows, drift, rng):.1%}" for drift in DRIFTS]
        print("|", " | ".join(map(str, [name, *doses, *rates])), "|", flush=True)
