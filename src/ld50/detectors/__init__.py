"""Detectors that ld50 ships, and the adapters that run users' real detectors."""
