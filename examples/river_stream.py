"""Audit River's HalfSpaceTrees, behind a QuantileFilter, on the Shuttle data that River ships."""

import pandas as pd
from river import anomaly, datasets, preprocessing

import ld50

records, labels = zip(*datasets.Shuttle().take(1000), strict=True)
table, is_anomaly = pd.DataFrame(records), pd.Series(labels) == 1

trees = anomaly.HalfSpaceTrees(n_trees=10, height=6, window_size=100, seed=0)
model = preprocessing.MinMaxScaler() | anomaly.QuantileFilter(trees, q=0.9)

report = ld50.audit(model, table[~is_anomaly], table[is_anomaly].head(6))
print(report)
