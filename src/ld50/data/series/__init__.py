"""Time series as rows."""

from ld50.data.series.features import SeriesFeatures
from ld50.data.series.nab import nab_anomalies
from ld50.data.series.tables import read_series
from ld50.data.series.yahoo import yahoo_stand_in

__all__ = ["SeriesFeatures", "nab_anomalies", "read_series", "yahoo_stand_in"]
