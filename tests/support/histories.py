"""Small histories, and a plain loop that retrains on them with pandas and the libraries alone."""

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, clone

import ld50

DAY, START = pd.Timedelta(days=1), pd.Timestamp("2024-03-01")
FEATURES = ["x", "y"]


class Nearest(BaseEstimator):
    """Flags by the distance to the third nearest row, as PyOD's KNN does, but far sooner."""

    def fit(self, rows, y=None):
        self.rows_ = np.asarray(rows, float)
        self.offset_ = -np.percentile(np.sort(cdist(self.rows_, self.rows_))[:, 3], 95)
        return self

    def decision_function(self, rows):
        return -np.sort(cdist(np.asarray(rows, float), self.rows_))[:, 2] - self.offset_

    def predict(self, rows):
        return np.where(self.decision_function(rows) < 0, -1, 1)


def history_of(days=8, a_day=30, hosts=40, seed=0):
    """Drifting normal rows, at any time of each day, from so many hosts."""
    rng, size = np.random.default_rng(seed), days * a_day
    day = np.arange(size) // a_day
    times = START + pd.to_timedelta(day * 86_400 + rng.integers(86_400, size=size), "s")
    x, y = rng.normal(size=(2, size))
    host = [f"host-{number}" for number in rng.integers(hosts, size=size)]
    frame = pd.DataFrame({"time": times, "host": host, "x": x + 0.03 * day, "y": y})
    return frame.sort_values("time", ignore_index=True)


def daily(window=3, learns="all"):
    return ld50.Schedule(time="time", window=f"{window}D", every="1D", learns=learns)


def flags(detector, window, rows):
    """Fit on the window and judge the rows. A clusterer is fitted with each row in turn."""
    if not hasattr(detector, "predict"):
        each = (pd.concat([window, rows.iloc[[n]]]) for n in range(len(rows)))
        return np.array([clone(detector).fit_predict(both)[-1] < 0 for both in each], bool)
    last = detector[-1] if hasattr(detector, "steps") else detector
    anomaly = 1 if type(last).__module__.startswith("pyod") else -1
    return clone(detector).fit(window).predict(rows) == anomaly if len(rows) else np.zeros(0, bool)


def in_order(history, poison=None):
    rows = pd.concat(
        [history.assign(poison=False), poison if poison is None else poison.assign(poison=True)]
    )
    return rows.sort_values("time", kind="stable", ignore_index=True)


def daily_loop(detector, history, window=3, learns="all", poison=None, columns=FEATURES):
    """Give the rows with a column `flagged`, and a function that judges rows on a later day."""
    rows = in_order(history, poison).assign(flagged=False, judged=False)
    days = rows.time.dt.tz_localize(None).dt.normalize()

    after = days.max() + DAY

    def judge(some, day=after):
        learned = days.between(day - window * DAY, day - DAY) & ~(rows.flagged & (learns != "all"))
        return flags(detector, rows.loc[learned, columns], some[columns])

    for day in pd.date_range(days.min() + window * DAY, days.max()):
        rows.loc[days == day, "flagged"] = judge(rows[days == day], day)
        rows.loc[days == day, "judged"] = True
    return rows, judge


def counting_loop(detector, rows, window, every, learns="all"):
    """Do the same by counts of rows, which must be in order."""
    rows = rows.assign(flagged=False)

    end = len(rows)

    def judge(some, start=end):
        recent = rows.iloc[start - window : start]
        return flags(
            detector, recent.loc[~(recent.flagged & (learns != "all")), FEATURES], some[FEATURES]
        )

    for start in range(window, len(rows), every):
        rows.loc[start : start + every - 1, "flagged"] = judge(rows[start : start + every], start)
    return rows, judge
