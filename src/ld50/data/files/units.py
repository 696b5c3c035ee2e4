"""Numbers that a dashboard has formatted, such as "1.2 GiB", "950 ms" or "3.4K req/s"."""

import re
from decimal import Decimal

from ld50.data.files.metric_names import NAME, labels_in

Scale = tuple[str, Decimal]
"""A base unit, and how many of it make one of some other unit."""

_DAY = 86400
_SECONDS = {"ns": "1e-9", "µs": "1e-6", "us": "1e-6", "ms": "1e-3", "s": 1, "min": 60, "hour": 3600}
_SECONDS |= {"day": _DAY, "week": 7 * _DAY, "year": 365 * _DAY}
_SCALES: dict[str, Scale] = {
    **{
        word + plural: ("s", Decimal(str(seconds)))
        for word, seconds in _SECONDS.items()
        for plural in ("", "s" * (len(word) > 2))
    },
    **{
        word: ("", Decimal(1000**power))
        for power, word in enumerate(["", "K", "Mil", "Bil", "Tri", "Quadr", "Quint"])
    },
    "%": ("%", Decimal(1)),
    "ratio": ("%", Decimal(100)),
}
_PREFIXES = {p: Decimal(1000) ** n for n, p in enumerate([*"pnµm", "", *"kMGTPE"], -4)}
_PREFIXES |= {f"{p}i": Decimal(1024**n) for n, p in enumerate("KMGTPE", 1)} | {"K": Decimal(1000)}
_PREFIXED = re.compile(f"({'|'.join(_PREFIXES)})([Bb]|[Bb]ps|[BbpH]/s|Hz|Wh?|VA?|A|J)")
_COUNTED = re.compile(r"([KMBT]?) ?((?:[a-z]+/(?:s|m|min)|[a-z]{1,4}p[sm]|ops|°[CF]|dBm?)?)")
_CELL = re.compile(r"([-+]?)([$€£¥]?)(-?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?(?:e[-+]?\d\d?)?)(.*)")
_IN_NAMES = {"seconds": "s", "milliseconds": "ms", "microseconds": "µs", "nanoseconds": "ns"}
_IN_NAMES |= {"ms": "ms", "millis": "ms", "ratio": "ratio", "percent": "%", "percentage": "%"}
_IN_NAMES |= {"bytes": "B", "kb": "kB", "kilobytes": "kB", "mb": "MB", "megabytes": "MB"}


def scale_of(unit: str) -> Scale | None:
    """Give the base unit of a unit, and its size in it.

    >>> scale_of("KiB/s")
    ('B/s', Decimal('1024'))
    """
    unit = unit.strip().replace("μ", "µ")
    if prefixed := _PREFIXED.fullmatch(unit):
        return prefixed[2], _PREFIXES[prefixed[1]]
    return _SCALES.get(unit)


def in_base_unit(cell: str) -> Scale | None:
    """Give the base unit of a formatted number and its value in it, or None for other text.

    >>> in_base_unit("950 ms"), in_base_unit("3.4K req/s")
    (('s', Decimal('0.950')), ('req/s', Decimal('3400.0')))
    """
    if len(cell) > 64 or not (parts := _CELL.fullmatch(" ".join(cell.split()))):
        return None
    sign, currency, digits, unit = parts.groups()
    if "," in digits and unit:  # Grafana groups digits only where it writes no unit
        return None
    scale = None if currency else scale_of(unit)
    if scale is None and (counted := _COUNTED.fullmatch(unit)):
        scale = currency + counted[2], Decimal(1000 ** " KMBT".index(counted[1] or " "))
    number = Decimal(digits.replace(",", "")) * (-1 if sign == "-" else 1)
    return scale and (scale[0], number * scale[1])


def unit_in_name(series: str) -> str | None:
    """Give the unit that a metric's name states, by Prometheus' conventions.

    >>> unit_in_name('job:latency_milliseconds:p99{job="api"}')
    'ms'
    """
    words = re.split("[_:]", (labels_in(series) or {}).get(NAME, "").lower())
    return next((_IN_NAMES[word] for word in reversed(words) if word in _IN_NAMES), None)
