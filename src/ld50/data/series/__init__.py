"""Time series: reading them, and turning them into rows of features."""

from ld50.data.series.features import SeriesFeatures
from ld50.data.series.nab import nab_anomalies
from ld50.data.series.samples import counter_rates
from ld50.data.series.tables import read_series
from ld50.data.series.yahoo import yahoo_stand_in

__all__ = ["SeriesFeatures", "counter_rates", "nab_anomalies", "read_series", "yahoo_stand_in"]
