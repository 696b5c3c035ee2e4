"""The experiments of Bhargava and Clifton, "Anomaly Detection under Poisoning Attacks" (2018)."""

from ld50.papers.dbscan.run import reproduce_dbscan

__all__ = ["reproduce_dbscan"]
