"""Time series as rows."""

from ld50.data.series.benchmarks import nab_anomalies
from ld50.data.series.features import SeriesFeatures
from ld50.data.series.stand_in import yahoo_stand_in
from ld50.data.series.tables import read_series

__all__ = ["SeriesFeatures", "nab_anomalies", "read_series", "yahoo_stand_in"]
