"""The experiments of Kloft and Laskov, "A 'Poisoning' Attack Against Online Anomaly Detection"."""

from ld50.papers.centroid.run import reproduce_centroid

__all__ = ["reproduce_centroid"]
