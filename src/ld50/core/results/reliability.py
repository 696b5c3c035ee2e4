"""How an attack on a random detector fares when the detector is trained afresh."""

from ld50.core.base_models import Stored


class Chance(Stored):
    """How often an attack of `dose` records succeeds."""

    dose: int
    chance: float
    low: float
    high: float
    """The ends of a 95% interval."""


class Reliability(Stored):
    """An attack's success on fresh retrains: other seeds, row orders and a few benign rows."""

    retrains: int
    """The fresh retrains of the real detector, which the search never saw."""
    successes: int
    """Those on which the bracket's poison works. It is at least half of them."""
    seeds: tuple[int, ...] = ()
    """The seed of each of those retrains."""
    nine_in_ten: int | None = None
    """The estimated records with which the same route works on nine retrains in ten."""
    chances: tuple[Chance, ...] = ()
    """The estimated chance of success against the records of that route."""
