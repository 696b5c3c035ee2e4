"""Adapters for detectors of a series."""
