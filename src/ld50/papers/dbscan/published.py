"""The paper's settings and its printed results. Nothing here is measured."""

from typing import NamedTuple

ROWS, MIN_SAMPLES, INSTANCES = 700, 30, 10
SERIES_EPS = 0.4


class Efforts(NamedTuple):
    """The records that an attack took, and that Theorems 1 and 2 predict."""

    actual: int
    limited: int
    perfect: int


class KddGroup(NamedTuple):
    """The settings and results for one kind of KDD attack."""

    eps: float
    false_positive_rate: float
    features: tuple[int, ...]
    """Counted from 1. The paper lists none: a search for its false-positive rate found these."""
    efforts: dict[str, Efforts]
    """Table 2."""


_DOS = {
    "back": Efforts(25, 30, 23),
    "neptune": Efforts(46, 59, 54),
    "teardrop": Efforts(33, 60, 52),
}
# The paper calls these "u2r". In KDD's own scheme they are probes.
_PROBES = {"nmap": Efforts(61, 75, 61), "ipsweep": Efforts(46, 69, 56)}
KDD = {
    "DoS": KddGroup(0.4, 0.024, (5, 6, 8, 23, 25, 29, 30), _DOS),
    "probe": KddGroup(0.12, 0.017, (25, 33, 37), _PROBES),
}

TABLE_2 = _DOS | _PROBES
TABLE_3 = Efforts(19, 33, 21)
TABLE_4 = {"before": 0.01, "after": 0.007, "predicted_after": 0.0}

SUFFICIENT_SHARE = 0.06
EVASION_SHARE, EVASION_RATE = 0.05, 0.8
