"""Audit a plain torch autoencoder on the Shuttle data that River ships. It needs ld50[torch]."""

import pandas as pd
from river import datasets
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

import ld50

records, labels = zip(*datasets.Shuttle().take(600), strict=True)
table = pd.DataFrame(records).assign(anomaly=labels)

network = nn.Sequential(nn.Linear(9, 4), nn.Tanh(), nn.Linear(4, 9))
autoencoder = ld50.TorchAutoencoder(network, contamination=0.02, epochs=8, random_state=0)
detector = make_pipeline(StandardScaler(), autoencoder)

report = ld50.audit(detector, table, label="anomaly", max_targets=1)
print(report)
