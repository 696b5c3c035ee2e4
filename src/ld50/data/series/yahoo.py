"""Yahoo's S5 benchmark: its labels, and a generated stand-in, as it needs a signed agreement."""

from typing import Any

import numpy as np
import pandas as pd

from ld50.core.errors import InputError

YAHOO_MARKS = {"anomaly": "anomaly", "is_anomaly": "anomaly", "changepoint": "changepoint"}
"""Columns of 0 and 1, each with the label that a 1 gives."""
YAHOO_PARTS = ("trend", "noise", "seasonality1", "seasonality2", "seasonality3")
"""What Yahoo's generator summed to make each value. A detector never sees them."""
PERIODS = (12, 24, 168)
"""Half a day, a day and a week, in hours."""

_FIRST_HOUR = 1_420_070_400  # 2015 began
_HOUR = 3600


def yahoo_labels(frame: Any, name: str) -> np.ndarray[Any, Any]:
    """Label each row of a table with Yahoo's marks as "normal", "anomaly" or "changepoint"."""
    labels = np.full(len(frame), "normal", dtype=object)
    for column, marks in frame.items():
        if column.casefold() in YAHOO_MARKS:
            if not (valid := marks.astype(object).isin([0, 1])).all():
                raise InputError(
                    f'{name}, row {valid.idxmin()}, column "{column}": a mark must be 0 or 1.'
                )
            labels[marks.to_numpy() == 1] = YAHOO_MARKS[column.casefold()]
    return labels


def yahoo_stand_in(
    rows: int = 1680, outliers: int = 8, change_points: int = 3, seed: int = 0
) -> Any:
    """Generate an hourly series like an A4 file. It is not Yahoo's data: say so in results.

    A value is a trend, three sine seasons and Gaussian noise. An outlier adds 5 to 10 times the
    noise's spread to one value. A change point moves the level by 10 to 40 times that spread from
    its row on, and draws a new slope.

    >>> series = yahoo_stand_in(seed=1)
    >>> len(series), int(series["anomaly"].sum()), int(series["changepoint"].sum())
    (1680, 8, 3)
    """
    if min(outliers, change_points) < 0 or outliers + change_points >= rows:
        raise InputError(
            f"{rows} rows cannot hold {outliers} outliers and {change_points} change points."
        )
    rng = np.random.default_rng(seed)
    hours = np.arange(rows)
    spread = rng.uniform(10, 50)
    marked = rng.choice(hours[1:], outliers + change_points, replace=False)
    is_outlier, is_change = np.isin(hours, marked[:outliers]), np.isin(hours, marked[outliers:])

    def jumps(least: float, most: float) -> Any:
        return spread * rng.uniform(least, most, rows) * rng.choice([-1, 1], rows)

    slopes = spread * rng.uniform(-0.01, 0.01, change_points + 1)[np.cumsum(is_change)]
    trend = np.cumsum(slopes + is_change * jumps(10, 40))
    noise = rng.normal(scale=spread, size=rows)
    seasons = {
        f"seasonality{number}": spread * rng.uniform(2, 8) * np.sin(2 * np.pi * hours / period)
        for number, period in enumerate(PERIODS, 1)
    }
    return pd.DataFrame(
        {
            "timestamps": _FIRST_HOUR + _HOUR * hours,
            "value": trend + sum(seasons.values()) + noise + is_outlier * jumps(5, 10),
            "anomaly": is_outlier.astype(np.int64),
            "changepoint": is_change.astype(np.int64),
            "trend": trend,
            "noise": noise,
            **seasons,
        }
    )
